"""`budget` in one process, on the test's clock. test_fleet.py has it on real workers."""

import json
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import ConfigError, Context, Event, EventNameMatcher, Handler
from hookbus.chain.event import new_id
from hookbus.handlers import Budget, Redact
from hookbus.handlers.budget import Spending, spending
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.testing import Clock, rehearse
from tests.built_ins.calls import call, chain, model_call, model_report, report
from tests.support.docs import ROOT

PRICES = {
    "*": {"input": 100, "output": 100},
    "big*": {"input": 3, "output": 15, "cached": 0.3},
    "big-mini*": {"input": 0.1, "output": 0.2},
}


@pytest.fixture
def budget(hook):
    return lambda on="before_model_call", **options: hook(Budget, on=on, **{"per": "1h"} | options)


def test_a_call_that_goes_over_is_charged_in_full_and_all_later_ones_are_stopped(budget):
    hooks, stopped = chain(budget(limit=1000)), []
    for tokens in (600, 600, 600, 600, 300):
        stopped.append(hooks.publish(model_call()).blocked)
        if not stopped[-1]:
            assert not hooks.publish(model_report(tokens)).blocked
    assert stopped == [False, False, True, True, True]
    assert (
        hooks.publish(model_call()).reason == "The budget of 1,000 tokens per 1h is spent. Try again in 60m."
    )


def test_calls_in_flight_overshoot_by_their_own_cost_and_no_more(budget, bus):
    hooks = chain(budget(limit=1000, clock=None))
    hooks.publish(model_report(999))
    assert not any(hooks.publish(model_call()).blocked for _ in range(3))
    for _ in range(3):
        hooks.publish(model_report(500))
    assert hooks.publish(model_call()).blocked
    assert spending(bus, "hook") == [Spending("hook", "agent", 2499, 0, 1000, "1h", "tokens", 0)]


@pytest.mark.parametrize(
    ("model", "cost"), [("big-2", 0.0024 + 0.00006 + 0.0015), ("big-mini-2", 0.00012), ("other", 0.11)]
)
def test_the_longest_glob_gives_the_price_and_cached_tokens_are_part_of_the_input(budget, bus, model, cost):
    chain(budget(limit=1, prices=PRICES, clock=None)).publish(model_report(1000, 100, 200, model=model))
    assert spending(bus, "hook")[0].spent == pytest.approx(cost, abs=1e-12)


@pytest.mark.parametrize(("model", "words"), [("new", "'new' has no price"), (None, "data.model is missing")])
@pytest.mark.fakeredis
def test_a_model_with_no_price_is_not_called(budget, model, words):
    hooks = chain(budget(limit=1, prices={"big": PRICES["*"]}))
    assert words in hooks.publish(model_call(model=model)).reason


def test_a_report_that_names_an_unknown_model_is_charged_at_the_highest_prices(budget, bus):
    prices = {"a": {"input": 1, "output": 9}, "b": {"input": 2, "output": 3}}
    report = model_report(10**6, 10**6, model="a-2026")
    [result] = chain(budget(limit=99, prices=prices, clock=None)).publish_batch([report])
    assert not result.blocked and "'a-2026' has no price" in result.notes["hook"]
    assert [(row.spent, row.unreadable) for row in spending(bus, "hook")] == [(11, 0)]


@pytest.mark.parametrize("ends", ["allowed", "blocked", "pending", "failed", "expired"])
def test_a_report_is_charged_once_whatever_its_verdict_and_however_often_it_runs(budget, bus, ends):
    rehearse(budget(limit=1000, clock=None), model_report(7), attempts=3, ends=ends)
    assert spending(bus, "hook")[0].spent == 7


def test_a_hook_on_every_event_stops_tools_too_but_never_a_report(budget):
    hooks = chain(budget(on="*", limit=1))
    reports = [hooks.publish(event) for event in (model_report(5), model_report(5), report())]
    assert not any(event.blocked for event in reports)
    assert hooks.publish(call()).blocked and hooks.publish(model_call()).blocked


@pytest.mark.parametrize("tokens", [None, 0, -5, float("nan"), "12", True, 1e30])
def test_a_report_that_cannot_be_read_passes_with_a_note_and_is_counted_for_status(budget, bus, tokens):
    hooks = chain(budget(limit=10, clock=None))
    hooks.publish(model_report(4))
    [result] = hooks.publish_batch([model_report(tokens)])
    assert result.status == "allowed" and "data.usage.input_tokens" in result.notes["hook"]
    assert [(row.spent, row.unreadable) for row in spending(bus, "hook")] == [(4, 1)]


def test_an_agent_that_keeps_reporting_no_usage_is_stopped_until_a_trial_call_reports_some(budget, clock):
    hooks = chain(budget(limit=1000))
    for _ in range(3):
        assert not hooks.publish(model_call()).blocked
        hooks.publish(model_report(0))
    assert "last 3 calls could not be charged" in hooks.publish(model_call()).reason
    assert not hooks.publish(model_call(source="another")).blocked
    for tokens, is_stopped in ((0, True), (5, False)):
        clock.advance("10m")
        assert not hooks.publish(model_call()).blocked
        hooks.publish(model_report(tokens))
        assert hooks.publish(model_call()).blocked == is_stopped


def test_a_failed_call_costs_what_it_reports_or_nothing(budget, bus):
    hooks = chain(budget(limit=10, clock=None))
    hooks.publish(Event("after_model_call", {"model": "m", "error": "overloaded"}, source="agent"))
    hooks.publish(model_report(3, error="cut off"))
    assert [(row.spent, row.unreadable) for row in spending(bus, "hook")] == [(3, 0)]


def test_a_tools_cost_is_charged_only_for_the_calls_that_the_hook_matches(budget):
    searches = compile_matcher("before_tool_call", {"data.tool": "search"})
    hooks = chain(budget(on=searches, limit=0.3, cost="data.result.usd"))
    hooks.publish(report("other", result={"usd": 9}))
    hooks.publish(model_report(9, result={"usd": 9}))
    for _ in range(3):
        assert not hooks.publish(call("search")).blocked
        hooks.publish(report("search", result={"usd": 0.1}))
    assert hooks.publish(call("search")).blocked


def test_agents_that_share_a_budget_each_show_their_own_spending(budget, bus):
    hooks = chain(budget(limit=100, by="session", clock=None))
    for source, session, tokens in [("a: {1}", "s1", 10), ("b", "s1", 30), ("c", "s2", 5)]:
        hooks.publish(model_report(tokens, source=source, session=session))
    shown = [(row.source, row.spent, row.left) for row in spending(bus, "hook")]
    assert shown == [("b", 30, 60), ("a: {1}", 10, 60), ("c", 5, 95)]
    chain(budget(limit=50, by="session", clock=None)).publish(model_call())
    assert spending(bus, "hook")[0].left == 10
    assert spending(bus, "another hook") == []


def test_masking_the_report_does_not_move_its_charge_to_another_budget(budget, hook):
    hooks = chain(budget(limit=10**9, by="data.user"), hook(Redact, name="masks", on="after_model_call"))
    masked = hooks.publish(model_report(10**9, user="ann@example.com"))
    assert masked.get("user").startswith("[email:")
    for user, is_stopped in (("ann@example.com", True), ("bob@example.com", False)):
        asked = model_call()
        asked.set("user", user)
        assert hooks.publish(asked).blocked == is_stopped


def test_a_budget_that_version_0_2_stored_is_still_spent(budget, bus):
    prefix = bus.keys.state("hook").prefix
    for key, fields in json.loads((ROOT / "tests/compatibility/samples/0.2/budget.json").read_text()).items():
        bus.redis.hset(prefix + key, mapping=fields)
    stopped = [
        chain(budget(limit=limit, by="source")).publish(model_call()).blocked for limit in (1200, 1201)
    ]
    assert stopped == [True, False]


def test_explain_and_shadow_charge_nothing_that_counts(budget, state):
    hooks = chain(budget(limit=1))
    hooks.explain(model_call())
    hooks.explain(model_report(5))
    assert state() == {}
    chain(budget(limit=1, mode="shadow")).publish(model_report(5))
    assert not hooks.publish(model_call()).blocked


def test_state_does_not_grow_with_time(budget, bus, clock, state):
    hooks = chain(budget(limit=10**9, per="1h"))
    for _ in range(1100):
        hooks.publish(model_report(1))
        clock.advance(30)
    sizes = {b"hash": bus.redis.hlen, b"zset": bus.redis.zcard, b"string": lambda key: 1}
    assert sorted(sizes[bus.redis.type(key)](key) for key in state())[-3:] == pytest.approx(
        [101, 101, 1000], abs=1
    )


@settings(max_examples=25)
@given(st.lists(st.tuples(st.integers(0, 400), st.integers(0, 600)), max_size=15))
def test_it_never_allows_early_and_is_at_most_a_hundredth_of_the_window_late(redis_url, steps):
    clock, on, charges = Clock(), EventNameMatcher("before_model_call"), []
    context = Context(new_id(), url=redis_url, namespace="budget-model", clock=clock)
    hooks = chain(Handler("budget", on, Budget(context, limit=1, per=1000, cost="data.usd")))
    for seconds, thousandths in steps:
        clock.advance(seconds)
        hooks.publish(model_report(0, usd=thousandths / 1000))
        charges.append((clock.now, Fraction(thousandths, 1000)))
        least, most = (
            sum(cost for at, cost in charges if at + window > clock.now) for window in (1000, 1010)
        )
        asked = hooks.publish(model_call())
        assert (least >= 1) <= asked.blocked <= (most >= 1)
        if asked.blocked:
            clock.now += asked.retry_after
            assert not hooks.publish(model_call()).blocked


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"limit": "5"}, "limit is text"),
        ({"on": EventNameMatcher("after_model_call")}, "never be charged"),
        ({"on": EventNameMatcher("before_tool_call")}, "never be charged"),
        ({"prices": {}}, "prices must name a model"),
        ({"prices": {"m": {"input": 1}}}, "needs input and output"),
        ({"prices": {"m": {"input": 1, "output": 1, "cache": 1}}}, "may have cached"),
        ({"prices": {"m": {"input": -1, "output": 1}}}, "input of 'm' is negative"),
        ({"prices": PRICES, "cost": "data.usd"}, "cannot stand beside prices"),
    ],
)
@pytest.mark.fakeredis
def test_wrong_options_are_named(budget, options, words):
    with pytest.raises(ConfigError, match=words):
        budget(**{"limit": 1} | options)
