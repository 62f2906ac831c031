"""A password that rotates, as a cloud's tokens do, on every kind of connection."""

import asyncio

import pytest

from hookbus import AsyncResultReader, Event, Producer, ResultReader
from hookbus.bus.bus import Bus
from tests.servers.load import HOOKS, with_options
from tests.support import wait_until
from tests.support.gateways import start_gateway
from tests.support.topologies import Cluster, Node, SentinelGroup

pytestmark = pytest.mark.servers

RIGHTS = ("on", "~*", "&*", "+@all")


class Secret:
    """The password of the user `app`, on some servers and in a file."""

    def __init__(self, nodes, path):
        self.nodes, self.path, self.count = nodes, path, 0
        self.rotate()

    def __call__(self):
        return self.path.read_text().strip()

    def rotate(self):
        """As a cloud does: the new one is given out, the old one lapses, and its connections are closed."""
        self.count += 1
        for node in self.nodes:
            node.call("ACL", "SETUSER", "app", *RIGHTS, f">token-{self.count}")
        (new := self.path.with_suffix(".new")).write_text(f"token-{self.count}\n")
        new.replace(self.path)
        for node in self.nodes:
            node.call("ACL", "SETUSER", "app", "resetpass", f">token-{self.count}")
            node.call("CLIENT", "KILL", "USER", "app")


@pytest.fixture(params=[pytest.param("single", marks=pytest.mark.long), "sentinel", "cluster"])
def servers(request, tmp_path):
    kinds = {
        "single": lambda: Node(tmp_path / "redis", password="admin"),
        "sentinel": lambda: SentinelGroup(tmp_path, replicas=0, password="admin", down_after=30_000),
        "cluster": lambda: Cluster(tmp_path, replicas=0, password="admin", node_timeout=30_000),
    }
    with kinds[request.param]() as it:
        url = it.url.replace(":admin@", "").replace("//", "//app@")
        url = with_options(url, shards=2)
        yield url, Secret(getattr(it, "nodes", [it]), tmp_path / "password")


def test_every_connection_takes_the_new_password(servers, start_worker, tmp_path):
    url, secret = servers
    from_file = with_options(url, password_file=secret.path)
    with (
        Bus(from_file) as bus,
        start_gateway(bus, tmp_path) as gateway,
        Producer(url, password=secret, timeout=30) as direct,
        Producer(gateway.url, token=gateway.token(), timeout=30) as remote,
        ResultReader(url, group="plain", password=secret) as reader,
    ):
        worker = start_worker(HOOKS, bus=bus)
        pids = worker.pids()
        for _ in range(2):
            # The counters use redis-py's plain and async clients. A batch uses the async connections.
            verdicts = [direct.publish(Event("count")), *direct.publish_batch([Event("count.async")])]
            verdicts += [remote.publish(Event("pay", session="one"))]
            assert [verdict.status for verdict in verdicts] == ["allowed"] * 3
            assert {reader.read(30).id for _ in verdicts} == {verdict.id for verdict in verdicts}
            secret.rotate()
        assert worker.pids() == pids

    async def read_one():
        async with AsyncResultReader(url, group="async", start="oldest", password=secret) as reader:
            return await reader.read(30)

    assert asyncio.run(read_one()).status == "allowed"


def test_a_worker_outlasts_a_password_that_lapsed_before_its_file_was_renewed(tmp_path, start_worker):
    with Node(tmp_path / "redis", password="admin") as server:
        secret, url = Secret([server], tmp_path / "password"), server.url.replace("//", "//app@")
        with Bus(with_options(url, password_file=secret.path)) as bus:
            worker = start_worker(HOOKS, bus=bus)
            server.call("ACL", "SETUSER", "app", "resetpass", ">other")
            server.call("CLIENT", "KILL", "USER", "app")
            wait_until(lambda: "refused the credentials" in worker.log_path.read_text())
            secret.rotate()
            with Producer(bus.url, timeout=30) as producer:
                assert producer.publish(Event("call")).status == "allowed"


def test_a_function_that_fails_opens_nothing_and_gives_nothing_away(tmp_path):
    def fetch():
        raise RuntimeError("cannot renew hunter2")

    with Node(tmp_path) as server, Producer(server.url, password=fetch, fail_open=True) as producer:
        verdict = producer.publish(Event("call"))
    assert (verdict.status, verdict.blocked) == ("invalid", True)
    assert "RuntimeError" in verdict.reason and "hunter2" not in verdict.reason
