import asyncio
import subprocess
import sys

import pytest

from hookbus import AttributeMatcher, CallableMatcher, Event, Handler, HandlerError, InvalidEventError


def noting(mark):
    return lambda event: event.data.setdefault("ran", []).append(mark)


def test_an_admin_pays_and_a_guest_is_stopped_before_the_payment(hooks, publish):
    hooks.register(Handler("payments", AttributeMatcher("tool", "^pay_", use_regex=True), noting("pay"), 30))
    hooks.register_simple("before_tool_call", noting("audit"), 10)

    @hooks.on("before_tool_call", priority=20)
    def permission(event):
        if event.get("user") != "admin":
            event.stop("only staff")

    admin = Event("before_tool_call", {"user": "admin", "tool": "pay_refund"})
    assert publish(admin) is admin
    assert (admin.blocked, admin.get("ran")) == (False, ["audit", "pay"])
    guest = publish(Event("before_tool_call", {"user": "guest", "tool": "pay_refund"}))
    assert (guest.blocked, guest.blocked_by, guest.reason) == (True, "permission", "only staff")
    assert guest.get("ran") == ["audit"]


def test_handlers_run_lowest_priority_first_and_ties_in_order_of_registration(hooks, publish):
    for name, matcher, priority in [("d", "go", 30), ("c", "*", 5), ("b", "go", 5), ("a", "g?", -1)]:
        hooks.on(matcher, priority, name=name)(noting(name))
    assert publish(Event("go")).get("ran") == [handler.name for handler in hooks.handlers] == list("acbd")


def test_a_matcher_sees_what_an_earlier_handler_wrote(hooks, publish):
    hooks.on("a", 1)(lambda event: event.set("amount", 900))
    hooks.on(CallableMatcher(lambda event: event.get("amount", 0) > 500), 2)(Event.stop)
    assert publish(Event("a")).blocked


def test_an_event_that_is_already_blocked_reaches_no_handler(hooks, publish):
    hooks.on("a")(noting("ran"))
    assert publish(Event("a", blocked=True)).data == {}


def test_whatever_awaitable_a_handler_returns_is_awaited(hooks, publish):
    async def stop_later(event):
        await asyncio.sleep(0)
        event.stop("later")

    hooks.on("a")(lambda event: stop_later(event))
    assert publish(Event("a")).reason == "later"


def test_returning_false_is_an_error_and_other_values_are_ignored(hooks, publish):
    hooks.on("plain")(lambda event: False)
    hooks.on("async")(lambda event: asyncio.sleep(0, False))
    hooks.on("other")(lambda event: 0)
    for name in ("plain", "async"):
        with pytest.raises(HandlerError, match=r"event\.stop\(\)"):
            publish(Event(name))
    assert not publish(Event("other")).blocked


def test_async_handlers_share_one_loop_under_publish_and_use_the_callers_under_apublish(hooks):
    loops = []

    @hooks.on("a")
    async def note_loop(event):
        loops.append(asyncio.get_running_loop())

    async def caller():
        hooks.publish(Event("a"))
        await hooks.apublish(Event("a"))
        return asyncio.get_running_loop()

    hooks.publish(Event("a"))
    own = asyncio.run(caller())
    assert loops[0] is loops[1] is not own
    assert loops[2] is own


def test_async_handlers_may_publish_in_turn(hooks, publish):
    @hooks.on("nest")
    async def nest(event):
        depth = event.get("depth")
        if depth == 3 or hooks.publish(Event("nest", {"depth": depth + 1})).blocked:
            event.stop()

    assert publish(Event("nest", {"depth": 0})).blocked


def test_one_failing_event_costs_a_batch_only_itself(hooks):
    hooks.on("a", name="divide")(lambda event: event.set("share", 6 // event.get("n")))
    results = hooks.publish_batch(Event("a", {"n": n}) for n in (2, 0, 3))
    assert [(r.status, r.blocked, r.data.get("share")) for r in results] == [
        ("allowed", False, 3),
        ("failed", True, None),
        ("allowed", False, 2),
    ]
    assert (results[1].blocked_by, results[1].steps[0].outcome) == ("divide", "error")
    assert "ZeroDivisionError" in results[1].error
    assert results[0].batch_id == results[1].batch_id == results[2].batch_id is not None


def test_what_is_not_an_event_is_refused(hooks, publish):
    with pytest.raises(InvalidEventError, match=r"Event\(name, data\)"):
        publish({"name": "a"})


def test_the_chain_needs_only_the_standard_library_and_configures_no_logging():
    program = (
        "import sys; before = set(sys.modules); import logging; from hookbus import Event, HookManager\n"
        "HookManager().publish(Event('a'))\n"
        "print({name.split('.')[0] for name in set(sys.modules) - before} - sys.stdlib_module_names,"
        " logging.root.handlers)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "{'hookbus'} []\n"
