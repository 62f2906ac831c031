"""Finds the server that now holds a scope's keys: the only one, Sentinel's primary, or a Cluster's node."""

from __future__ import annotations

import os
import threading
from binascii import crc_hqx
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing
from time import monotonic, sleep
from typing import Protocol
from weakref import WeakSet

from hookbus.bus.address import Address, Node
from hookbus.bus.connection import Connection, as_dict
from hookbus.bus.errors import UnknownCommandError
from hookbus.bus.keys import Scope
from hookbus.bus.scripts import Command
from hookbus.errors import AccessError, ConfigError, HookbusError, SetupError, UnavailableError
from hookbus.network.sockets import serves_redis, serves_tls

_ASKING_SECONDS = 1.0  # for each Sentinel or node, so that a silent one leaves time for the next
_NEWS_SECONDS = 2.0  # for the news of a failover to reach every Sentinel or node
_PAUSE_SECONDS, _LAST_TRY_SECONDS = 0.02, 0.1
_POLL_SECONDS = 0.25
_CHECK_SECONDS = 0.5
_TOO_OLD = "Redis at {} is {}. hookbus needs Redis 7.0 or later, or Valkey."


def greeting(address: Address) -> list[Command]:
    """The first commands on a connection. This may block, as a password that rotates is fetched anew."""
    hello = ("HELLO", address.protocol, *_credentials(address.username, address.current_password()))
    return [hello, ("SELECT", address.db)] if address.db else [hello]


def _credentials(username: str | None, password: str | None) -> Command:
    return ("AUTH", username or "default", password or "") if username or password else ()


class Topology:
    """Asks anew for every connection, so reconnecting is all that a failover or a moved slot calls for."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._seeds = list(address.nodes)  # the Sentinels or nodes to ask, in that order
        self._was_reached = False
        self._watch = SentinelWatch(self._sentinels_answers)

    def open(self, scope: Scope, deadline: float) -> Connection:
        """A connection to the scope's primary, signed in."""
        if self._was_reached or not self.address.nodes:
            connection = self._open_primary(scope, deadline)
        else:
            try:
                connection = self._open_primary(scope, deadline - (deadline - monotonic()) / 10)
            except UnavailableError as error:
                if not isinstance(error, SetupError):
                    self._check_scheme(min(deadline, monotonic() + _CHECK_SECONDS))
                raise
        self._was_reached = True
        self.watch(connection)
        return connection

    def watch(self, connection: Watched) -> None:
        """Have a connection cut if Sentinel replaces its server. A Cluster's nodes say so themselves."""
        if self.address.kind == "sentinel":
            if self._watch.pid != os.getpid():  # a forked child must not cut its parent's connections
                self._watch = SentinelWatch(self._sentinels_answers)
            self._watch.add(connection)

    def _check_scheme(self, deadline: float) -> None:
        """A server hangs up or stays silent if only one side speaks TLS. That must not pass for an outage."""
        address, node = self.address, self.address.nodes[0]
        if not address.tls and serves_tls(node, deadline):
            raise SetupError(f"Redis at {address} speaks TLS, so the URL needs rediss in place of redis.")
        if address.tls and serves_redis(node, deadline):
            raise SetupError(
                f"Redis at {address} does not speak TLS. Switch that on, or write redis for rediss."
            )

    def _open_primary(self, scope: Scope, deadline: float) -> Connection:
        """Just after a failover, the one who is asked may still name the old primary. So ask again."""
        has_seeds = self.address.kind in ("sentinel", "cluster")
        last_try = min(deadline - _LAST_TRY_SECONDS, monotonic() + _NEWS_SECONDS)
        while (connection := self._open_if_primary(scope, deadline)) is None:
            if not has_seeds or monotonic() > last_try:
                raise UnavailableError(f"Redis at {self.address} is a replica. A failover may be under way.")
            sleep(_PAUSE_SECONDS)
        return connection

    def _open_if_primary(self, scope: Scope, deadline: float) -> Connection | None:
        with ExitStack() as unless_primary:
            connection = Connection(self.address, self._node_for(scope, deadline), deadline)
            unless_primary.callback(connection.close)
            if self._greet(connection, deadline) != b"master":
                return None
            unless_primary.pop_all()
        return connection

    def _greet(self, connection: Connection, deadline: float) -> bytes:
        """Sign in, check that this is a server we can work with, and return its role."""
        address, commands = self.address, greeting(self.address)
        connection.send(deadline, *commands)
        try:
            about = as_dict(connection.receive(deadline))
        except UnknownCommandError:
            raise ConfigError(_TOO_OLD.format(address, "older than 6.0")) from None
        version = about[b"version"].decode()
        if int(version.partition(".")[0]) < 7:
            raise ConfigError(_TOO_OLD.format(address, f"version {version}"))
        mode = about[b"mode"].decode()
        if mode != ("cluster" if address.kind == "cluster" else "standalone"):
            scheme = "redis" if mode == "standalone" else f"redis+{mode}"
            raise ConfigError(f"Redis at {address} runs in {mode} mode. Start the URL with {scheme}://.")
        for _ in commands[1:]:
            connection.receive(deadline)
        return bytes(about[b"role"])

    def _node_for(self, scope: Scope, deadline: float) -> Node | None:
        match self.address.kind:
            case "unix":
                return None
            case "single":
                return self.address.nodes[0]
            case "sentinel":
                return self._ask_around(self._ask_sentinel, deadline)
            case "cluster":
                return self._ask_around(
                    lambda connection, soon: self._ask_cluster(connection, scope, soon), deadline
                )

    def _ask_around(self, ask: Callable[[Connection, float], Node], deadline: float) -> Node:
        for seed in list(self._seeds):
            soon = min(deadline, monotonic() + _ASKING_SECONDS)
            try:
                with closing(Connection(self.address, seed, soon)) as connection:
                    return ask(connection, soon)
            except UnavailableError as error:
                failure = error
                self._ask_last(seed)
                if monotonic() >= deadline:  # the others have had no chance, so they keep their places
                    break
        raise failure

    def _ask_last(self, seed: Node) -> None:
        self._seeds = sorted(self._seeds, key=seed.__eq__)

    def _sentinels_answers(self) -> Generator[Node | None, None, None]:
        """From the Sentinel that new connections would ask, so that the two do not disagree."""
        while True:
            seed = self._seeds[0]
            try:
                with closing(Connection(self.address, seed, monotonic() + _ASKING_SECONDS)) as connection:
                    while seed == self._seeds[0]:
                        yield self._ask_sentinel(connection, monotonic() + _ASKING_SECONDS)
            except HookbusError:
                self._ask_last(seed)
                yield None

    def _ask_sentinel(self, connection: Connection, deadline: float) -> Node:
        address = self.address
        credentials = _credentials(address.sentinel_username, address.current_sentinel_password())
        try:
            if credentials:
                connection.call(deadline, *credentials)
            primary = connection.call(deadline, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", address.path)
        except AccessError:
            remedy = "Check the URL's sentinel_password and sentinel_username."
            raise AccessError(f"Sentinel at {address} refused the credentials. {remedy}") from None
        except UnknownCommandError:
            raise ConfigError(f"{address} names a server that is no Sentinel. Check its ports.") from None
        if not primary:
            raise SetupError(f"Sentinel at {address} knows no service of that name. Check the URL.")
        return primary[0].decode(), int(primary[1])

    def _ask_cluster(self, connection: Connection, scope: Scope, deadline: float) -> Node:
        self._greet(connection, deadline)
        assert connection.node is not None
        slot, owner, known = crc_hqx(scope.tag.encode(), 0) % 16384, None, list(self._seeds)
        for first, last, *servers in connection.call(deadline, "CLUSTER", "SLOTS"):
            nodes = [((host or b"").decode() or connection.node[0], port) for host, port, *_ in servers]
            known += nodes
            if first <= slot <= last:
                owner = nodes[0]
        newest = list(dict.fromkeys(known))[-32:]
        self._seeds = list(dict.fromkeys([connection.node, *newest, *self.address.nodes]))
        if owner is None:
            raise UnavailableError(f"No node of the Cluster at {self.address} serves slot {slot}.")
        return owner


class Watched(Protocol):
    node: Node | None

    @property
    def is_open(self) -> bool: ...

    def cut(self) -> None:
        """Make it fail as if the server had hung up. Called from the watch's thread."""


class SentinelWatch:
    """Cuts one process's connections to a server as soon as Sentinel names another primary.

    After a failover that was asked for, the old primary goes on taking writes until Sentinel demotes it,
    ten seconds or more later. All that it took meanwhile is then thrown away.
    The watch's thread lives only while a watched connection is open.
    """

    def __init__(self, answers: Callable[[], Generator[Node | None, None, None]]) -> None:
        """`answers` asks Sentinel again for each item, and gives None when none can be asked."""
        self.pid = os.getpid()
        self._answers = answers
        self._watched: WeakSet[Watched] = WeakSet()
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, connection: Watched) -> None:
        with self._lock:
            self._watched.add(connection)
            if not self._is_running:
                threading.Thread(target=self._run, name="hookbus-sentinel", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        with closing(self._answers()) as answers:
            while self._look(answers):
                sleep(_POLL_SECONDS)

    def _look(self, answers: Iterator[Node | None]) -> bool:
        with self._lock:
            # Taken before asking, so that an old answer never judges a newer connection.
            connections = [each for each in self._watched if each.is_open]
            if not connections:
                self._is_running = False
                return False
        if primary := next(answers):
            for connection in connections:
                if connection.node != primary:
                    connection.cut()
        return True
