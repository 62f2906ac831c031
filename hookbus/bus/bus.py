"""A bus: one namespace on one Redis, Sentinel group or Cluster."""

from __future__ import annotations

import dataclasses
import os
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from time import monotonic
from typing import TYPE_CHECKING, Any, Self

from hookbus.bus.address import Password, default_url, parse_address
from hookbus.bus.clients import make_client
from hookbus.bus.connection import REPLICAS_MS, Connection, as_dict
from hookbus.bus.errors import RefusalError, too_few_copies
from hookbus.bus.keys import Keys, Scope, Shard, default_namespace, shard_of
from hookbus.bus.limits import Limits
from hookbus.bus.scripts import Argument, Command, InlineScript, Script
from hookbus.bus.topology import Topology
from hookbus.bus.versions import refuse_newer
from hookbus.errors import ConfigError, UnavailableError

if TYPE_CHECKING:
    from redis import Redis
    from redis.asyncio import Redis as AsyncRedis

FORMAT_VERSION = 1
CALL_SECONDS = 5.0
_CLUSTER_SHARDS = 16
_IDLE_CONNECTIONS = 64
_WRITE = InlineScript("#!lua flags=allow-oom\nreturn redis.call(unpack(ARGV))")


class Bus:
    """Connects on first use, and makes the bus if it does not exist yet. Safe across threads."""

    def __init__(
        self, url: str | None = None, namespace: str | None = None, password: Password | None = None
    ) -> None:
        self.url = default_url(url)
        self.address = parse_address(self.url, password)
        self.namespace = default_namespace(namespace)
        self.keys = Keys(self.namespace)
        self.topology = Topology(self.address)
        self.known_shards: list[Shard] = []  # empty until the record has been read
        self.known_limits = Limits()
        self._idle: defaultdict[tuple[int, str], list[Connection]] = defaultdict(list)

    @property
    def shards(self) -> list[Shard]:
        if not self.known_shards:
            self.load()
        return self.known_shards

    @property
    def limits(self) -> Limits:
        """The limits as last read. `load` reads them again."""
        if not self.known_shards:
            self.load()
        return self.known_limits

    @cached_property
    def mask_key(self) -> bytes:
        if (key := self.call(self.keys, "GET", self.keys.secret)) is None:
            ours = os.urandom(32)
            key = self._write(self.keys, "SET", self.keys.secret, ours, "NX", "GET") or ours
        return bytes(key)

    @cached_property
    def redis(self) -> Redis:
        """A redis-py client. It answers in bytes, and `errors.from_client` makes its errors ours."""
        client: Redis = make_client(self.address)
        return client

    def aredis(self) -> AsyncRedis:
        """A new asyncio client, for one event loop."""
        client: AsyncRedis = make_client(self.address, asynchronous=True)
        return client

    def shard_for(self, source: str | None, event_id: str) -> Shard:
        shards = self.shards
        return shards[shard_of(source, event_id, len(shards))]

    def now(self) -> float:
        """The server's clock, in seconds."""
        seconds, microseconds = self.call(self.keys, "TIME")
        return int(seconds) + int(microseconds) / 1e6

    def call(self, scope: Scope, *command: Argument, deadline: float | None = None) -> Any:
        """One command on a scope's keys. The reply is as the server sent it."""
        return self.exchange(scope, lambda connection: command, deadline)

    def run(
        self,
        script: Script,
        scope: Scope,
        *arguments: Argument,
        deadline: float | None = None,
        decides: bool = False,
        keys: Sequence[str] | None = None,
        read_only: bool = False,
    ) -> Any:
        """`decides` says that a verdict rests on what the script writes, so that must be as durable."""
        return self.exchange(
            scope,
            lambda connection: connection.scripts.call(script, scope, arguments, keys, read_only),
            deadline,
            decides,
        )

    def exchange(
        self,
        scope: Scope,
        command_for: Callable[[Connection], Command],
        deadline: float | None,
        decides: bool = False,
    ) -> Any:
        """What `call` and `run` are made of: one command, which may depend on its connection."""
        deadline = deadline or monotonic() + CALL_SECONDS
        idle = self._idle[os.getpid(), scope.tag if self.address.kind == "cluster" else ""]
        while True:
            connection = _usable(idle) or self.topology.open(scope, deadline)
            try:
                reply = connection.call(deadline, *command_for(connection))
                if decides and self.address.replicas and self.address.kind == "cluster":
                    self._await_replicas(connection, deadline)  # elsewhere, the verdict's own wait covers it
            except RefusalError as error:
                if not error.is_safe_to_repeat or monotonic() + 0.1 > deadline:
                    raise
                time.sleep(0.05 if error.code in ("ASK", "TRYAGAIN") else 0)
            except UnavailableError:
                # The idle connections are likely silent too, and each would take seconds to show it.
                while other := _usable(idle):
                    other.close()
                raise
            else:
                idle.append(connection) if len(idle) < _IDLE_CONNECTIONS else connection.close()
                return reply

    def load(self, deadline: float | None = None) -> None:
        """Read the bus's record, after making it if there is none."""
        key = self.keys.record
        record = as_dict(self.call(self.keys, "HGETALL", key, deadline=deadline))
        if b"shards" not in record or b"v" not in record:
            usual = _CLUSTER_SHARDS if self.address.kind == "cluster" else 1
            count = len(self.known_shards) or self.address.shards or usual
            for name, value in (("v", FORMAT_VERSION), ("shards", count)):
                self._write(self.keys, "HSETNX", key, name, value, deadline=deadline)
            record = as_dict(self.call(self.keys, "HGETALL", key, deadline=deadline))
        self.adopt(record)

    def adopt(self, record: Mapping[bytes, bytes]) -> None:
        """Take the shard count and the limits from the record."""
        refuse_newer(f"The bus at {self.address}", record[b"v"], FORMAT_VERSION)
        count = int(record[b"shards"])
        if self.address.shards not in (None, count):
            raise ConfigError(
                f"The bus has {count} shard(s), and that is fixed. Take shards={self.address.shards} "
                "out of the URL, or use a new namespace."
            )
        self.known_limits = Limits.from_record(record)
        if count != len(self.known_shards):
            self.known_shards = [Shard(self.namespace, number) for number in range(count)]

    def set_limits(self, **changes: int) -> Limits:
        dataclasses.replace(self.limits, **changes)  # refuses a bad value before anything is written
        for name, value in changes.items():
            self._write(self.keys, "HSET", self.keys.record, name, value)
        self.load()
        for shard in self.shards:
            self.share_limits(shard)
        return self.limits

    def share_limits(self, shard: Shard, deadline: float | None = None) -> None:
        """Copy the limits to a shard, as on a Cluster its scripts cannot read the record."""
        share = self.known_limits.for_meter(len(self.known_shards))
        self._write(shard, "HSET", shard.meter, *share, deadline=deadline)

    def close(self) -> None:
        idle, self._idle = self._idle, defaultdict(list)
        for connections in idle.values():
            for connection in connections:
                connection.close()
        if client := self.__dict__.pop("redis", None):
            client.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Bus({str(self.address)!r}, {self.namespace!r})"

    def _write(self, scope: Scope, *command: Argument, deadline: float | None = None) -> Any:
        """A small write that must work on a full Redis too, as an operator needs it to make room."""
        return self.run(_WRITE, scope, *command, deadline=deadline)

    def _await_replicas(self, connection: Connection, deadline: float) -> None:
        copies = connection.call(deadline, "WAIT", self.address.replicas, REPLICAS_MS)
        if copies < self.address.replicas:
            connection.close()
            raise too_few_copies(copies, self.address)


def _usable(idle: list[Connection]) -> Connection | None:
    with suppress(IndexError):
        while not (connection := idle.pop()).is_usable():
            pass
        return connection
    return None
