"""The access rules of docs/redis.md, applied as that page says."""

import json
import os
import subprocess

import pytest

from hookbus import AccessError, Event, Producer, ResultReader
from hookbus.bus.bus import Bus
from tests.servers.load import HOOKS, with_options
from tests.support import wait_until
from tests.support.docs import blocks
from tests.support.gateways import start_gateway
from tests.support.streams import unfinished
from tests.support.tools import tool
from tests.support.topologies import Cluster, Node

pytestmark = pytest.mark.servers

PASSWORDS = {"billing-agent": "of-the-agent", "worker": "of-the-worker", "operator": "of-the-operator"}


def apply_rules(node):
    [script] = blocks("docs/redis.md", "sh")
    variables = {f"{user.split('-')[-1].upper()}_PASSWORD": password for user, password in PASSWORDS.items()}
    variables |= {"HOST": "127.0.0.1", "PORT": str(node.port), "REDISCLI_AUTH": node.password}
    variables["PATH"] = f"{tool('redis-7').parent}:{os.environ['PATH']}"
    said = subprocess.run(
        ["sh", "-eu"], input=script, env=variables, capture_output=True, text=True, timeout=60
    )
    assert said.stdout.split() == ["OK"] * 3, said


@pytest.fixture(params=["single", pytest.param("cluster", marks=pytest.mark.long)])
def servers(request, each_server, tmp_path):
    is_single = request.param == "single"
    with (
        Node(tmp_path, password="admin")
        if is_single
        else Cluster(tmp_path, replicas=0, password="admin") as it
    ):
        nodes = [it] if is_single else it.nodes
        for node in nodes:
            apply_rules(node)
        yield nodes


@pytest.fixture
def url_of(servers):
    scheme = "redis" if len(servers) == 1 else "redis+cluster"
    return lambda user: f"{scheme}://{user}:{PASSWORDS[user]}@127.0.0.1:{servers[0].port}"


@pytest.fixture
def bus(url_of):
    with Bus(url_of("operator")) as bus:
        yield bus


def denials(servers):
    entries = (
        dict(zip(e[::2], e[1::2], strict=True)) for node in servers for e in node.call("ACL", "LOG", 128)
    )
    denied = {(entry[b"username"].decode(), entry[b"object"].decode()) for entry in entries}
    return {(user, what) for user, what in denied if what != "client|setinfo"}  # redis-py does without it


def test_each_user_can_do_all_of_its_job(servers, url_of, bus, start_worker, cli, tmp_path):
    def operate(*arguments):
        finished = cli(*arguments)
        assert finished.returncode == 0, finished.stderr
        return finished.stdout

    with Bus(url_of("worker")) as as_worker:
        worker = start_worker(HOOKS, "--retries", 1, "--retry-delay", "10ms", bus=as_worker)
    (trouble := tmp_path / "trouble").touch()
    reader = ResultReader(bus.url, group="billing")
    with reader, Producer(url_of("billing-agent"), source="billing-agent", timeout=30) as agent:
        names = ("pay", "count", "count.async", "tested", "deploy", "before_tool_call")
        verdicts = [agent.publish(Event(name, {"tool": "search"}, session="one")) for name in names]
        verdicts += agent.publish_batch([Event("call"), Event("call")])
        verdicts.append(agent.result(agent.emit(Event("call")), wait=30))
        assert {verdict.status for verdict in verdicts} == {"allowed"}
        assert agent.publish(Event("fragile", {"file": str(trouble)})).status == "failed"
        asked = agent.publish(Event("refund"), review_wait=0.1)
        assert agent.result(asked.id).review == "pending"
        operate("reviews", "list")
        operate("reviews", "approve", asked.review_id)
        assert agent.publish(Event("refund")).status == "allowed"
        reader.ack(reader.read(30))

    trouble.unlink()
    operate("dlq", "retry", "--all")
    wait_until(lambda: unfinished(bus) == 0)
    for command in ("results", "limits remember=3m", "archive archived --once", "freeze x", "unfreeze x"):
        operate(*command.split())
    assert "settings_unknown" in json.dumps(json.loads(operate("status", "--json"))["warnings"])
    with start_gateway(bus, tmp_path) as gateway:
        with Producer(gateway.url, token=operate("token", "create", "remote").strip(), timeout=30) as remote:
            assert remote.publish(Event("call")).status == "allowed"
        assert gateway.client(gateway.token(role="admin")).get("/metrics").status_code == 200
    assert worker.terminate() == 0
    assert denials(servers) == {("billing-agent", "xrange"), ("operator", "config|get")}


def test_each_user_is_kept_from_what_the_page_says(url_of, bus):
    shard, keys, state = bus.shards[0], bus.keys, bus.keys.state("budget")
    forbidden = {
        "billing-agent": [
            (shard, "XRANGE", shard.waiting, "-", "+"),
            (shard, "XREAD", "STREAMS", shard.emitted, 0),
            (shard, "XREAD", "STREAMS", shard.results, 0),
            (shard, "XREAD", "STREAMS", shard.reply("other-agent", "token"), 0),
            (shard, "GET", shard.dedup_record("other-agent", "id")),
            (shard, "XADD", shard.results, "*", "status", "allowed"),
            (shard, "XADD", shard.reply("billing-agent", "token"), "*", "status", "allowed"),
            (
                shard,
                "EVAL",
                "return redis.call('GET', ARGV[1])",
                1,
                shard.prefix,
                shard.dedup_record("other", "id"),
            ),
            (keys, "DEL", keys.frozen),
            (keys, "GET", keys.secret),
            (keys, "HSET", keys.review("1"), "state", "approved"),
            (keys, "HGETALL", keys.review_whole("1")),
            (state, "DEL", state.prefix + "any"),
        ],
        "worker": [(keys, "HGETALL", keys.tokens), (keys, "HSET", keys.tokens, "a", "b")],
        "operator": [(keys, "FLUSHALL"), (keys, "CONFIG", "GET", "requirepass"), (keys, "SCAN", 0)],
    }
    for user, commands in forbidden.items():
        with Bus(url_of(user)) as as_user:
            for command in [*commands, (keys, "GET", "other-program:{default}")]:
                with pytest.raises(AccessError, match="lacks a right"):
                    as_user.call(*command)

    with Producer(with_options(url_of("billing-agent"), protocol=3), source="other", fail_open=True) as agent:
        verdict = agent.publish(Event("call"))
    assert (verdict.status, verdict.blocked, unfinished(bus)) == ("invalid", True, 0)
