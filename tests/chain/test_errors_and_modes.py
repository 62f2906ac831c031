import asyncio
import threading

import pytest

from hookbus import CallableMatcher, ConfigError, Event, EventNameMatcher, HandlerTimeoutError, HookManager


def meddle(event):
    event.data["params"]["amount"] = 0
    event.stop("meddled")


def meddle_and_fail(event):
    meddle(event)
    raise KeyError("oops")


def payment():
    return Event("pay", {"params": {"amount": 40}})


def test_by_default_an_error_reaches_the_caller(hooks, publish):
    hooks.on("pay")(meddle_and_fail)
    with pytest.raises(KeyError, match="oops"):
        publish(payment())


@pytest.mark.parametrize("mode", ["enforce", "review"])
@pytest.mark.parametrize("matcher", ["pay", CallableMatcher(meddle_and_fail)], ids=["handler", "matcher"])
def test_on_error_block_gives_the_error_as_the_reason(hooks, publish, matcher, mode):
    hooks.on(matcher, name="guard", on_error="block", mode=mode)(meddle_and_fail)
    event = publish(payment())
    assert (event.blocked, event.blocked_by, event.reason) == (True, "guard", "KeyError: 'oops'")


def test_on_error_continue_drops_what_the_handler_did_logs_and_goes_on(hooks, publish, caplog):
    hooks.on("pay", on_error="continue")(meddle_and_fail)
    hooks.on("pay", on_error="continue")(lambda event: event.set("seen", True))
    event = publish(payment())
    assert (event.blocked, event.data) == (False, {"params": {"amount": 40}, "seen": True})
    assert "meddle_and_fail" in caplog.text


def test_a_handler_that_awaits_something_cancelled_has_failed_like_any_other(hooks, publish):
    @hooks.on("pay", on_error="block")
    async def guard(event):
        lookup = asyncio.get_running_loop().create_future()
        lookup.cancel()
        await lookup

    assert publish(payment()).blocked_by == "guard"


def test_cancelling_the_caller_is_not_taken_for_a_handlers_error(hooks):
    hooks.on("pay", on_error="continue")(lambda event: asyncio.Event().wait())
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(hooks.apublish(payment()), 0.01))


def test_a_plain_handler_past_its_timeout_can_no_longer_affect_the_event(hooks, publish):
    release, finished = threading.Event(), threading.Event()

    @hooks.on("pay", timeout=0.02, on_error="continue")
    def late(event):
        release.wait()
        meddle(event)
        finished.set()

    event = publish(payment())
    release.set()
    assert finished.wait(10)
    assert (event.blocked, event.data) == (False, payment().data)


def test_a_hung_async_handler_is_named(hooks, publish):
    hooks.on("pay", name="hung", timeout=0.05)(lambda event: asyncio.Event().wait())
    with pytest.raises(HandlerTimeoutError, match="'hung' timed out"):
        publish(payment())


def test_a_hung_matcher_times_out_too(hooks, publish):
    release = threading.Event()
    hooks.on(CallableMatcher(lambda event: release.wait()), timeout=0.02, on_error="block")(lambda event: 0)
    assert "timed out" in publish(payment()).reason
    release.set()


def test_a_handler_within_its_timeout_counts_in_full(hooks, publish):
    hooks.on("pay", timeout=30)(meddle)
    event = publish(payment())
    assert (event.blocked_by, event.data) == ("meddle", {"params": {"amount": 0}})


def test_nothing_that_a_shadow_handler_does_counts(hooks):
    hooks.on("pay", mode="shadow")(meddle)
    hooks.on("pay", mode="shadow", on_error="block")(meddle_and_fail)
    [result] = hooks.publish_batch([payment()])
    assert (result.status, result.data, result.shadowed) == ("allowed", payment().data, ["meddle"])


def test_with_nobody_to_ask_a_review_blocks_after_the_rest_of_the_chain(hooks, publish):
    hooks.on("pay", mode="review")(meddle)
    hooks.on("pay")(lambda event: event.set("went on", not event.blocked))
    event = publish(payment())
    assert (event.blocked_by, event.reason, event.get("went on")) == ("meddle", "meddled", True)
    hooks.on("pay", name="firm")(Event.stop)
    assert publish(payment()).blocked_by == "firm"


class Ledger:
    watches = EventNameMatcher("refund")

    def __init__(self):
        self.told = []

    def __call__(self, event):
        self.told.append("called")

    def settle(self, event, status):
        self.told.append(f"settled {status}")

    def watch(self, event, status):
        self.told.append(f"watched {status}")

    def close(self):
        self.told.append("closed")


def test_a_stateful_handler_learns_how_events_end_and_is_closed(hooks, publish):
    ledger = hooks.on("pay")(Ledger())
    with hooks:
        publish(payment())
        hooks.on("pay")(Event.stop)
        publish(payment())
        publish(Event("refund"))
    assert ledger.told == [
        *("called", "settled allowed"),
        *("called", "settled blocked"),
        *("watched allowed", "closed"),
    ]


@pytest.mark.parametrize(
    ("setting", "value"),
    [("mode", "shadow"), ("priority", 9), ("matcher", "other"), ("func", lambda event: None)],
)
def test_a_setting_changed_after_registering_holds_in_every_way_to_publish(setting, value):
    hooks = HookManager()
    first = hooks.register_simple("call", lambda event: event.stop(), 1, "first")
    hooks.register_simple("call", lambda event: event.stop(), 2, "second")
    assert hooks.publish(Event("call")).blocked_by == "first"
    setattr(first, setting, value)
    ways = hooks.publish(Event("call")), *hooks.publish_batch([Event("call")]), hooks.explain(Event("call"))
    assert [each.blocked_by for each in ways] == ["second"] * 3


def test_a_bad_setting_is_refused_also_after_registering():
    handler = HookManager().register_simple("call", print)
    with pytest.raises(ConfigError, match="mode must be one of"):
        handler.mode = "shaddow"
    assert handler.mode == "enforce"


@pytest.mark.parametrize("timeout", [None, 5])
def test_a_label_reaches_later_handlers_with_or_without_a_timeout(timeout):
    hooks = HookManager()
    hooks.on("call", 1, timeout=timeout)(lambda event: event.labels.update(risk="high"))
    hooks.on("call", 2, name="guard")(lambda event: event.stop() if event.labels.get("risk") else None)
    assert hooks.publish(Event("call")).blocked_by == "guard"
