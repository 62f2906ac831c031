import pytest

from hookbus import ConfigError, Event
from hookbus.handlers import CircuitBreaker
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.testing import rehearse
from tests.built_ins.calls import call, chain, report

RULE = {"failures": 2, "per": "1m", "cooldown": "30s"}


@pytest.fixture
def breaker(hook):
    return hook(CircuitBreaker, **RULE)


@pytest.fixture
def cooled(breaker, clock):
    fail(breaker, 2)
    clock.advance("30s")
    return breaker


def fail(breaker, times, **data):
    for _ in range(times):
        assert not rehearse(breaker, report(error="timed out", **data)).blocked


def passes(breaker, times, **data):
    return [not rehearse(breaker, call(**data)).blocked for _ in range(times)]


def test_enough_errors_open_the_circuit_of_that_tool_alone(breaker, clock):
    fail(breaker, 1)
    rehearse(breaker, report(result="fine", error=None))
    assert passes(breaker, 1) == [True]
    fail(breaker, 1)
    clock.advance(10)
    stopped = rehearse(breaker, call())
    assert (stopped.blocked, stopped.retry_after) == (True, 20)
    assert passes(breaker, 1, tool="search") == [True]


def test_errors_further_apart_than_the_window_do_not_open_it(breaker, clock):
    fail(breaker, 1)
    clock.advance("1m")
    fail(breaker, 1)
    assert passes(breaker, 1) == [True]


def test_a_report_counts_once_and_only_if_it_ends_allowed(breaker):
    rehearse(breaker, report(error="x"), attempts=3)
    rehearse(breaker, report(error="x"), ends="failed")
    assert passes(breaker, 1) == [True]


def test_one_trial_goes_through_and_its_success_closes_the_circuit_with_a_clean_slate(cooled):
    assert passes(cooled, 3) == [True, False, False]
    rehearse(cooled, report(result="fine"))
    fail(cooled, 1)
    assert passes(cooled, 3) == [True, True, True]


def test_a_failed_trial_opens_it_for_another_cooldown(cooled, clock):
    passes(cooled, 1)
    clock.advance(5)
    fail(cooled, 1)
    assert rehearse(cooled, call()).retry_after == 30


def test_a_trial_that_never_reports_back_lapses(cooled, clock):
    passes(cooled, 1)
    clock.advance(29)
    assert rehearse(cooled, call()).retry_after == 1
    clock.advance(1)
    assert passes(cooled, 2) == [True, False]


def test_a_tool_that_is_slower_than_the_cooldown_can_still_recover(cooled, clock):
    passes(cooled, 1)
    clock.advance("2m")
    rehearse(cooled, report(result="fine"))
    assert passes(cooled, 2) == [True, True]


def test_a_trial_that_ends_blocked_leaves_its_place_to_the_next_call(cooled):
    rehearse(cooled, call(), ends="blocked")
    assert passes(cooled, 1) == [True]
    cooled.func.settle(call(), "blocked")  # some other call cannot withdraw it
    assert passes(cooled, 1) == [False]


def test_a_retried_trial_is_still_the_trial(cooled):
    assert not rehearse(cooled, call(), attempts=3).blocked
    assert passes(cooled, 1) == [False]


def test_late_reports_neither_close_an_open_circuit_nor_keep_it_open(breaker, clock):
    fail(breaker, 2)
    clock.advance(20)
    rehearse(breaker, report(result="fine"))
    fail(breaker, 2)
    assert rehearse(breaker, call()).retry_after == 10


def test_an_old_error_that_is_redelivered_does_not_fail_the_trial(breaker, clock):
    fail(breaker, 1)
    old = rehearse(breaker, report(error="x"))
    clock.advance(30)
    passes(breaker, 1)
    breaker.func.watch(old, "allowed")
    rehearse(breaker, report(result="fine"))
    assert passes(breaker, 2) == [True, True]


def test_a_circuit_that_nobody_tries_for_a_day_is_closed(cooled, clock):
    clock.advance("1d")
    assert passes(cooled, 2) == [True, True]


def test_explain_does_not_take_the_trial(cooled, state):
    before = state()
    assert not chain(cooled).explain(call()).blocked
    chain(cooled).explain(report(error="x"))
    assert state() == before


def test_only_errors_of_the_calls_that_the_hook_guards_count(hook):
    payments = compile_matcher("before_tool_call", {"data.tool": "pay*"})
    breaker = hook(CircuitBreaker, on=payments, by="source", **RULE)
    fail(breaker, 2, tool="search")
    assert passes(breaker, 1) == [True]
    fail(breaker, 2, tool="pay_out")
    assert passes(breaker, 1) == [False]


def test_a_hook_on_every_event_stops_only_calls(hook):
    breaker = hook(CircuitBreaker, on="*", **RULE)
    fail(breaker, 3)
    assert not rehearse(breaker, Event("agent_stop")).blocked
    assert passes(breaker, 1) == [False]


@pytest.mark.fakeredis
def test_a_call_without_the_by_value_is_blocked_and_such_a_report_is_passed_over(breaker):
    assert rehearse(breaker, call(tool=None)).reason.startswith("data.tool is missing")
    fail(breaker, 1, tool=None)


@pytest.mark.parametrize("bad", [{"failures": 0}, {"failures": 1.5}, {"cooldown": 0}, {"by": ["tool"]}])
@pytest.mark.fakeredis
def test_a_bad_option_is_refused_by_name(hook, bad):
    with pytest.raises(ConfigError, match=f"^{next(iter(bad))}"):
        hook(CircuitBreaker, **RULE | bad)
