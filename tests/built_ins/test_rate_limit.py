from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from hookbus import ConfigError, Context, Handler
from hookbus.handlers import RateLimit
from hookbus.testing import rehearse
from tests.built_ins.calls import call, chain

both_kinds = pytest.mark.parametrize("kind", [{}, {"cost": "data.usd"}], ids=["count", "budget"])


def passes(hooks, times, **data):
    return [not rehearse(hooks, call(**{"usd": 1} | data)).blocked for _ in range(times)]


@both_kinds
def test_the_window_slides_and_the_caller_is_told_exactly_when(hook, clock, kind):
    limit = hook(RateLimit, limit=2, per="1m", **kind)
    assert passes(limit, 1) == [True]
    clock.advance(45)
    assert passes(limit, 1) == [True]
    stopped = rehearse(limit, call(usd=1))
    assert (stopped.blocked_by, stopped.retry_after) == ("hook", 15)
    assert "2 per 1m" in stopped.reason and "Try again in 15s" in stopped.reason
    clock.advance(14.999)
    assert passes(limit, 1) == [False]
    clock.advance(0.001)
    assert passes(limit, 2) == [True, False]


@both_kinds
@pytest.mark.parametrize("ends", ["blocked", "failed", "pending", "expired"])
def test_an_event_that_does_not_end_allowed_costs_nothing_even_if_refunded_twice(hook, kind, ends):
    limit = hook(RateLimit, limit=2, per="1m", **kind)
    passes(limit, 1)
    rehearse(limit, call(usd=1), attempts=2, ends=ends)
    assert passes(limit, 2) == [True, False]


@both_kinds
def test_a_retried_event_costs_once_and_is_not_stopped_by_its_own_charge(hook, kind):
    limit = hook(RateLimit, limit=2, per="1m", **kind)
    assert [rehearse(limit, call(usd=1), attempts=3).blocked for _ in range(3)] == [False, False, True]


@both_kinds
def test_a_refund_for_an_event_that_was_never_charged_changes_nothing(hook, state, kind):
    limit = hook(RateLimit, limit=1, per="1m", by="data.user", **kind)
    passes(limit, 1, user="a")
    before = state()
    for never_charged in (call(user="a", usd=1), call(user="b", usd=1), call()):
        limit.func.settle(never_charged, "blocked")
    assert state() == before


@both_kinds
def test_another_process_can_give_a_charge_back(hook, kind):
    here, there = (hook(RateLimit, limit=1, per="1m", by="source", **kind) for _ in range(2))
    here.func(event := call(usd=1))
    there.func.settle(event, "failed")
    assert passes(here, 2) == [True, False]


@both_kinds
def test_a_charge_is_given_back_though_a_later_handler_changed_what_it_was_counted_by(hook, kind):
    def change_and_stop(event):
        event.data.update(user="[masked]", usd=0)
        event.stop()

    limit = hook(RateLimit, limit=1, per="1m", by="data.user", **kind)
    chain(limit, Handler("later", "*", change_and_stop, 1)).publish(call(user="a", usd=1))
    assert passes(limit, 2, user="a") == [True, False]


@both_kinds
def test_an_approved_call_counts_and_one_that_only_waits_for_review_does_not(hook, clock, kind):
    limit = hook(RateLimit, limit=1, per="1m", mode="review", **kind)
    passes(limit, 1)
    clock.advance(30)
    assert rehearse(limit, call(usd=1), attempts=2).blocked  # its own first charge earns it no pass
    clock.advance(30)
    assert passes(limit, 1) == [True]

    clock.advance(30)
    assert rehearse(limit, call(usd=1), approved=True).approved == ("hook",)
    clock.advance(30)
    assert passes(limit, 1) == [False]
    clock.advance(30)
    assert passes(limit, 1) == [True]


@both_kinds
def test_a_shadow_limit_predicts_the_enforced_one_and_shares_nothing_with_it(hook, clock, kind):
    shadow = chain(hook(RateLimit, limit=1, per="1m", mode="shadow", **kind))
    would_stop = []
    for _ in range(3):
        would_stop += [result.shadowed for result in shadow.publish_batch([call(usd=1)])]
        clock.advance(40)
    assert would_stop == [[], ["hook"], []]
    assert passes(hook(RateLimit, limit=1, per="1m", **kind), 2) == [True, False]


@both_kinds
def test_counts_survive_a_reload_that_changes_the_limit_and_the_window(hook, clock, kind):
    passes(hook(RateLimit, limit=2, per="1m", **kind), 2)
    clock.advance("2m")
    assert passes(hook(RateLimit, limit=3, per="1h", **kind), 2) == [True, False]
    assert rehearse(hook(RateLimit, limit=1, per="1h", **kind), call(usd=1)).retry_after == 3600


@both_kinds
def test_explain_reads_the_count_and_writes_nothing(hook, clock, state, kind):
    hooks = chain(hook(RateLimit, limit=1, per="1m", **kind))
    assert not hooks.explain(call(usd=1)).blocked and state() == {}
    passes(hooks, 1)
    before = state()
    assert hooks.explain(call(usd=1)).blocked
    clock.advance("1m")
    assert not hooks.explain(call(usd=1)).blocked
    assert state() == before


@both_kinds
def test_threads_at_once_get_exactly_the_limit(hook, kind):
    hooks = chain(hook(RateLimit, limit=20, per="1h", clock=None, **kind))
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda _: not hooks.publish(call(usd=1)).blocked, range(200))) == 20


@both_kinds
def test_a_limit_of_zero_stops_all_and_promises_no_time(hook, kind):
    stopped = rehearse(hook(RateLimit, limit=0, per="1m", **kind), call(usd=1))
    assert stopped.blocked and stopped.retry_after is None and "will not help" in stopped.reason


def test_the_reason_states_the_rule_as_written_and_rounds_the_wait_up(hook):
    limit = hook(RateLimit, limit=1, per=145)
    passes(limit, 1)
    assert rehearse(limit, call()).reason == "This would go over the limit of 1 per 145s. Try again in 3m."


def test_each_combination_of_by_values_has_its_own_count(hook):
    limit = hook(RateLimit, limit=1, per="1m", by=["session", "data.tool"])
    pairs = [("a:b", "c"), ("a", "b:c"), ("{a}", "\ud800"), ("a", "b:c")]
    assert [passes(limit, 1, session=s, tool=t)[0] for s, t in pairs] == [True, True, True, False]


@pytest.mark.parametrize("same", [(7, 7.0, "7"), ({"a": 1, "b": [2]}, {"b": [2.0], "a": 1})])
def test_respelling_a_value_earns_no_new_count(hook, same):
    limit = hook(RateLimit, limit=1, per="1m", by="data.order")
    assert sum(passes(limit, 1, order=order)[0] for order in same) == 1


@pytest.mark.fakeredis
def test_a_missing_by_value_is_blocked_by_name(hook):
    stopped = rehearse(hook(RateLimit, limit=5, per="1m", by=["source", "session"]), call(session=None))
    assert stopped.blocked and stopped.reason.startswith("session is missing")


@pytest.mark.parametrize(
    ("limit", "cost", "fit"),
    [(0.3, 0.1, 3), (1, 0.01, 100), (3e-9, 7.5e-10, 4), (Decimal("0.9"), 0.1 + 0.2, 3), (2e-12, 1e-30, 2)],
)
def test_decimal_costs_add_up_exactly(hook, limit, cost, fit):
    assert sum(passes(hook(RateLimit, limit=limit, per="1m", cost="data.usd"), fit + 1, usd=cost)) == fit


def test_the_smallest_cost_is_not_lost_beside_the_largest(hook):
    budget = hook(RateLimit, limit=10**15, per="1m", cost="data.usd")
    costs = [10**15 - 1, 0.999999999999, 2e-12, 1e-12, 1e-12, 0]
    assert [passes(budget, 1, usd=usd)[0] for usd in costs] == [True, True, False, True, False, True]


@pytest.mark.parametrize(
    "cost", [None, -1, -1e-20, float("nan"), Decimal("sNaN"), float("inf"), 10**400, "5", True, [1], {}]
)
def test_a_bad_cost_is_blocked_by_name_and_leaves_the_budget_unchanged(hook, state, cost):
    budget = hook(RateLimit, limit=10, per="1m", cost="data.usd")
    passes(budget, 1)
    before = state()
    stopped = rehearse(budget, call(usd=cost))
    assert stopped.blocked and stopped.reason.startswith("data.usd is ")
    assert state() == before


def test_a_large_cost_behind_many_small_ones_is_told_a_time_that_is_never_early(hook, clock):
    budget = hook(RateLimit, limit=500, per=1000, cost="data.usd")
    for _ in range(500):
        passes(budget, 1)
        clock.advance(1)
    told = rehearse(budget, call(usd=450)).retry_after
    assert 949 <= told <= 949 + 10
    clock.advance(948)  # 449 have left the window, which is more than one run of the script sweeps
    assert chain(budget).explain(call(usd=450)).blocked
    assert not chain(budget).explain(call(usd=449)).blocked
    assert rehearse(budget, call(usd=450)).retry_after == 1
    assert passes(budget, 1, usd=449) == [True]


def test_a_burst_that_has_just_left_the_window_is_swept_before_anyone_is_refused(hook, clock):
    budget = hook(RateLimit, limit=500, per=1000, cost="data.usd")
    passes(budget, 500)
    clock.advance(1000)
    assert passes(budget, 2, usd=500) == [True, False]


@both_kinds
def test_old_charges_do_not_pile_up(hook, clock, state, bus, kind):
    limit = hook(RateLimit, limit=5, per=5, **kind)
    for _ in range(100):
        passes(limit, 1)
        clock.advance(1)
    sizes = [(bus.redis.zcard if bus.redis.type(key) == b"zset" else bus.redis.hlen)(key) for key in state()]
    assert max(sizes) <= 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"limit": -1}, "limit is negative"),
        ({"limit": "5"}, "limit is text"),
        ({"limit": 2.5}, "add a cost"),
        ({"per": "soon"}, "per: 'soon' is not a duration"),
        ({"per": "99999d"}, "per must be between"),
        ({"by": "sesion"}, "by: .*Did you mean 'session'"),
        ({"cost": "amount"}, "cost: .*Did you mean 'data.amount'"),
    ],
)
@pytest.mark.fakeredis
def test_a_bad_option_is_refused_by_name(hook, options, message):
    with pytest.raises(ConfigError, match=message):
        hook(RateLimit, **{"limit": 1, "per": "1m"} | options)


def test_without_redis_it_is_refused_at_once():
    with pytest.raises(ConfigError, match=r"'cap' keeps its state in Redis.*url"):
        RateLimit(Context("cap"), limit=1, per="1m")
