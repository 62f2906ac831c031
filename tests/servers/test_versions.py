"""Each supported server, protocol and topology carries events. `make matrix` tests them in depth."""

import json

import pytest

from hookbus import Event, Producer, ResultReader
from hookbus.bus.bus import Bus
from tests.servers.load import HOOKS
from tests.support import RedisServer, wait_until
from tests.support.matrix import MATRIX, running
from tests.support.tools import tool

pytestmark = pytest.mark.servers


QUICK = ("redis-8-resp2-tls", "valkey-9-resp3")  # the other tests here use Redis 7, Sentinel and a Cluster


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=() if each in QUICK else pytest.mark.long) for each in MATRIX]
)
def test_verdicts_state_reviews_dead_letters_and_records_work(name, tmp_path, start_worker, cli):
    with (
        running(name, tmp_path) as url,
        Bus(url) as bus,
        Producer(url, source="shop", timeout=60) as agent,
    ):

        def operate(*command):
            done = cli(*command, "--url", url, "--namespace", bus.namespace)
            assert done.returncode == 0, done.stderr
            return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]

        worker = start_worker(HOOKS, bus=bus)
        assert agent.publish(Event("pay", {"tool": "wipe"})).blocked_by == "forbidden"
        payments = agent.publish_batch([Event("pay", session="one") for _ in range(6)])
        assert sorted(each.status for each in payments) == ["allowed"] * 5 + ["blocked"]
        assert agent.publish(Event("count")).data == {"count": 1}

        pending = agent.publish(Event("refund", {"amount": 900}))
        operate("reviews", "approve", pending.review_id)
        assert agent.publish(Event("refund", {"amount": 900})).status == "allowed"

        (obstacle := tmp_path / "obstacle").touch()
        agent.emit(fragile := Event("fragile", {"file": str(obstacle)}))
        wait_until(lambda: sum(bus.call(shard, "XLEN", shard.dead) for shard in bus.shards), 60)
        obstacle.unlink()
        operate("dlq", "retry", fragile.id)
        with ResultReader(url, group="audit", start="oldest") as reader:
            assert any(each.id == fragile.id and each.status == "allowed" for each in reader)

        assert operate("status", "--json")[0]["dead_letters"] == 0
        assert operate("archive", tmp_path / "archive", "--once", "--json")[0]["results"] >= 12
        worker.kill()


@pytest.fixture
def redis_6(tmp_path, monkeypatch):
    monkeypatch.setenv("HOOKBUS_TEST_SERVER", str(tool("redis-6")))
    with RedisServer(tmp_path) as server:
        yield server


@pytest.mark.parametrize("command", [("status",), ("worker", HOOKS), ("up", HOOKS, "--port", 0)])
def test_commands_refuse_an_older_server(redis_6, cli, command):
    finished = cli(*command, "--url", redis_6.url)
    assert (finished.returncode, "Traceback" in finished.stderr) == (2, False)
    assert "is version 6." in finished.stderr and "needs Redis 7.0 or later, or Valkey" in finished.stderr


def test_an_older_server_opens_nothing_for_an_agent_that_fails_open(redis_6):
    with Producer(redis_6.url, fail_open=True) as agent:
        for verdict in (agent.publish(Event("call")), *agent.publish_batch([Event("call")])):
            assert (verdict.status, verdict.blocked) == ("invalid", True)
            assert "needs Redis 7.0" in verdict.reason
