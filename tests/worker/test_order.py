"""Events with one source and order key run one at a time, in the order in which the bus took them."""

import random

import msgpack
import pytest

from hookbus import Event, HookManager, Producer
from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.bus.keys import GROUP
from hookbus.bus.usage import read_usage
from hookbus.worker.leases import release
from hookbus.worker.retention import Retention
from tests.compatibility.dumps import restore
from tests.support import RedisServer, wait_until
from tests.support.docs import ROOT
from tests.support.streams import SCRIPTED, recorded, unfinished
from tests.worker.parts import Parts


@pytest.fixture
def ran():
    return []


@pytest.fixture
def hooks(ran):
    hooks = HookManager()

    @hooks.on("*")
    def note(event):
        ran.append(event.id)
        if event.retries < event.get("failures", 0):
            raise RuntimeError("not yet")

    hooks.on("review", mode="review", name="ask")(lambda event: event.stop("look"))
    return hooks


def emit(producer, ids, key="k", name="call", **data):
    for event_id in ids:
        producer.emit(Event(name, dict(data), id=event_id, order_key=key))


def ids(attempts):
    return sorted(attempt.event.id for attempt in attempts)


def leftovers(bus):
    return list(bus.redis.scan_iter(f"hookbus:{{{bus.namespace}:*order*", count=10_000))


def test_only_the_first_of_each_key_and_source_may_run(bus, producer, hooks, ran):
    emit(producer, ["a1", "a2", "a3"], key="a")
    emit(producer, ["b1", "b2"], key="b")
    emit(producer, ["free"], key=None)
    producer.emit(Event("call", id="other", order_key="a", source="another: agent"))
    worker = Parts(bus, hooks)
    first = worker.read()
    assert ids(first) == ["a1", "b1", "free", "other"]
    assert read_usage(bus).held == {"emitted": 3}
    worker.run(first)
    worker.drain()
    assert [each for each in ran if each[0] == "a"] == ["a1", "a2", "a3"]
    assert (len(ran), unfinished(bus), leftovers(bus)) == (7, 0, [])


def test_a_worker_that_reads_the_second_first_does_not_run_it(bus, producer, hooks, ran):
    emit(producer, "12")
    slow, quick = Parts(bus, hooks), Parts(bus, hooks)
    [(lane, entries)] = slow.fetch(1)
    assert quick.read() == []
    slow.run(slow.executor.accept(lane, entries))
    quick.drain()
    assert ran == ["1", "2"]


def test_a_waiting_call_stands_behind_an_emitted_event(bus, producer, hooks, ran, aside):
    emit(producer, "1")
    call = aside(producer.publish, Event("call", id="2", order_key="k"))
    wait_until(lambda: unfinished(bus) == 2)
    Parts(bus, hooks).drain()
    assert (call.result().status, ran) == ("allowed", ["1", "2"])


def test_a_call_that_expires_in_the_middle_lets_nobody_past(bus, producer, hooks, ran):
    emit(producer, "1")
    assert producer.publish(Event("call", id="2", order_key="k"), timeout=0.2).status == "expired"
    emit(producer, "3")
    worker = Parts(bus, hooks)
    first = worker.read()
    worker.claim_deferred()
    assert (ids(first), recorded(bus)) == (["1"], [])
    worker.run(first)
    worker.drain()
    assert [(each.id, each.status) for each in recorded(bus)] == [
        ("1", "allowed"),
        ("2", "expired"),
        ("3", "allowed"),
    ]


def test_a_retry_holds_back_its_own_key_only(bus, producer, hooks, ran):
    emit(producer, "1", failures=1)
    emit(producer, "2")
    emit(producer, "x", key="other")
    worker = Parts(bus, hooks, retry_delay=30)
    worker.drain()
    assert sorted(ran) == ["1", "x"]
    for shard in bus.shards:  # it is due now
        for entry in bus.redis.zrange(retries := shard.retries("emitted"), 0, -1):
            bus.redis.zadd(retries, {entry: 0})
    worker.drain()
    assert ran[2:] == ["1", "2"]


def test_a_dead_letter_and_a_review_hold_back_nothing(bus, producer, hooks, ran):
    emit(producer, "1", failures=1)
    emit(producer, "2", name="review")
    emit(producer, "3")
    worker = Parts(bus, hooks, retries=0)
    worker.drain()
    assert [each.status for each in recorded(bus)] == ["failed", "pending", "allowed"]

    emit(producer, "4")  # a letter that is run again joins the end of its order
    dead_letters.retry(bus, *dead_letters.dead_letters(bus), by="on-call")
    first = worker.read()
    assert ids(first) == ["4"]
    worker.run(first)
    worker.drain()
    assert ran == ["1", "2", "3", "4", "1"]


def test_a_takeover_keeps_the_order(bus, producer, hooks, ran):
    emit(producer, "123")
    lost, other = Parts(bus, hooks), Parts(bus, hooks)
    assert ids(lost.read(2)) == ["1"]
    other.drain()
    assert ran == []
    release(bus, lost.consumer)
    other.drain()
    assert ran == ["1", "2", "3"]


def test_an_event_does_not_end_before_an_earlier_one_that_a_failover_brought_back(bus, producer, hooks, ran):
    emit(producer, "12")
    first, second = Parts(bus, hooks), Parts(bus, hooks)
    earlier, [(lane, entries)] = first.read(1), second.fetch()
    second.run(second.executor.accept_deferred(lane, entries))  # the lost primary had told it to go ahead
    assert recorded(bus) == []
    first.run(earlier)
    first.drain()
    assert [result.id for result in recorded(bus)] == ["1", "2"]


def test_a_bare_clients_events_keep_their_order_between_workers(bus, hooks, ran):
    shard = bus.shards[0]
    for event_id in "123":
        header = msgpack.packb({"id": event_id, "name": "call", "source": "bäre agent", "order_key": "k"})
        bus.call(shard, "XADD", shard.emitted, "*", "v", 1, "event", header)
    slow, quick = Parts(bus, hooks), Parts(bus, hooks)
    [(lane, entries)] = slow.fetch(1)
    assert quick.read() == []
    slow.run(slow.executor.accept(lane, entries))
    quick.drain()
    assert (ran, leftovers(bus)) == (["1", "2", "3"], [])


def test_nothing_waits_for_ever_behind_an_entry_that_was_deleted(bus, producer, hooks, ran):
    emit(producer, "12")
    [attempt] = Parts(bus, hooks).read()
    bus.call(attempt.lane.shard, "XACK", attempt.lane.key, GROUP, attempt.entry.id)
    bus.call(attempt.lane.shard, "XDEL", attempt.lane.key, attempt.entry.id)
    Retention(bus).trim()
    Parts(bus, hooks).drain()
    assert ran == ["2"]


def test_order_holds_across_processes_and_shards(redis_url, namespace, start_worker, tmp_path):
    url, choose = f"{redis_url}{'&' if '?' in redis_url else '?'}shards=4", random.Random(1).choice
    with Bus(url, namespace) as bus, Producer(url, namespace=namespace, timeout=60) as producer:
        start_worker(SCRIPTED, "--processes", 2, "--retry-delay", "5ms", bus=bus)
        events = [
            Event(
                "call", {"log": str(tmp_path / key), "failures": int(n % 25 == 0)}, id=str(n), order_key=key
            )
            for n, key in enumerate(choose("abcdefgh") for _ in range(300))
        ]
        for event in events[:150]:
            producer.emit(event)
        assert {result.status for result in producer.publish_batch(events[150:])} == {"allowed"}
        assert {producer.result(event.id, wait=30).status for event in events[:20]} == {"allowed"}
        wait_until(lambda: unfinished(bus) == 0)
    for key in "abcdefgh":
        sent = [each.id for each in events if each.order_key == key for _ in range(1 + each.data["failures"])]
        assert (tmp_path / key).read_text().split() == sent


def test_the_stored_sample_of_ordered_events_and_shares_opens(tmp_path, hooks, ran):
    sample = ROOT / "tests/compatibility/samples/0.2/order-and-shares.jsonl"
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        restore(bus, sample.read_text(), age=10)
        [source] = read_usage(bus).sources
        assert (source.source, source.caps["emitted_entries"]) == ("billing agent", 2 / 50)
        worker = Parts(bus, hooks)
        first = worker.read()
        assert ids(first) == ["1"]
        worker.run(first)
        worker.drain()
        dead_letters.drop(bus, *dead_letters.dead_letters(bus), by="on-call")
        assert (ran, list(read_usage(bus).sources[0].caps)) == (["1", "2", "3"], ["recent_bytes"])
