from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import AttributeMatcher, ConfigError, Handler
from hookbus.handlers import Sequence
from hookbus.testing import rehearse
from tests.built_ins.calls import call, chain

READ = {"event": "before_tool_call", "match": {"data.tool": "read"}}
WRITES = AttributeMatcher("tool", "write")


def may_write(hooks, **particulars):
    return not rehearse(hooks, call("write", **particulars)).blocked


def test_require_needs_the_earlier_event_with_the_same_values_and_says_so(hook):
    rule = hook(Sequence, on=WRITES, require=READ, by=["session", "data.id"])
    assert rehearse(rule, call("write", id=1)).reason == (
        "This needs before_tool_call where data.tool is read, "
        "with the same session and data.id, in the 24h before it."
    )
    rehearse(rule, call("read", id=1))
    assert may_write(rule, id=1) and may_write(rule, id=1)
    assert not may_write(rule, id=2) and not may_write(rule, id=1, session="s2")


def test_the_earlier_event_is_remembered_from_its_latest_time_for_within(hook, clock):
    rule = hook(Sequence, on=WRITES, require=READ, within="1h")
    for _ in range(2):
        rehearse(rule, call("read"))
        clock.advance("59m")
    assert may_write(rule)
    clock.advance("1m")
    assert not may_write(rule)


def test_forbid_stops_what_follows_and_says_until_when(hook, clock):
    rule = hook(Sequence, on=WRITES, forbid=READ | {"when": "data.secret"}, within="1h", reason="Not now")
    rehearse(rule, call("read", secret=False))
    assert may_write(rule)
    rehearse(rule, call("read", secret=True))
    clock.advance("10m")
    stopped = rehearse(rule, call("write"))
    assert (stopped.reason, stopped.retry_after) == ("Not now", 3000)
    assert rule.func.seen(call()) and not rule.func.seen(call(session="s2"))


@pytest.mark.parametrize("ends", ["blocked", "failed", "pending", "expired"])
def test_only_an_allowed_event_is_remembered_and_a_later_refusal_does_not_erase_it(hook, ends):
    rule = hook(Sequence, on=WRITES, require=READ)
    rehearse(rule, call("read"), ends=ends)
    assert not may_write(rule)
    rehearse(rule, call("read"))
    rehearse(rule, call("read"), ends=ends)
    assert may_write(rule)


def test_an_event_that_fails_while_settling_is_forgotten_again(hook):
    class Unsettled:
        def __call__(self, event):
            pass

        def settle(self, event, status):
            raise RuntimeError("no")

    rule = hook(Sequence, on=WRITES, require=READ)
    assert chain(rule, Handler("x", "*", Unsettled(), on_error="block")).publish(call("read")).blocked
    assert not may_write(rule)


def test_taking_an_event_back_uncovers_the_one_before_it(hook, clock):
    rule = hook(Sequence, on=WRITES, forbid=READ, within="1h")
    rehearse(rule, call("read"))
    clock.advance("10m")
    rule.func.watch(rehearse(rule, call("read")), "failed")
    assert rehearse(rule, call("write")).retry_after == 3000


def test_of_many_at_once_that_forbid_their_own_repeat_one_passes(hook):
    rule = hook(Sequence, forbid={"event": "before_tool_call"}, by="data.order")
    calls = [call(order=7) for _ in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(rule.func, calls))  # none of them has ended yet
    assert sum(not each.blocked for each in calls) == 1


def test_such_an_event_is_not_stopped_by_its_own_retry_nor_by_one_that_was_blocked(hook):
    rule = hook(Sequence, forbid={"event": "before_tool_call"})
    rehearse(rule, call(), ends="blocked")
    assert [rehearse(rule, call(), attempts=2).blocked for _ in range(3)] == [False, True, True]


def test_a_forbidden_event_that_cannot_be_remembered_is_blocked(hook):
    rule = hook(Sequence, on=WRITES, forbid=READ | {"when": "data.secret"})
    assert rehearse(rule, call("read", secret=True, session=None)).reason.startswith("session is missing")
    assert "secret" in rehearse(rule, call("read")).reason


@pytest.mark.fakeredis
def test_a_required_event_without_the_by_value_passes_and_does_not_count(hook, state):
    rule = hook(Sequence, on=WRITES, require=READ)
    assert not rehearse(rule, call("read", session=None)).blocked
    assert state() == {} and not may_write(rule, session=None)


def test_an_edit_keeps_what_was_forbidden_and_asks_anew_for_a_changed_requirement(hook):
    approve = {"match": {"data.tool": "approve"}}
    rehearse(hook(Sequence, on=WRITES, require=READ), call("read"))
    assert may_write(hook(Sequence, on=WRITES, require=READ, within="1h"))
    assert not may_write(hook(Sequence, on=WRITES, require=approve))
    rehearse(hook(Sequence, on=WRITES, forbid=READ), call("read"))
    assert not may_write(hook(Sequence, on=WRITES, forbid={"match": {"data.tool": ["read", "fetch"]}}))


def test_explain_remembers_nothing(hook, state):
    assert not chain(hook(Sequence, forbid=AttributeMatcher("tool", "pay"))).explain(call()).blocked
    assert state() == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either require or forbid"),
        ({"require": READ, "forbid": READ}, "either require or forbid"),
        ({"require": {}}, "require must describe an event"),
        ({"require": "read"}, "require must describe an event"),
        ({"require": {"event": "x", "match": None}}, "require has no value for 'match'"),
        ({"forbid": {"event": "x", "mach": {}}}, "Did you mean 'match'"),
        ({"forbid": {"match": {"tool": "x"}}}, "^forbid: .*'data.tool'"),
    ],
)
@pytest.mark.fakeredis
def test_a_bad_option_is_refused(hook, options, message):
    with pytest.raises(ConfigError, match=message):
        hook(Sequence, **options)
