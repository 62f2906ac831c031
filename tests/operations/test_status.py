import dataclasses

import pytest

from hookbus import Event
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import WorkerInfo
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import read_status
from tests.support import RedisServer
from tests.support.records import with_shards


def risks_of(status):
    return dict(find_risks(status))


def test_the_backlog_is_told_apart_from_what_is_in_hand_or_waits_for_a_retry(bus, producer):
    for _ in range(6):
        producer.emit(Event("tick"))
    (shard,) = bus.shards
    bus.redis.xgroup_create(shard.emitted, "workers", 0)
    bus.redis.xreadgroup("workers", "one", {shard.emitted: ">"}, count=3)
    first = bus.redis.xrange(shard.emitted, count=1)[0][0]
    bus.redis.xack(shard.emitted, "workers", first)
    bus.redis.zadd(shard.retries("emitted"), {first: 1})
    found = read_status(bus).to_dict()
    assert (found["backlog"], found["in_hand"], found["retries_waiting"]) == (3, 2, 1)


def test_all_shards_count_as_one_and_a_cap_that_is_near_is_a_risk(bus, producer):
    with_shards(bus, 4)
    for _ in range(40):
        producer.emit(Event("tick"))
    assert read_status(bus).to_dict()["backlog"] == 40
    assert "backlog_full" not in risks_of(read_status(bus))
    bus.set_limits(backlog_entries=44)
    assert {"backlog_full", "no_workers"} <= risks_of(read_status(bus)).keys()


def test_workers_that_differ_or_refused_a_policy_are_named(bus):
    def worker(**fields):
        return WorkerInfo(consumer="c", host="h", pid=1, hooks="hooks.yaml", **fields)

    joining, leaving = worker(), worker(policy="old", state="stopping")
    alike = [worker(policy="aaa"), worker(policy="aaa"), joining, leaving]
    assert "policies_differ" not in risks_of(dataclasses.replace(read_status(bus), workers=alike))
    differing = [*alike, worker(policy="bbb", problem="hooks.yaml:3: no such key")]
    risks = risks_of(dataclasses.replace(read_status(bus), workers=differing))
    assert "2 on hooks.yaml aaa, 1 on hooks.yaml bbb" in risks["policies_differ"]
    assert "hooks.yaml:3: no such key" in risks["policy_refused"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--appendonly", "yes"], set()),
        (["--maxmemory-policy", "volatile-lru"], {"eviction", "no_persistence"}),
        (["--appendonly", "yes", "--appendfsync", "no"], {"no_fsync"}),
        (["--rename-command", "CONFIG", ""], {"no_persistence", "settings_unknown"}),
        (["--user", "default", "on", "nopass", "~*", "+@all", "-config", "-info"], {"settings_unknown"}),
    ],
)
def test_server_settings_at_risk_are_found_even_where_config_is_forbidden(tmp_path, options, expected):
    with RedisServer(tmp_path, *options) as server, Bus(server.url) as bus:
        assert risks_of(read_status(bus)).keys() - {"no_workers"} == expected
