"""Limits and costs through real workers."""

import itertools
import os
import shutil
import signal
from collections import Counter
from pathlib import Path

import pytest

from hookbus import Event
from hookbus.bus import dead_letters
from hookbus.bus.freezes import freeze
from hookbus.handlers.budget import spending
from tests.built_ins.calls import model_call, model_report
from tests.support import wait_until
from tests.support.reviews import decide

POLICY = """
version: 1
hooks:
  - name: twenty
    event: counted
    use: rate_limit
    with: {limit: 20, per: 1h}
  - name: budget
    event: paid
    use: rate_limit
    with: {limit: 1, per: 1h, cost: data.usd, by: data.account}
  - name: ask-past-one
    event: reviewed
    use: rate_limit
    with: {limit: 1, per: 1h, cost: data.usd}
    mode: review
  - name: breaker
    event: before_tool_call
    use: circuit_breaker
    with: {failures: 2, per: 1h, cooldown: 1h}
  - name: look-first
    event: change
    use: sequence
    with: {require: {event: look}, by: data.order}
  - name: tokens
    event: before_model_call
    use: budget
    with: {limit: 1000, per: 1h, by: source}
  - name: read-answers
    event: after_model_call
    when: has(data.review)
    use: block
    mode: review
  - name: trouble
    event: "*"
    use: fleet_hooks:trouble
    priority: 10
"""


@pytest.fixture
def policy(tmp_path):
    shutil.copy(Path(__file__).with_name("fleet_hooks.py"), tmp_path)
    (tmp_path / "hooks.yaml").write_text(POLICY)
    return tmp_path / "hooks.yaml"


def pay(usd, account="a", **data):
    return Event("paid", {"usd": usd, "account": account, **data})


def has_exactly(producer, usd, account="a"):
    """Whether just this much of the budget was left. It is spent afterwards."""
    return [producer.publish(pay(cost, account)).status for cost in (usd, 1e-9)] == ["allowed", "blocked"]


def test_four_workers_share_one_state(start_worker, policy, producer):
    start_worker(policy, "--processes", 4, "--concurrency", 8)
    results = producer.publish_batch([Event("counted", {"n": n}) for n in range(400)])
    assert Counter(result.status for result in results) == {"allowed": 20, "blocked": 380}
    assert all(0 < result.retry_after <= 3600 and not result.error for result in results if result.blocked)

    results = producer.publish_batch([pay(0.01) for _ in range(150)])
    assert Counter(result.status for result in results) == {"allowed": 100, "blocked": 50}

    for order in range(20):
        assert producer.publish(Event("change", {"order": order})).blocked_by == "look-first"
        producer.publish(Event("look", {"order": order}))
        assert producer.publish(Event("change", {"order": order})).status == "allowed"

    producer.publish_batch([Event("after_tool_call", {"tool": "t", "error": "x"}) for _ in range(2)])
    assert producer.publish(Event("before_tool_call", {"tool": "t"})).blocked_by == "breaker"


def test_a_call_costs_once_or_nothing_whatever_becomes_of_it(start_worker, policy, producer):
    start_worker(policy, "--processes", 2, "--retries", 2, "--retry-delay", 0.01)
    fates = {
        "blocked later": ({"stop": True}, "blocked", 1),
        "retried": ({"fail_times": 2}, "allowed", 0.4),
        "dead-lettered": ({"fail_times": 9}, "failed", 1),
    }
    for account, (data, status, left) in fates.items():
        assert producer.publish(pay(0.6, account, **data)).status == status
        assert has_exactly(producer, left, account), account

    for _ in range(2):
        resent = Event("paid", {"usd": 0.6, "account": "resent"}, id="the-same")
        assert producer.publish(resent).status == "allowed"
    assert has_exactly(producer, 0.4, "resent")

    for cost in (None, -1, float("nan"), "0.5"):
        result = producer.publish(pay(cost, "bad costs"))
        assert (result.status, result.blocked_by) == ("blocked", "budget") and "data.usd" in result.reason
    assert has_exactly(producer, 1, "bad costs")


def test_calls_that_are_redelivered_after_a_sigkill_cost_once_or_nothing(
    start_worker, policy, producer, tmp_path
):
    doomed = start_worker(policy, "--lease", 1)
    markers = [tmp_path / "first", tmp_path / "second"]
    passing = producer.emit(pay(0.6, "passing", hang_once=str(markers[0])))
    stopped = producer.emit(pay(0.6, "stopped", hang_once=str(markers[1]), stop=True))
    wait_until(lambda: all(marker.exists() for marker in markers))
    assert producer.publish(pay(0.6, "passing")).blocked_by == "budget"  # so it has been charged
    doomed.kill()

    start_worker(policy, "--lease", 1)
    assert producer.result(passing, wait=30).status == "allowed"
    assert producer.result(stopped, wait=30).blocked_by == "trouble"
    assert has_exactly(producer, 0.4, "passing") and has_exactly(producer, 1, "stopped")


def test_an_approved_call_counts_against_the_budget_and_a_waiting_one_does_not(
    start_worker, policy, producer, bus
):
    def spend(usd):
        return producer.publish(Event("reviewed", {"usd": usd}))

    start_worker(policy)
    asked = spend(5)
    assert asked.status == "pending" and spend(0.5).status == "allowed"
    decide(bus, asked.review_id, approve=True, by="on-call")
    assert spend(5).status == "allowed"
    assert spend(0.25).status == "pending"


def spent(bus):
    return {row.source: row.spent for row in spending(bus, "tokens")}


def test_a_budget_charges_each_report_once_whatever_becomes_of_it(start_worker, policy, producer, bus):
    start_worker(policy, "--processes", 2, "--retries", 1, "--retry-delay", 0.01)
    producer.publish_batch([model_report(3, 1, source="many") for _ in range(300)])
    assert producer.publish(model_call(source="many")).blocked_by == "tokens"

    fates = {"blocked": {"stop": True}, "allowed": {"fail_times": 1}, "failed": {"fail_times": 9}}
    for status, data in fates.items():
        assert producer.publish(model_report(7, source=status, **data)).status == status
    [letter] = dead_letters.dead_letters(bus)
    dead_letters.retry(bus, letter, by="on-call")
    wait_until(lambda: list(dead_letters.dead_letters(bus)))

    reviewed = model_report(7, source="reviewed", review=True)
    decide(bus, producer.publish(reviewed).review_id, approve=True, by="on-call")
    assert producer.publish(reviewed).status == "allowed"

    resent = model_report(7, source="resent")
    resent.id = "the-same"
    assert [producer.publish(resent).status for _ in range(2)] == ["allowed"] * 2

    freeze(bus, "frozen", by="on-call")
    wait_until(
        lambda: all(each.blocked for each in producer.publish_batch([Event("a", source="frozen")] * 9))
    )
    producer.publish(model_report(7, source="frozen"))
    assert spent(bus) == {"many": 1200} | dict.fromkeys([*fates, "reviewed", "resent", "frozen"], 7)


def test_a_budget_charges_once_after_a_sigkill_and_for_a_report_that_expired(
    start_worker, policy, producer, bus, tmp_path
):
    doomed = start_worker(policy, "--lease", 1)
    taken_over = producer.emit(model_report(7, source="taken over", hang_once=str(tmp_path / "hung")))
    pid = wait_until(lambda: (tmp_path / "hung").exists() and (tmp_path / "hung").read_text())
    os.kill(int(pid), signal.SIGSTOP)  # it still counts as serving, for a moment
    assert producer.publish(model_report(7, source="late"), timeout=0.2).blocked
    doomed.kill()

    start_worker(policy, "--lease", 1)
    assert producer.result(taken_over, wait=30, source="taken over").status == "allowed"
    wait_until(lambda: len(spent(bus)) == 2)
    assert spent(bus) == {"taken over": 7, "late": 7}


def test_workers_follow_a_new_cap_on_keys(start_worker, policy, producer, bus):
    start_worker(policy)
    assert not producer.publish(pay(0.1, "first")).blocked
    bus.set_limits(state_keys=100)
    accounts = itertools.count()
    wait_until(lambda: producer.publish_batch([pay(0.1, next(accounts)) for _ in range(20)])[-1].blocked)
    assert "state_keys" in producer.publish(pay(0.1, "one more")).reason
