"""Trimming, also when Redis is nearly full or its clock was set back."""

import pytest

from hookbus import Event, HookManager, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.keys import LANES
from hookbus.worker.retention import Retention
from tests.support import RedisServer, wait_until
from tests.support.streams import SCRIPTED, recorded, result_count
from tests.worker.parts import Parts

HOUR_MS = 3_600_000
TEXT = {"text": "word " * 2000}


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture
def bus(own_server):
    with Bus(own_server.url) as bus:
        yield bus
        bus.redis.config_set("maxmemory", 0)
        bus.redis.flushall()


def write_results(bus, count):
    worker = Parts(bus, HookManager())
    with Producer(bus.url) as producer:
        for _ in range(count):
            producer.emit(Event("call", TEXT))
    worker.drain()
    worker.write_counts()


def set_the_clock_back(bus):
    """All that was stamped with the server's time is now an hour ahead of it."""
    [shard], client, ahead = bus.shards, bus.redis, int(bus.now() * 1000) + HOUR_MS
    client.set(shard.tidied, 1, px=HOUR_MS)
    client.hset(shard.meter, mapping={"trimmed_at": ahead, "recent_since": ahead})
    for stream in (shard.results, *(shard.prefix + lane for lane in LANES)):
        client.xdel(stream, client.xadd(stream, {"v": 1}, id=f"{ahead}-0"))


def used_memory(bus):
    return bus.redis.info("memory")["used_memory"]


@pytest.mark.parametrize("limit", [{"results_bytes": 100_000}, {"results_age": 1}])
def test_trimming_goes_on_after_the_clock_was_set_back(bus, limit):
    bus.set_limits(**limit)
    set_the_clock_back(bus)
    write_results(bus, 30)
    wait_until(lambda: Retention(bus).trim() or result_count(bus) < 10, 5)
    assert int(bus.redis.hget(bus.shards[0].meter, "recent_since")) <= bus.now() * 1000


def test_young_results_stay_after_the_clock_was_set_back(bus):
    bus.set_limits(results_age=600)
    set_the_clock_back(bus)
    write_results(bus, 5)
    for _ in range(2):
        Retention(bus).trim()
        bus.redis.delete(bus.shards[0].tidied)
    assert result_count(bus) == 5


def test_a_retry_is_not_put_off_by_a_clock_that_was_set_back(bus, producer):
    hooks = HookManager()
    hooks.on("*")(lambda event: 1 / event.retries)
    producer.emit(Event("call"))
    (worker := Parts(bus, hooks, retry_delay=30)).drain()
    [entry] = bus.redis.zrange(retries := bus.shards[0].retries("emitted"), 0, -1)
    bus.redis.zincrby(retries, HOUR_MS, entry)
    worker.drain()
    worker.drain()
    assert [result.status for result in recorded(bus)] == ["allowed"]


def test_the_oldest_results_give_way_when_redis_is_full(bus, producer, logged):
    write_results(bus, 400)
    ids = [result.id for result in recorded(bus)]
    bus.redis.config_set("maxmemory", used_memory(bus) - 500_000)
    assert producer.publish(Event("call"), timeout=5).status == "unavailable"
    Retention(bus).give_way()
    left = [result.id for result in recorded(bus)]
    assert 100 < len(left) < 350
    assert left == ids[-len(left) :]
    assert producer.emit(Event("call"))
    assert "give way" in logged[-1]["event"]


def test_results_stay_if_their_going_would_not_help(bus):
    write_results(bus, 20)
    bus.redis.config_set("maxmemory", used_memory(bus) - 500_000)
    Retention(bus).give_way()
    assert result_count(bus) == 20


@pytest.mark.slow
def test_a_steady_load_is_never_refused_for_the_sake_of_old_results(bus, producer, start_worker):
    bus.redis.config_set("maxmemory", used_memory(bus) + (16 << 20))
    start_worker(SCRIPTED)
    assert {producer.publish(Event("call", TEXT)).status for _ in range(2000)} == {"allowed"}
    assert result_count(bus) < 1700
