"""Entries that no producer would send, given to a worker with little memory to spare."""

import random
import sys

import msgpack
import psutil
import pytest
import redis

from hookbus import Event
from hookbus.bus import dead_letters
from hookbus.bus.limits import MIB
from tests.support import RedisServer, wait_until
from tests.support.streams import SCRIPTED

pytestmark = [pytest.mark.servers, pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")]

SPARE = 128 * MIB
NEARLY_ALL = 8 * MIB - 1024
HEADER = msgpack.packb({"id": "bad", "name": "call"})
MAP = b"\x81\xa1a"  # {"a": …


def list_of(item, count):
    return b"\xdd" + count.to_bytes(4) + item * count


BAD = {  # each is made only when it is needed
    "larger than the worker's memory": (lambda: {"data": bytes(160 * MIB)}, "limit is 8 MiB"),
    "a huge header": (lambda: {"event": bytes(160 * MIB)}, "limit is 8 MiB"),
    "a huge field of its own": (lambda: {"extra": bytes(160 * MIB)}, "limit is 8 MiB"),
    "just too large": (lambda: {"data": bytes(8 * MIB)}, "limit is 8 MiB"),
    "eight million levels": (lambda: {"data": MAP + b"\x91" * NEARLY_ALL + b"\x01"}, "not msgpack"),
    "a thousand levels": (lambda: {"data": MAP + b"\x91" * 1000 + b"\x01"}, "levels deep"),
    "eight million lists": (lambda: {"data": MAP + list_of(b"\x90", NEARLY_ALL)}, "lists and dicts"),
    "eight million dicts": (lambda: {"data": MAP + list_of(b"\x80", NEARLY_ALL)}, "lists and dicts"),
    "lists that only claim to be long": (
        lambda: {"data": MAP + b"\xdd\x00\x70\x00\x00" * 1000 + bytes(NEARLY_ALL - 5000)},
        "not msgpack",
    ),
    "a header of lists": (lambda: {"event": b"\xdc\x01\x00" * 170_000}, "small msgpack map"),
    "noise": (lambda: {"data": random.Random(1).randbytes(NEARLY_ALL)}, "not msgpack"),
}


@pytest.fixture
def redis_url(tmp_path):
    with RedisServer(tmp_path) as server:
        yield server.url


@pytest.fixture
def capped(start_worker, producer):
    """The worker, and its one process, which the system gives no more than SPARE beyond what it has."""
    worker = start_worker(
        SCRIPTED, env={"MALLOC_ARENA_MAX": "1"}
    )  # an arena reserves 64 MiB that it never uses
    producer.publish(Event("warm-up"))
    process = psutil.Process(*worker.pids())
    process.rlimit(psutil.RLIMIT_AS, (process.memory_info().vms + SPARE,) * 2)
    return worker, process


def refusal_of(bus, producer, fields):
    fields, shard = {"v": 1, "event": HEADER} | fields, bus.shards[0]
    with redis.Redis.from_url(bus.url, socket_timeout=60) as patient:  # a huge entry stalls the server
        patient.xadd(shard.emitted, fields)
        neighbour = producer.emit(Event("call"))
        wait_until(lambda: patient.xlen(shard.emitted) == 0, 60)
    assert producer.result(neighbour).status == "allowed"
    [letter] = dead_letters.dead_letters(bus)
    assert (letter.result.status, letter.result.retries) == ("failed", 0)
    return letter.result.reason


QUICK = ("larger than the worker's memory", "eight million levels", "eight million lists")


@pytest.mark.parametrize(
    "kind", [pytest.param(each, marks=() if each in QUICK else pytest.mark.long) for each in BAD]
)
def test_a_bad_entry_is_a_dead_letter_and_costs_no_process(bus, producer, capped, kind):
    (worker, process), (make, cause) = capped, BAD[kind]
    before = sum(process.cpu_times()[:2])
    reason = refusal_of(bus, producer, make())
    slowest = max((each["duration"] for each in bus.redis.slowlog_get()), default=0) / 1e6
    print(f"{kind}: {sum(process.cpu_times()[:2]) - before:.2f} s of CPU; Redis stalled for {slowest:.2f} s")
    assert cause in reason and "MemoryError" not in reason
    assert worker.pids() == [process.pid]


def test_an_accepted_event_is_kept_whole_when_the_limit_drops_below_it(bus, producer, start_worker):
    event_id = producer.emit(Event("call", {"text": "x" * 4 * MIB}))
    bus.set_limits(event_bytes=MIB)
    worker = start_worker(SCRIPTED)
    [letter] = wait_until(lambda: list(dead_letters.dead_letters(bus)))
    assert (letter.result.id, "limit is 1 MiB" in letter.result.reason) == (event_id, True)
    worker.terminate()
    bus.set_limits(event_bytes=8 * MIB)
    start_worker(SCRIPTED)
    dead_letters.retry(bus, letter, by="on-call")
    wait_until(lambda: producer.result(event_id, wait=30).status == "allowed")


def test_the_server_can_be_set_to_turn_a_huge_entry_away(bus, producer):
    bus.redis.config_set("proto-max-bulk-len", "16mb")
    with pytest.raises(redis.RedisError):
        bus.redis.xadd(bus.shards[0].emitted, {"data": bytes(17 * MIB)})
    producer.emit(Event("call", {"bulk": bytes(NEARLY_ALL)}))
    assert bus.redis.xlen(bus.shards[0].emitted) == 1


@pytest.mark.long
def test_an_entry_of_many_large_fields_costs_a_process_once_at_most(bus, producer, capped):
    worker, _ = capped
    assert "limit is 8 MiB" in refusal_of(bus, producer, dict.fromkeys(range(40), bytes(4 * MIB)))
    assert sum(line["message"] == "A worker process died" for line in worker.log()) <= 1
