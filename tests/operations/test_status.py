import dataclasses
import json
import re

import pytest

from hookbus import Event, ResultReader
from hookbus.access.tokens import create_token
from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.bus.acts import latest_acts
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import WorkerInfo
from hookbus.bus.policies import PolicyInfo
from hookbus.monitoring.prometheus import metrics_text
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import read_status
from tests.support import RedisServer
from tests.support.records import add_result, with_shards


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


def test_an_acknowledged_warning_leaves_the_warnings_and_the_metrics_until_that_is_undone(bus, cli):
    assert cli("acknowledge", "no_persistence", "--why", "Managed, with a replica").returncode == 0
    found = json.loads(cli("status", "--json").stdout)
    assert [each["code"] for each in found["warnings"]] == ["no_workers"]
    assert [(each["code"], each["why"]) for each in found["acknowledged"]] == [
        ("no_persistence", "Managed, with a replica")
    ]
    assert b"no_persistence" not in metrics_text(bus)
    assert cli("acknowledge", "no_workers", "--why", "It is Friday").returncode == 2
    assert cli("acknowledge", "no_persistence", "--undo").returncode == 0
    assert b'code="no_persistence"' in metrics_text(bus)
    assert [act["action"] for act in latest_acts(bus, 9)] == ["acknowledge undo", "acknowledge"]


def test_it_warns_before_results_are_trimmed_that_the_archive_or_a_group_has_not_seen(bus, tmp_path):
    def behind():
        return {code: text for code, text in risks_of(read_status(bus)).items() if code.endswith("_behind")}

    now_ms = int(bus.now() * 1000)
    add_result(bus, "seen", at=f"{now_ms - 9_000_000}-0")
    Archiver(bus, Folder(tmp_path)).catch_up()
    with ResultReader(bus.url, namespace=bus.namespace, group="reports", start="oldest") as reader:
        reader.ack(reader.read(timeout=30))
    for number in range(3):
        add_result(bus, f"unseen-{number}", at=f"{now_ms - 3_600_000}-{number}")
    lags = read_status(bus).lags
    assert (lags.archive.unseen, lags.groups["reports"].unseen, behind()) == (3, 3, {})
    assert b'hookbus_lag_results{follower="reader",group="reports"} 3.0' in metrics_text(bus)

    bus.set_limits(results_age=7000)
    assert "has not seen 3 results" in behind()["reader_behind"]
    bus.set_limits(results_age=700_000, results_bytes=100_000)
    assert not behind()
    bus.redis.hset(bus.shards[0].meter, "results_written", 90_000)
    assert "has not seen 3 results" in behind()["archive_behind"]
    bus.redis.xtrim(bus.shards[0].results, 1, approximate=False)
    assert "missed 2 results" in behind()["archive_behind"]
    Archiver(bus, Folder(tmp_path)).catch_up()
    assert behind().keys() == {"reader_behind"}


def test_a_policy_that_enforces_nothing_and_an_exception_that_ends_soon_are_risks(bus):
    status = read_status(bus)

    def risks(mode, days):
        exception = {"hook": "refunds", "why": "Backfill", "until": status.now + days * 86_400}
        about = {
            "handlers": [{"name": "refunds", "mode": mode}],
            "policy_info": PolicyInfo(exceptions=[exception]),
        }
        worker = WorkerInfo(consumer="c", host="h", pid=1, hooks="hooks.yaml", policy="aaa", **about)
        return risks_of(dataclasses.replace(status, workers=[worker])).keys() - {"no_persistence"}

    assert risks("enforce", 30) == risks("enforce", -1) == set()
    assert risks("shadow", 3) == {"nothing_enforces", "exception_ending"}


def test_a_token_that_expires_soon_is_named_until_it_has_a_successor(bus):
    create_token(bus, "ci", by="tests", seconds=86_400)
    create_token(bus, "laptop", by="tests", seconds=90 * 86_400)
    assert "within a week: ci." in risks_of(read_status(bus))["token_expiring"]
    create_token(bus, "ci", by="tests", additional=True)
    assert "token_expiring" not in risks_of(read_status(bus))


def test_an_agent_that_fills_a_cap_is_named_in_the_warnings_and_the_metrics(bus, producer):
    bus.set_limits(backlog_entries=100)
    for number in range(85):
        producer.emit(Event("tick", source="flooder" if number else "quiet"))
    risks = find_risks(read_status(bus))
    [noisy] = [risk.message for risk in risks if risk.code == "noisy_agent"]
    assert re.match(r"flooder holds 8\d% of backlog_entries", noisy) and "backlog_full" in dict(risks)
    assert b'hookbus_noisy_agent_cap_ratio{source="flooder"} 0.8' in metrics_text(bus)
    assert b"quiet" not in metrics_text(bus)


def test_it_shows_what_each_agent_has_spent_and_has_left(bus, cli, producer, start_worker, tmp_path):
    budget = {"name": "daily", "event": "before_model_call", "use": "budget"}
    budget["with"] = {"limit": 5000, "per": "24h", "by": "source"}
    (tmp_path / "hooks.yaml").write_text(json.dumps({"version": 1, "hooks": [budget]}))
    start_worker(tmp_path / "hooks.yaml")
    producer.publish(
        Event("after_model_call", {"model": "m", "usage": {"input_tokens": 1000, "output_tokens": 200}})
    )
    assert re.search(
        r"daily +test-agent +1,200 tokens +3,800 tokens +5,000 tokens per 24h", cli("status").stdout
    )
    producer.publish(Event("after_model_call", {"model": "m"}))
    assert "last 1 call of test-agent" in risks_of(read_status(bus))["spending_unknown"]
