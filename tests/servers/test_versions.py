"""The bus's own tests, run again on each server, protocol and topology."""

import os
import subprocess
import sys

import pytest

from hookbus import Event, Producer
from tests.servers.load import HOOKS, with_options
from tests.support import RedisServer
from tests.support.docs import ROOT
from tests.support.tools import tool
from tests.support.topologies import Cluster, SentinelGroup, TlsServer

pytestmark = pytest.mark.servers

BUS_TESTS = ("tests/bus", "tests/producer", "tests/worker", "--ignore=tests/bus/test_embedded.py")


def patient_sentinels(folder):
    return SentinelGroup(folder, down_after=30_000)  # so that a busy machine causes no failover


def patient_cluster(folder):
    return Cluster(folder, replicas=0, node_timeout=30_000)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("name", "protocol", "topology"),
    [
        ("redis-8", 2, TlsServer),
        ("redis-8", 3, patient_sentinels),
        ("valkey-9", 2, patient_cluster),
        ("valkey-9", 3, RedisServer),
        ("redis-7", 3, RedisServer),
        ("redis-7", 2, RedisServer),
    ],
)
def test_the_bus_tests_pass(name, protocol, topology, tmp_path, monkeypatch):
    monkeypatch.setenv("HOOKBUS_TEST_SERVER", str(tool(name)))
    with topology(tmp_path / "server") as server:
        env = os.environ | {"HOOKBUS_TEST_URL": with_options(server.url, protocol=protocol)}
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 't'}"]
        assert (
            subprocess.run(
                [sys.executable, "-m", "pytest", *BUS_TESTS, *options], cwd=ROOT, env=env
            ).returncode
            == 0
        )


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
