"""Each rule of the checker fails when it should, and a loss excuses what it names and nothing else."""

from collections import Counter

import pytest

from tests.faults.checker import RULES, breaches
from tests.faults.history import Call, History, Loss, Probe, Record
from tests.faults.workload import BUDGET

SEARCH, DROP = {"tool": "search", "params": {}}, {"tool": "drop_table", "params": {}}
PAY = {"tool": "pay", "params": {"account": "x", "amount": BUDGET, "currency": "EUR"}}
A, B = Record("a", "allowed"), Record("b", "allowed")


def emitted(event_id="a", data=SEARCH, **fields):
    return Call(event_id, "confirmed", data, **fields)


def told(status, data=SEARCH, **fields):
    return Call("a", status, data, **{"blocked": status != "allowed"} | fields)


def ordered(event_id, ran_at, at, key="k"):
    return Record(event_id, "allowed", at=at, order=("agent", key), ran_at=ran_at)


TWO_PAYMENTS = [emitted("a", PAY), emitted("b", PAY)]
IN_TURN = [emitted("a", began=1, ended=2), emitted("b", began=3, ended=4)]
AT_ONCE = [emitted("a", began=1, ended=4, timeout=5), emitted("b", began=2, ended=3)]
FLOOD = [Probe("a flood", emitted("b"), {"a"})]
CAREFUL = {"replicated_sources": {"agent"}}

BROKEN = [
    ("no_event_is_lost", History([emitted()])),
    ("no_event_is_lost", History([told("expired")])),
    ("no_event_is_lost", History([emitted()], losses=[Loss("flush", events={"b"})])),
    ("no_event_is_lost", History([emitted()], losses=[Loss("failover", [A], set_back={"a"})])),
    ("no_event_is_lost", History([emitted()], losses=[Loss("failover", events={"a"})], **CAREFUL)),
    ("no_event_has_two_results", History([emitted()], [A, A])),
    ("no_event_has_two_results", History([emitted()], losses=[Loss("flush", [A, A], {"a"})])),
    ("no_result_comes_from_nowhere", History([], [A])),
    ("a_verdict_is_the_recorded_one", History([told("allowed")], [Record("a", "expired")])),
    (
        "a_verdict_is_the_recorded_one",
        History([told("allowed")], [Record("a", "expired")], [Loss("failover", [A])], **CAREFUL),
    ),
    ("nothing_forbidden_is_allowed", History([emitted(data=DROP)], [A])),
    ("nothing_forbidden_is_allowed", History([emitted(data=DROP)], losses=[Loss("flush", [A], {"a"})])),
    ("nothing_forbidden_is_allowed", History([told("unavailable", blocked=False)])),
    ("no_budget_is_overspent", History(TWO_PAYMENTS, [A, B], charges=Counter("ab"))),
    ("no_budget_is_overspent", History(TWO_PAYMENTS, losses=[Loss("flush", [A, B], {"a", "b"})])),
    ("only_what_is_allowed_is_charged_and_once", History([emitted(data=PAY)], [A])),
    ("only_what_is_allowed_is_charged_and_once", History([emitted(data=PAY)], [A], charges=Counter("aa"))),
    ("only_what_is_allowed_is_charged_and_once", History([told("unavailable", PAY)], charges=Counter("a"))),
    ("no_caller_waits_past_its_timeout", History([told("unavailable", ended=1.2)])),
    (
        "no_caller_waits_past_its_timeout",
        History([told("unavailable", ended=1.2)], standstills={"agent": [(0.3, 0.9)]}),
    ),
    (
        "nothing_is_allowed_after_its_caller_gave_up",
        History([told("expired")], [Record("a", "allowed", at=1)]),
    ),
    ("only_the_guilty_are_dead_letters", History([emitted()], [Record("a", "failed")], dead_letters=["a"])),
    ("only_the_guilty_are_dead_letters", History([emitted()], [A], dead_letters=["a"])),
    ("events_with_one_order_key_run_in_turn", History(IN_TURN, [ordered("b", 5, 6), ordered("a", 7, 8)])),
    ("events_with_one_order_key_run_in_turn", History(IN_TURN, [ordered("a", 5, 7), ordered("b", 6, 8)])),
    ("a_flood_holds_up_no_other_source", History(IN_TURN, [A, B], probes=FLOOD)),
    ("housekeeping_stops_no_verdict", History(probes=[Probe("a slow reload", told("expired"))])),
    ("nothing_is_left_pending", History(leftovers={"waiting entries": 1})),
]

SOUND = {
    "a refused call has no result": History([told("unavailable")]),
    "calls that overlap are taken in either order": History(
        AT_ONCE, [ordered("b", 5, 6), ordered("a", 7, 8)]
    ),
    "another key overtakes": History(IN_TURN, [ordered("b", 5, 7, key="other"), ordered("a", 6, 8)]),
    "a quiet source overtakes a flood": History(IN_TURN, [B, A], probes=FLOOD),
    "a reply is lost": History([told("unavailable")], [A]),
    "a flush takes an unfinished event": History(
        [emitted()], losses=[Loss("flush", events={"a"})], **CAREFUL
    ),
    "an event is sent again after a flush": History([emitted()], [A], [Loss("flush", [A], {"a"})]),
    "a flush fills the budget": History(TWO_PAYMENTS, [B], [Loss("flush", [A], {"a"})], charges=Counter("b")),
    "a failover takes a result, and the event ends anew": History(
        [told("allowed")], [Record("a", "expired")], [Loss("failover", [A], set_back={"a"})]
    ),
    "the caller's process stood still": History(
        [told("unavailable", ended=1.5)], standstills={"agent": [(0.9, 1.49)]}
    ),
}


@pytest.mark.parametrize(("rule", "history"), BROKEN)
def test_a_broken_promise_fails_its_own_rule_and_no_other(rule, history):
    assert list(breaches(history)) == [rule]


def test_every_rule_is_shown_to_fail():
    assert {rule for rule, _ in BROKEN} == {rule.__name__ for rule in RULES}


@pytest.mark.parametrize("name", SOUND)
def test_what_the_promises_permit_passes(name):
    assert breaches(SOUND[name]) == {}
