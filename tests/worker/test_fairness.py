"""With nothing configured, the source that causes a load bears it."""

import pytest

from hookbus import Event, HookManager, UnavailableError
from hookbus.bus import dead_letters
from hookbus.bus.usage import read_usage
from hookbus.worker.retention import Retention
from hookbus.worker.slots import Slots
from tests.support import wait_until
from tests.support.streams import SCRIPTED, recorded, unfinished
from tests.worker.parts import Parts

hooks = HookManager()


@hooks.on("fail")
def fail(event):
    raise RuntimeError("no")


@hooks.on("grow")
def grow(event):
    event.set("text", "word " * 4000)


@pytest.fixture
def one_shard(bus):
    if len(bus.shards) > 1:
        pytest.skip("the figures are those of one shard")


def emit(producer, source, name="call", **data):
    return producer.emit(Event(name, data, source=source))


def taken_until_refused(producer, source, name="call", after_each=lambda: None, **data):
    for count in range(1000):
        try:
            emit(producer, source, name, **data)
        except UnavailableError:
            return count
        after_each()
    raise AssertionError("It was never refused.")


def noisy(bus):
    return [each.source for each in read_usage(bus).sources if each.is_noisy]


@pytest.mark.parametrize(
    ("concurrency", "is_emitted", "alone", "left"),
    [
        (64, False, 59, 5),
        (64, True, 48, 5),
        (16, False, 15, 1),
        (8, False, 8, 0),
        (4, True, 3, 0),
        (1, True, 1, 0),
    ],
)
def test_alone_a_source_gets_nearly_all_slots(concurrency, is_emitted, alone, left):
    slots = Slots(concurrency)
    assert sum(slots.take(is_emitted, ["noisy"] * 100)) == alone
    assert sum(slots.take(is_emitted, ["quiet"] * 100)) == left


def test_deferred_sources_take_turns_and_leave_room():
    slots = Slots(64)
    slots.add(False, ["a"] * 20)
    reserved = slots.reserve(False, {"a": 500, "b": 500, "c": 2})
    assert (reserved.count("a"), reserved.count("b"), reserved.count("c")) in ((10, 30, 2), (9, 30, 2))
    assert slots.take(False, ["newcomer"]) == [True]


def test_events_past_a_sources_share_go_to_whichever_worker_has_room(bus, producer):
    for _ in range(40):
        emit(producer, "noisy")
    quiet = emit(producer, "quiet")
    full, other = Parts(bus, hooks, concurrency=8), Parts(bus, hooks)
    assert quiet in [attempt.event.id for attempt in full.read()]
    assert (read_usage(bus).deferred["emitted"], noisy(bus)) == (34, ["noisy"])
    other.drain()
    assert len(recorded(bus)) == 34


def test_a_worker_asks_for_what_it_deferred_only_once_it_has_room(bus, producer, one_shard):
    for _ in range(10):
        emit(producer, "noisy")
    worker = Parts(bus, hooks, concurrency=4)
    in_hand, [leases] = worker.read(), worker.leases
    assert not leases.claim_deferred()
    worker.run(in_hand[:1])
    assert leases.claim_deferred()
    wait_until(lambda: len(recorded(bus)) == 2)


@pytest.mark.parametrize("lane", ["waiting", "emitted"])
def test_a_quiet_agent_is_served_beside_a_flood_of_slow_events(
    bus, producer, start_worker, gate, aside, lane
):
    start_worker(SCRIPTED)
    events = [Event("call", {"gate": gate.path}, source="noisy") for _ in range(300)]
    flood = aside(producer.publish_batch, events) if lane == "waiting" else [*map(producer.emit, events)]
    gate.wait_for(share := 59 if lane == "waiting" else 48)
    wait_until(lambda: read_usage(bus).deferred[lane] == 300 - share)
    assert producer.publish(Event("call"), timeout=10).status == "allowed"
    assert producer.result(producer.emit(Event("call")), wait=10).status == "allowed"
    assert (len(gate.entered()), noisy(bus)) == (share, ["noisy"])
    gate.open()
    wait_until(lambda: unfinished(bus) == 0)
    assert [result.status for result in recorded(bus)] == ["allowed"] * 302
    assert lane == "emitted" or {result.status for result in flood.result()} == {"allowed"}


def test_a_worker_with_no_slot_to_spare_gives_the_next_to_the_quiet_agent(
    bus, producer, start_worker, tmp_path, one_shard
):
    for number in range(20):
        emit(producer, "noisy", gate=str(tmp_path / f"gate-{number}"))
    quiet = emit(producer, "quiet")
    start_worker(SCRIPTED, "--concurrency", 4)
    wait_until(lambda: read_usage(bus).deferred["emitted"] == 18)
    next(tmp_path.glob("*.entered")).with_suffix("").touch()
    assert producer.result(quiet, wait=10, source="quiet").status == "allowed"


@pytest.mark.parametrize("limit", [{"backlog_entries": 110}, {"backlog_bytes": 125_000}])
def test_the_last_of_the_backlog_is_kept_for_the_others(bus, producer, one_shard, limit):
    bus.set_limits(**limit)
    assert 95 <= taken_until_refused(producer, "noisy", text="x" * 1000) <= 101
    assert noisy(bus) == ["noisy"]
    assert taken_until_refused(producer, "quiet", text="x" * 1000) >= 8
    Parts(bus, hooks).drain()
    assert [each.caps for each in read_usage(bus).sources] == []


@pytest.mark.parametrize("limit", [{"dead_entries": 22}, {"dead_bytes": 100_000}])
def test_a_burst_that_overfills_the_dead_letters_stops_only_its_source(bus, producer, one_shard, limit):
    bus.set_limits(**limit)
    worker = Parts(bus, hooks, retries=0)
    emit(producer, "quiet", "fail")
    for _ in range(36):
        emit(producer, "noisy", "fail", text="x" * 4000)
    worker.drain()
    with pytest.raises(UnavailableError, match="dead letters"):
        emit(producer, "noisy")
    assert noisy(bus) == ["noisy"]
    # The others are let in, though not without bound.
    assert 3 <= taken_until_refused(producer, "quiet", "fail", worker.drain, text="x" * 4000) <= 11

    dead_letters.drop(
        bus, *(each for each in dead_letters.dead_letters(bus) if each.result.source == "noisy"), by="me"
    )
    assert (noisy(bus), bool(emit(producer, "noisy"))) == ([], True)


def test_large_verdicts_stop_only_their_source(bus, producer, one_shard):
    bus.set_limits(recent_bytes=1_000_000)
    worker = Parts(bus, hooks)

    def work():
        worker.run(worker.read())
        worker.write_counts()

    Retention(bus).trim()
    assert 34 <= taken_until_refused(producer, "noisy", "grow", work) <= 38
    for _ in range(50):
        emit(producer, "quiet")
        work()
    assert noisy(bus) == ["noisy"]


def test_each_sources_share_of_the_workers_time_can_be_read(bus, producer):
    slow = HookManager()
    slow.on("*")(lambda event: worker.clock.advance(event.get("seconds")))
    worker = Parts(bus, slow)
    for source, seconds in (("team a/1", 3), (None, 1)):
        producer.emit(Event("call", {"seconds": seconds}, source=source))
    Retention(bus).trim()
    worker.drain()
    worker.write_counts()
    found = [(each.source, each.worker_seconds, each.worker_share) for each in read_usage(bus).sources]
    assert found == [("team a/1", 3, 0.75), ("test-agent", 1, 0.25)]
