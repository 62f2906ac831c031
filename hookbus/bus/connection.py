"""One blocking connection to Redis, with exact deadlines and no retries of its own.

redis-py times each step anew, so it cannot promise to return by a given time, and it takes longer to
import than all the rest of a producer.
"""

from __future__ import annotations

import math
import socket
from collections.abc import Sequence
from contextlib import suppress
from time import monotonic
from typing import Any

import hiredis

from hookbus.bus.address import Address, Node
from hookbus.bus.errors import OversizedReplyError, outage, refusal
from hookbus.bus.keys import Scope
from hookbus.bus.scripts import Argument, Command, Script
from hookbus.network.sockets import Socket, connect, connect_tcp, start_tls, would_block

READ_TIMEOUT = 2.0  # seconds without a byte, after which a connection counts as silent
REPLICAS_MS = 1000  # how long a write waits for the replicas that the URL asks for
_CHUNK = 65_536


def pack_commands(*commands: Command) -> bytes:
    return b"".join(map(hiredis.pack_command, commands))  # type: ignore[arg-type]


def as_dict(reply: Any) -> dict[Any, Any]:
    """A map, from RESP3's form or RESP2's flat list."""
    return reply if isinstance(reply, dict) else dict(zip(reply[::2], reply[1::2], strict=True))


def entries_of(reply: Any) -> list[Any]:
    """The entries in the reply to a read of one stream."""
    if not reply:
        return []
    entries: list[Any] = next(iter(reply.values())) if isinstance(reply, dict) else reply[0][1]
    return entries


class Connection:
    """Any error closes the connection, so that no later call can read an earlier one's reply."""

    def __init__(self, address: Address, node: Node | None, deadline: float) -> None:
        self.address, self.node = address, node
        self.scripts = ScriptCache()
        self.longest_value: float = math.inf  # in a reply; a longer one is given up on, unread
        self._parser = hiredis.Reader()
        self._buffer = bytearray(_CHUNK)
        self._timeout = -1.0
        try:
            tls, self._socket = address.tls, open_socket(address, node, deadline)
            if tls and node:
                self._socket = start_tls(
                    self._socket, tls, node[0], min(deadline, monotonic() + READ_TIMEOUT)
                )
        except (OSError, UnicodeError) as error:
            raise outage(error, address) from None

    def call(self, deadline: float, *command: Any) -> Any:
        self.send(deadline, command)
        return self.receive(deadline)

    def send(self, deadline: float, *commands: Command) -> None:
        unsent: bytes | memoryview = pack_commands(*commands)
        try:
            while unsent:
                self._wait_until(deadline)
                sent = self._socket.send(unsent)
                unsent = memoryview(unsent)[sent:] if sent < len(unsent) else b""
        except BaseException as error:
            self._fail(error)

    def receive(self, deadline: float) -> Any:
        try:
            while (reply := self._parser.gets()) is False:
                if self._parser.len() > self.longest_value:  # it holds only the value that it is at
                    raise OversizedReplyError(f"Redis at {self.address} holds an entry past event_bytes.")
                self._wait_until(deadline)
                if not (count := self._socket.recv_into(self._buffer)):
                    raise ConnectionError("it closed the connection")
                self._parser.feed(self._buffer, 0, count)  # type: ignore[arg-type]
            if type(reply) is hiredis.ReplyError:
                raise refusal(str(reply), self.address)
        except BaseException as error:
            self._fail(error)
        return reply

    def is_usable(self) -> bool:
        """False if the server has closed it meanwhile. Asking first spares a command an uncertain fate."""
        try:
            self._timeout = 0.0
            self._socket.setblocking(False)
            self._socket.recv(1)
        except OSError as error:
            if would_block(error):
                return True
        self.close()
        return False

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() != -1

    def cut(self) -> None:
        """From any thread: make the connection fail as if the server had hung up."""
        with suppress(OSError):
            Socket.shutdown(self._socket, socket.SHUT_RDWR)  # a TLS socket's own would drop to plain

    def close(self) -> None:
        self._socket.close()

    def _wait_until(self, deadline: float) -> None:
        if (timeout := deadline - monotonic()) > READ_TIMEOUT:
            timeout = READ_TIMEOUT
        elif timeout <= 0:
            raise TimeoutError
        if timeout != self._timeout:  # setting it is a system call
            self._timeout = timeout
            self._socket.settimeout(timeout)

    def _fail(self, error: BaseException) -> None:
        self.close()
        if isinstance(error, (OSError, hiredis.ProtocolError)):
            raise outage(error, self.address) from None
        raise error


class ScriptCache:
    """Builds script calls for one connection: the source the first time, and its digest from then on."""

    def __init__(self) -> None:
        self._sent: set[str] = set()

    def call(
        self,
        script: Script,
        scope: Scope,
        arguments: Sequence[Argument],
        keys: Sequence[str] | None = None,
        read_only: bool = False,
    ) -> Command:
        # Our own scripts declare one key, which never exists. So while a Cluster moves the slot, a script
        # is turned away before it starts, where it would otherwise fail halfway at a key that has moved.
        declared: Command = (1, scope.prefix) if keys is None else (len(keys), *keys)
        if script.digest in self._sent:
            return ("EVALSHA_RO" if read_only else "EVALSHA", script.digest, *declared, *arguments)
        self._sent.add(script.digest)
        return ("EVAL_RO" if read_only else "EVAL", script.source, *declared, *arguments)


class ServerClock:
    """Converts between a local monotonic clock, in seconds, and the server's, in milliseconds.

    No deadline is ever compared across two machines' clocks.
    """

    __slots__ = ("_offset",)

    def __init__(self) -> None:
        self._offset = -math.inf

    def observe(self, server_ms: int, sent: float, received: float) -> None:
        """The server read its clock between `sent` and `received`. Move only as far as that demands."""
        self._offset = min(max(self._offset, server_ms - received * 1000), server_ms + 1 - sent * 1000)

    def to_server(self, local: float) -> int:
        return int(local * 1000 + self._offset)

    def to_local(self, server_ms: float) -> float:
        return (server_ms - self._offset) / 1000


def open_socket(address: Address, node: Node | None, deadline: float) -> Socket:
    """A socket to a node, or to the address's Unix socket. TLS is not started yet."""
    if node:
        return connect_tcp(node, deadline, READ_TIMEOUT)
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this system has no Unix sockets")
    return connect(socket.AF_UNIX, address.path, min(deadline, monotonic() + READ_TIMEOUT))
