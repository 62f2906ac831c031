import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import ConfigError, Event, EventNameMatcher, Handler


def count(event):
    event.set("count", event.get("count", 0) + 1)


def generator(event):
    yield


class CallableGenerator:
    def __call__(self, event):
        yield


def test_one_function_can_be_registered_under_a_hundred_names(hooks):
    for number in range(100):
        hooks.register_simple("tick", count, name=f"count-{number}")
    assert hooks.handler_count == hooks.publish(Event("tick")).get("count") == 100


def test_a_name_given_twice_is_refused(hooks):
    hooks.register_simple("a", count, name="counter")
    with pytest.raises(ConfigError, match="'counter' is already registered"):
        hooks.register(Handler("counter", "b", count))


def test_the_same_unnamed_function_is_refused_twice_for_one_event_until_deregistered(hooks):
    hooks.register_simple("a", count)
    with pytest.raises(ConfigError, match="already registered for 'a'"):
        hooks.on("a")(count)
    assert hooks.deregister("count")
    hooks.on("a")(count)
    assert hooks.publish(Event("a")).get("count") == 1


def test_names_taken_from_functions_are_made_unique(hooks):
    for name in "ab":
        hooks.register_simple(name, count)
        hooks.register_simple("a", lambda event: None)
    assert len({handler.name for handler in hooks.handlers}) == 4


def test_a_deregistered_handler_no_longer_runs(hooks):
    handler = hooks.register(Handler("stop", "a", Event.stop))
    assert hooks.publish(Event("a")).blocked
    handler.matcher = EventNameMatcher("changed meanwhile")
    assert (hooks.deregister("stop"), hooks.deregister("stop")) == (True, False)
    assert not hooks.publish(Event("a")).blocked


@pytest.mark.parametrize(
    ("mistake", "named"),
    [
        ({"func": None}, "func"),
        ({"func": generator}, "generator"),
        ({"func": CallableGenerator()}, "generator"),
        ({"priority": "1"}, "priority"),
        ({"priority": float("nan")}, "priority"),
        ({"timeout": 0}, "timeout"),
        ({"on_error": "ignore"}, "raise, block, continue"),
        ({"mode": "dry"}, "enforce, review, ask, shadow"),
    ],
)
def test_a_mistake_is_caught_at_once_and_names_the_handler(mistake, named):
    with pytest.raises(ConfigError, match=f"'mine'.*{named}"):
        Handler("mine", "a", **({"func": count} | mistake))


def test_a_bare_function_is_pointed_to_the_right_way_in(hooks):
    with pytest.raises(ConfigError, match=r"use on\(\)"):
        hooks.register(count)
    with pytest.raises(ConfigError, match="needs an event name"):
        hooks.on(count)


def test_a_handler_can_be_asked_and_called_by_itself():
    handler, event = Handler("count", "a*", count), Event("b")
    assert handler.should_handle(Event("ab"))
    assert not handler.should_handle(event)
    handler.handle(event)
    assert event.get("count") == 1


def test_a_subclass_decides_with_its_own_should_handle_and_handle(hooks, publish):
    class Twice(Handler):
        def should_handle(self, event):
            return event.get("urgent") or super().should_handle(event)

        def handle(self, event):
            super().handle(event)
            super().handle(event)

    handler = hooks.register(Twice("twice", "a", count))
    assert hooks.handlers == [handler]
    assert publish(Event("a")).get("count") == publish(Event("b", {"urgent": True})).get("count") == 2
    assert publish(Event("b")).get("count") is None
    assert hooks.explain(Event("b", {"urgent": True})).event.get("count") == 2


def test_a_subclass_may_handle_asynchronously_and_its_func_is_still_settled(hooks, publish):
    endings = []

    class Stateful:
        __call__ = staticmethod(count)

        def settle(self, event, status):
            endings.append(status)

    class Strict(Handler):
        async def handle(self, event):
            event.stop("no")

    hooks.register(Strict("strict", "a", Stateful()))
    assert (publish(Event("a")).blocked_by, endings) == ("strict", ["blocked"])


def test_a_handler_registered_in_mid_chain_applies_from_the_next_event(hooks):
    @hooks.on("a")
    def once(event):
        hooks.deregister("once")
        hooks.register_simple("a", count, priority=9)

    assert [hooks.publish(Event("a")).get("count") for _ in range(2)] == [None, 1]


def test_registering_while_other_threads_publish_never_skips_a_guard(hooks):
    hooks.on("a*", priority=5)(Event.stop)
    done = threading.Event()

    def keep_publishing():
        verdicts = {hooks.publish(Event("ab")).blocked}
        while not done.is_set():
            verdicts.add(hooks.publish(Event("ab")).blocked)
        return verdicts

    with ThreadPoolExecutor(2) as pool:
        publishers = [pool.submit(keep_publishing) for _ in range(2)]
        try:
            for _ in range(300):
                hooks.register_simple("ab", count)
                assert hooks.publish(Event("ab")).get("count") == 1
                hooks.deregister("count")
        finally:
            done.set()
    assert [publisher.result() for publisher in publishers] == [{True}, {True}]
