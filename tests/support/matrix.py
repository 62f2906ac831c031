"""The servers, protocols and topologies that hookbus supports. Run this module for their names."""

from contextlib import contextmanager
from functools import partial

import pytest

from tests.support.servers import RedisServer
from tests.support.tools import tool
from tests.support.topologies import Cluster, SentinelGroup, TlsServer

_PATIENCE_MS = 30_000  # so that a busy machine causes no failover

MATRIX = {
    "redis-8-resp2-tls": ("redis-8", 2, TlsServer),
    "redis-8-resp3-sentinel": ("redis-8", 3, partial(SentinelGroup, down_after=_PATIENCE_MS)),
    "valkey-9-resp2-cluster": ("valkey-9", 2, partial(Cluster, replicas=0, node_timeout=_PATIENCE_MS)),
    "valkey-9-resp3": ("valkey-9", 3, RedisServer),
    "redis-7-resp3": ("redis-7", 3, RedisServer),
    "redis-7-resp2": ("redis-7", 2, RedisServer),
}


@contextmanager
def running(name, folder):
    """Gives its URL. Servers that tests start meanwhile are of the same version."""
    program, protocol, topology = MATRIX[name]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOOKBUS_TEST_SERVER", str(tool(program)))
        with topology(folder / "server") as server:
            yield f"{server.url}{'&' if '?' in server.url else '?'}protocol={protocol}"


if __name__ == "__main__":
    print(*MATRIX)
