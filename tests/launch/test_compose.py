"""compose.yaml with no Docker engine: as Compose reads it, and its commands as processes."""

import json
import os
import subprocess

import httpx
import pytest

from hookbus.access.tokens import create_token
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.embedded.server import MAXMEMORY
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import read_status
from tests.support import RedisServer, free_port, wait_until
from tests.support.docs import ROOT
from tests.support.tools import tool
from tests.support.workers import HOOKBUS

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def config(**variables):
    command = [tool("compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=ROOT, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def services():
    done = config(REDIS_PASSWORD="made0up0for0tests")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["services"]


def test_there_is_no_default_password():
    assert "REDIS_PASSWORD" in config().stderr and config().returncode


def test_nothing_is_published_beyond_loopback_and_workers_can_scale(services):
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", [])} == {"127.0.0.1"}
    assert not services["worker"].keys() & {"ports", "container_name"}
    assert [(each["type"], each["target"]) for each in services["redis"]["volumes"]] == [("volume", "/data")]


def test_redis_has_the_maxmemory_of_hookbus_up(services):
    command = services["redis"]["command"]
    assert command[command.index("--maxmemory") + 1] == MAXMEMORY


def test_the_services_commands_make_a_working_bus(services, tmp_path):
    port, started = free_port(), []
    with RedisServer(tmp_path, *services["redis"]["command"][1:]) as redis:
        here = {
            "redis:6379": f"127.0.0.1:{redis.port}",
            "0.0.0.0": "127.0.0.1",
            "8750": str(port),
            "/archive": str(tmp_path / "archive"),
            **{each["target"]: each["source"] for each in services["worker"]["volumes"]},
        }

        def local(text):
            return next(
                (text.replace(inside, outside) for inside, outside in here.items() if inside in text), text
            )

        try:
            for service in (services[name] for name in ("worker", "worker", "gateway", "archive")):
                env = os.environ | {name: local(value) for name, value in service["environment"].items()}
                started.append(subprocess.Popen([*HOOKBUS, *map(local, service["command"])], env=env))
            health = [*map(local, services["gateway"]["healthcheck"]["test"][2:])]
            wait_until(lambda: subprocess.run([HOOKBUS[0], *health], capture_output=True).returncode == 0, 90)
            with Bus(env["HOOKBUS_URL"]) as bus:
                wait_until(lambda: len(live_workers(bus)) == 4, 90)
                assert find_risks(read_status(bus)) == []
                token = create_token(bus, "support-agent", by="tests")
            answer = httpx.post(
                f"http://127.0.0.1:{port}/api/hook/publish",
                json={"event_name": "before_tool_call", "data": {"tool": "pay_refund"}},
                headers={"Authorization": f"Bearer {token}"},
            )
            assert answer.json()["blocked_by"] == "who-may-call-what"
            wait_until(lambda: any("pay_refund" in day.read_text() for day in tmp_path.glob("*/*.jsonl")))
        finally:
            for process in started:
                process.terminate()
            statuses = [process.wait(60) for process in started]
        assert statuses == [0, 0, 0, 0]
