"""Opens a link to the server that now holds a scope's keys: the only one, Sentinel's primary, or a node."""

from __future__ import annotations

import os
from binascii import crc_hqx
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from time import monotonic, sleep

from hookbus.bus.address import Address, Node
from hookbus.bus.errors import RefusalError
from hookbus.bus.keys import Scope
from hookbus.bus.link import Link, as_dict
from hookbus.bus.scripts import Command
from hookbus.bus.sentinel_watch import SentinelWatch, Watched
from hookbus.errors import AccessError, ConfigError, HookbusError, UnavailableError

_ASKING_SECONDS = 1.0  # for each Sentinel or node, so that a silent one leaves time for the next
_NEWS_SECONDS = 2.0  # for the news of a failover to reach every Sentinel or node
_PAUSE_SECONDS, _LAST_TRY_SECONDS = 0.02, 0.1
_TOO_OLD = "Redis at {} is {}. hookbus needs Redis 7.0 or later, or Valkey."


def greeting(address: Address) -> list[Command]:
    """The first commands on a connection."""
    hello = ("HELLO", address.protocol, *_credentials(address.username, address.password))
    return [hello, ("SELECT", address.db)] if address.db else [hello]


def _credentials(username: str | None, password: str | None) -> Command:
    return ("AUTH", username or "default", password or "") if username or password else ()


class Dialer:
    """Asks anew for every link, so reconnecting is all that a failover or a moved slot calls for."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._informants = list(address.nodes)
        self._watch = SentinelWatch(self._sentinels_answers)

    def open(self, scope: Scope, deadline: float) -> Link:
        """Just after a failover, the one who is asked may still name the old primary. So ask again."""
        has_informants = self.address.kind in ("sentinel", "cluster")
        last_try = min(deadline - _LAST_TRY_SECONDS, monotonic() + _NEWS_SECONDS)
        while (link := self._open_if_primary(scope, deadline)) is None:
            if not has_informants or monotonic() > last_try:
                raise UnavailableError(f"Redis at {self.address} is a replica. A failover may be under way.")
            sleep(_PAUSE_SECONDS)
        self.watch(link)
        return link

    def watch(self, connection: Watched) -> None:
        """Have a connection cut if Sentinel replaces its server. A Cluster's nodes say so themselves."""
        if self.address.kind == "sentinel":
            if self._watch.pid != os.getpid():  # a forked child must not cut its parent's connections
                self._watch = SentinelWatch(self._sentinels_answers)
            self._watch.add(connection)

    def _open_if_primary(self, scope: Scope, deadline: float) -> Link | None:
        with ExitStack() as unless_primary:
            link = Link(self.address, self._node_for(scope, deadline), deadline)
            unless_primary.callback(link.close)
            if self._greet(link, deadline) != b"master":
                return None
            unless_primary.pop_all()
        return link

    def _greet(self, link: Link, deadline: float) -> bytes:
        """Sign in, check that this is a server we can work with, and return its role."""
        address, commands = self.address, greeting(self.address)
        link.send(deadline, *commands)
        try:
            about = as_dict(link.receive(deadline))
        except RefusalError as error:
            if "unknown command" in str(error):
                raise ConfigError(_TOO_OLD.format(address, "older than 6.0")) from None
            raise
        version = about[b"version"].decode()
        if int(version.partition(".")[0]) < 7:
            raise ConfigError(_TOO_OLD.format(address, f"version {version}"))
        mode = about[b"mode"].decode()
        if mode != ("cluster" if address.kind == "cluster" else "standalone"):
            scheme = "redis" if mode == "standalone" else f"redis+{mode}"
            raise ConfigError(f"Redis at {address} runs in {mode} mode. Start the URL with {scheme}://.")
        for _ in commands[1:]:
            link.receive(deadline)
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
                return self._ask_around(lambda link, soon: self._ask_cluster(link, scope, soon), deadline)

    def _ask_around(self, ask: Callable[[Link, float], Node], deadline: float) -> Node:
        for informant in list(self._informants):
            soon = min(deadline, monotonic() + _ASKING_SECONDS)
            try:
                with closing(Link(self.address, informant, soon)) as link:
                    return ask(link, soon)
            except UnavailableError as error:
                failure = error
                self._ask_last(informant)
                if monotonic() >= deadline:  # the others have had no chance, so they keep their places
                    break
        raise failure

    def _ask_last(self, informant: Node) -> None:
        self._informants = sorted(self._informants, key=informant.__eq__)

    def _sentinels_answers(self) -> Generator[Node | None, None, None]:
        """From the Sentinel that new links would ask, so that the two do not disagree."""
        while True:
            informant = self._informants[0]
            try:
                with closing(Link(self.address, informant, monotonic() + _ASKING_SECONDS)) as link:
                    while informant == self._informants[0]:
                        yield self._ask_sentinel(link, monotonic() + _ASKING_SECONDS)
            except HookbusError:
                self._ask_last(informant)
                yield None

    def _ask_sentinel(self, link: Link, deadline: float) -> Node:
        address = self.address
        try:
            if credentials := _credentials(address.sentinel_username, address.sentinel_password):
                link.call(deadline, *credentials)
            primary = link.call(deadline, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", address.path)
        except AccessError:
            remedy = "Check the URL's sentinel_password and sentinel_username."
            raise AccessError(f"Sentinel at {address} refused the credentials. {remedy}") from None
        except RefusalError as error:
            if "unknown command" in str(error):
                raise ConfigError(f"{address} names a server that is no Sentinel. Check its ports.") from None
            raise
        if not primary:
            raise UnavailableError(f"Sentinel at {address} knows no service of that name. Check the URL.")
        return primary[0].decode(), int(primary[1])

    def _ask_cluster(self, link: Link, scope: Scope, deadline: float) -> Node:
        self._greet(link, deadline)
        assert link.node is not None
        slot, owner, known = crc_hqx(scope.tag.encode(), 0) % 16384, None, list(self._informants)
        for first, last, *servers in link.call(deadline, "CLUSTER", "SLOTS"):
            nodes = [((host or b"").decode() or link.node[0], port) for host, port, *_ in servers]
            known += nodes
            if first <= slot <= last:
                owner = nodes[0]
        newest = list(dict.fromkeys(known))[-32:]
        self._informants = list(dict.fromkeys([link.node, *newest, *self.address.nodes]))
        if owner is None:
            raise UnavailableError(f"No node of the Cluster at {self.address} serves slot {slot}.")
        return owner
