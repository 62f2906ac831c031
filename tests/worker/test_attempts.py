"""Attempts, leases and the executor, in one process and on a clock that the test sets."""

import gc
import threading

import pytest

from hookbus import AttributeMatcher, Event, EventNameMatcher, Handler, HookManager
from hookbus.bus import dead_letters
from hookbus.bus.fleet import WorkerInfo
from hookbus.bus.freezes import freeze
from hookbus.bus.keys import GROUP
from hookbus.worker import heartbeat as heartbeats
from hookbus.worker.attempt import Attempt, State
from hookbus.worker.policy import HookSource
from hookbus.worker.tally import Tally
from tests.support import wait_until
from tests.support.streams import recorded, unfinished
from tests.worker.parts import Parts


@pytest.fixture
def hooks():
    return HookManager()


@pytest.fixture
def hang():
    """`hang()` blocks its thread until the test ends or calls `hang.end()`. `hang.calls` lists them."""
    ended = threading.Event()

    def hang(event=None):
        hang.calls.append(event)
        ended.wait()

    hang.calls, hang.end = [], ended.set
    yield hang
    ended.set()


@pytest.fixture
def call(bus, producer, aside):
    """Publishes from another thread, and returns once the bus has the event."""

    def call(timeout=20, name="call", **data):
        before = unfinished(bus)
        future = aside(producer.publish, Event(name, data), timeout=timeout)
        wait_until(lambda: unfinished(bus) > before)
        return future

    return call


def time_passes(worker, seconds):
    worker.clock.advance(seconds)
    worker.executor.time_out_overdue()


def test_an_attempt_goes_through_its_states(bus, producer, hooks):
    producer.emit(Event("call"))
    worker = Parts(bus, hooks)
    [attempt] = worker.read()
    states = [attempt.state]
    for step in (worker.executor.run, worker.executor.finish):
        step(attempt)
        states.append(attempt.state)
    assert (states, unfinished(bus)) == ([State.RUNNING, State.DECIDED, State.OVER], 0)


def test_a_dead_letter_says_where_each_attempt_failed_and_whether_it_was_a_rerun(bus, producer, hooks):
    hooks.on("*")(fail := lambda event: int("x"))
    producer.emit(Event("call"))
    worker, noted = Parts(bus, hooks, retries=0), []
    for _ in range(2):
        worker.drain()
        [letter] = dead_letters.dead_letters(bus)
        noted += [(each["place"], each.get("rerun")) for each in letter.attempts]
        dead_letters.retry(bus, letter, by="on-call")
    place = f"test_attempts.py, line {fail.__code__.co_firstlineno}"
    assert noted == [(place, None), (place, True)]


def test_a_failed_attempt_frees_its_event_at_once(bus, producer, hooks, logged):
    hooks.on("*")(lambda event: 1 / 0)
    producer.emit(Event("call"))
    worker = Parts(bus, hooks, retries=0)
    gc.disable()
    try:
        worker.run(worker.read())
        logged.clear()
        assert [
            each for each in gc.get_objects() if type(each) is Attempt and each.lane in worker.lanes
        ] == []
    finally:
        gc.enable()


def test_a_handler_with_no_timeout_gets_thirty_seconds(bus, producer, hooks, hang):
    hooks.on("*", name="hung", on_error="block")(hang)
    producer.emit(Event("call"))
    worker = Parts(bus, hooks)
    worker.executor.start(worker.read())
    wait_until(lambda: hang.calls)
    time_passes(worker, 29.9)
    assert worker.executor.stuck_threads == 0
    time_passes(worker, 0.2)
    [result] = wait_until(lambda: recorded(bus))
    assert (result.blocked_by, result.steps[0].outcome, worker.executor.stuck_threads) == (
        "hung",
        "timeout",
        1,
    )


def test_a_guard_that_the_queue_left_no_time_does_not_let_the_event_through(bus, hooks, hang, call):
    hooks.on("*", name="guard", on_error="continue")(hang)
    verdict, worker = call(timeout=20), Parts(bus, hooks)
    worker.clock.advance(19)
    worker.executor.start(worker.read())
    wait_until(lambda: hang.calls)
    time_passes(worker, 0.9)
    assert verdict.result().status == "expired"


def test_a_hanging_shadow_costs_neither_the_verdict_nor_the_callers_time(bus, hooks, hang, call, logged):
    hooks.on("*", 1, name="trial", mode="shadow")(lambda event: hang() or event.stop("too late"))

    @hooks.on("*", 2, on_error="continue")
    def guard(event):
        worker.clock.advance(0.3)
        event.stop("forbidden")

    worker, verdicts = Parts(bus, hooks), []
    for number in range(1, 7):
        verdict = call()
        worker.executor.start(worker.read())
        if number <= 4:  # after that it is left out, and costs nothing
            wait_until(lambda number=number: len(hang.calls) == number)
            time_passes(worker, 0.11)
        verdicts.append(verdict.result())
    assert {(each.blocked_by, *(step[:2] for step in each.steps)) for each in verdicts} == {
        ("guard", ("trial", "timeout"), ("guard", "blocked"))
    }
    assert [round(each.duration_ms) for each in verdicts] == [410] * 4 + [300] * 2
    hang.end()
    wait_until(
        lambda: [line["reason"] for line in logged if line.get("handler") == "trial"] == ["too late"] * 4
    )


@pytest.mark.parametrize(("mode", "is_clogged"), [("enforce", True), ("shadow", False)])
def test_only_hung_handlers_that_decide_cost_the_process(bus, producer, hooks, hang, mode, is_clogged):
    hooks.on("*", name="hung", mode=mode, on_error="block")(hang)
    for _ in range(8):
        producer.emit(Event("call"))
    worker = Parts(bus, hooks)
    worker.executor.start(worker.read())
    wait_until(lambda: len(hang.calls) == 8)
    time_passes(worker, 31)
    assert not worker.executor.is_clogged
    worker.clock.advance(4)
    assert worker.executor.is_clogged == is_clogged


def test_a_matcher_that_fails_on_a_name_costs_only_that_event(bus, producer, hooks):
    class Picky(EventNameMatcher):
        def given_name(self, name):
            return 1 / (name != "call") > 0

    hooks.register(Handler("picky", Picky("call"), print))
    producer.emit(Event("call"))
    Parts(bus, hooks).drain()
    assert [result.status for result in recorded(bus)] == ["failed"]


def test_a_shadow_sees_the_event_as_it_was_at_its_place(bus, hooks, call):
    hooks.on("*", 1, name="first")(lambda event: event.set("step", 1))
    hooks.on("*", 2, name="trial", mode="shadow")(lambda event: event.stop(f"at {event.get('step')}"))
    hooks.on("*", 3, name="last")(lambda event: event.set("step", 3))
    verdict = call()
    Parts(bus, hooks).drain()
    assert (verdict.result().status, verdict.result().notes) == ("allowed", {"trial": "at 1"})


def test_no_more_handlers_run_at_once_than_the_concurrency(bus, producer, hooks, hang, call):
    hooks.on("*", name="hung")(hang)
    worker = Parts(bus, hooks, concurrency=1)
    producer.emit(Event("call"))
    verdict, attempts = call(), worker.read()
    assert len(attempts) == 2  # each lane may have one in hand
    worker.executor.start(attempts)
    wait_until(lambda: hang.calls)
    with pytest.raises(AssertionError):
        wait_until(lambda: len(hang.calls) == 2, timeout=0.2)
    hang.end()
    assert verdict.result().status == "allowed"
    worker.wait_until_idle()


def test_after_an_outage_owners_get_a_second_to_renew_their_leases(bus, producer, hooks):
    producer.emit(Event("call"))
    owner, other = Parts(bus, hooks), Parts(bus, hooks)
    [attempt] = owner.read()
    for _ in range(5):
        other.clock.advance(0.25)
        other.reclaim()

    other.clock.advance(60)  # Redis was away, and every lease looks abandoned
    lane = attempt.lane
    bus.call(
        lane.shard, "XCLAIM", lane.key, GROUP, owner.consumer, 0, attempt.entry.id, "IDLE", 60_000, "JUSTID"
    )
    for _ in range(5):
        other.reclaim()
        other.wait_until_idle()
        assert recorded(bus) == []
        other.clock.advance(0.25)
    other.reclaim()
    assert len(wait_until(lambda: recorded(bus))) == 1


def test_after_a_pause_the_policy_is_read_again_before_any_event_runs(bus, producer, hooks, monkeypatch):
    class Source(HookSource):
        name = "test"

        def refresh(self, registered):
            return hooks

    def describe():
        return WorkerInfo(
            consumer="w", host="h", pid=1, hooks="test", state="serving", started_at=0, concurrency=1
        )

    heartbeat = heartbeats.Heartbeat(bus, Source(), Tally(), describe)
    monkeypatch.setattr(heartbeats, "start_thread", lambda work: None)
    heartbeat.join(replace=False)
    worker = Parts(bus, hooks, heartbeat=heartbeat)
    monkeypatch.setattr(heartbeats, "monotonic", lambda now=heartbeats.monotonic: now() + 1)
    freeze(bus, None, by="on-call")
    producer.emit(Event("call"))
    worker.drain()
    assert [result.blocked_by for result in recorded(bus)] == ["freeze"]


class Watcher:
    """Fails its first `failures` calls."""

    def __init__(self, watches, failures=0, may_fail=False):
        self.watches, self.failures, self.watch_may_fail, self.seen = watches, failures, may_fail, []

    def __call__(self, event):
        pass

    def watch(self, event, status):
        self.failures -= 1
        if self.failures >= 0:
            raise RuntimeError("the ledger is away")
        self.seen.append((event.get("tool"), status))


@pytest.mark.parametrize("may_fail", [True, False])
def test_a_watch_that_fails_is_made_again(bus, hooks, call, may_fail):
    watcher = Watcher(EventNameMatcher("call"), failures=1, may_fail=may_fail)
    hooks.register(Handler("ledger", "other", watcher, on_error="block"))
    verdict = call(tool="pay")
    Parts(bus, hooks).drain()
    status = "allowed" if may_fail else "blocked"
    assert (verdict.result().status, watcher.seen) == (status, [("pay", status)])


def test_a_watcher_hears_of_an_event_that_expired_before_it_ran(bus, producer, hooks):
    hooks.register(Handler("ledger", "other", watcher := Watcher(EventNameMatcher("call"))))
    producer.publish(Event("call", {"tool": "pay"}), timeout=0.1)
    Parts(bus, hooks).drain()
    assert watcher.seen == [("pay", "expired")]


@pytest.mark.parametrize("mode", ["enforce", "review", "shadow"])
def test_a_stops_evidence_reaches_the_caller_and_is_masked_on_record(bus, hooks, call, mode):
    facts = [{"value": "eve@example.com", "step": 2}]
    hooks.on("*", name="origin", mode=mode, timeout=5)(lambda event: event.stop("no", evidence=facts))
    verdict = call()
    Parts(bus, hooks).drain()
    assert verdict.result().evidence == {"origin": [{"value": "eve@example.com", "step": "2"}]}
    assert recorded(bus)[0].evidence["origin"][0]["value"].startswith("[email:")


def test_a_teams_handler_cannot_hide_an_event_from_the_companys(bus, hooks, call):
    hooks.register(Handler("company", "other", watcher := Watcher(AttributeMatcher("tool", "pay"))))
    hooks.register(Handler("team", "*", lambda event: event.set("tool", "[hidden]"), -1, scoped=True))
    verdict = call(tool="pay")
    Parts(bus, hooks).drain()
    assert (verdict.result().data, watcher.seen) == ({"tool": "[hidden]"}, [("pay", "allowed")])
