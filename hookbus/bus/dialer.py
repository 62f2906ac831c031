"""Opens a link to the server that now holds a scope's keys: the only one, Sentinel's primary, or a node."""

from __future__ import annotations

from binascii import crc_hqx
from collections.abc import Callable
from contextlib import closing
from time import monotonic

from hookbus.bus.address import Address, Node
from hookbus.bus.errors import RefusalError
from hookbus.bus.keys import Scope
from hookbus.bus.link import Link, as_dict
from hookbus.bus.scripts import Command
from hookbus.chain.errors import ConfigError, UnavailableError

_ASKING_SECONDS = 1.0  # for each Sentinel or node, so that a silent one leaves time for the next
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

    def open(self, scope: Scope, deadline: float) -> Link:
        link = Link(self.address, self._node_for(scope, deadline), deadline)
        try:
            if self._greet(link, deadline) != b"master":
                raise UnavailableError(f"Redis at {self.address} is a replica. A failover may be under way.")
        except BaseException:
            link.close()
            raise
        return link

    def _greet(self, link: Link, deadline: float) -> bytes:
        """Sign in, check that this is a server we can work with, and return its role."""
        address, commands = self.address, greeting(self.address)
        link.send(deadline, *commands)
        try:
            about = as_dict(link.receive(deadline))
        except RefusalError as error:
            if "unknown command" in str(error):  # its text would repeat the password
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
                return self._ask_around(self._ask_sentinel, scope, deadline)
            case "cluster":
                return self._ask_around(self._ask_cluster, scope, deadline)

    def _ask_around(self, ask: Callable[[Link, Scope, float], Node], scope: Scope, deadline: float) -> Node:
        for informant in list(self._informants):
            soon = min(deadline, monotonic() + _ASKING_SECONDS)
            try:
                with closing(Link(self.address, informant, soon)) as link:
                    return ask(link, scope, soon)
            except UnavailableError as error:
                failure = error
                self._informants = sorted(self._informants, key=informant.__eq__)  # ask it last next time
        raise failure

    def _ask_sentinel(self, link: Link, scope: Scope, deadline: float) -> Node:
        address = self.address
        if credentials := _credentials(address.sentinel_username, address.sentinel_password):
            link.call(deadline, *credentials)
        primary = link.call(deadline, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", address.path)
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
