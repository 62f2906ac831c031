"""One blocking connection to Redis, with exact deadlines and no retries of its own.

A verdict waits on this path, where redis-py's layers would cost as much as the round trip. Its
timeouts also count each step anew, so it could not promise to return by a given time.
"""

from __future__ import annotations

import math
import socket
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic
from typing import Any

import hiredis

from hookbus.bus.address import Address, Node
from hookbus.bus.errors import OversizedReplyError, outage, refusal
from hookbus.bus.scripts import Command, ScriptCache

PATIENCE = 2.0  # seconds without a byte, after which a link counts as silent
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


class Link:
    """Any error closes the link, so that no later call can read an earlier one's reply."""

    def __init__(self, address: Address, node: Node | None, deadline: float) -> None:
        self.address, self.node = address, node
        self.scripts = ScriptCache()
        self.longest_value: float = math.inf  # in a reply; a longer one is given up on, unread
        self._parser = hiredis.Reader()
        self._buffer = bytearray(_CHUNK)
        self._timeout = -1.0
        try:
            self._socket = _connect(address, node, deadline)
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
        """False if the server has closed this idle link. Asking first spares a command's uncertain fate."""
        try:
            self._timeout = 0.0
            self._socket.setblocking(False)
            self._socket.recv(1)
        except OSError as error:
            if isinstance(error, BlockingIOError) or type(error).__name__ == "SSLWantReadError":
                return True
        self.close()
        return False

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() != -1

    def cut(self) -> None:
        """From any thread: make the link fail as if the server had hung up."""
        with suppress(OSError):
            socket.socket.shutdown(self._socket, socket.SHUT_RDWR)  # a TLS socket's own would drop to plain

    def close(self) -> None:
        self._socket.close()

    def _wait_until(self, deadline: float) -> None:
        timeout = min(deadline - monotonic(), PATIENCE)
        if timeout <= 0:
            raise TimeoutError
        if timeout != self._timeout:  # setting it is a system call
            self._timeout = timeout
            self._socket.settimeout(timeout)

    def _fail(self, error: BaseException) -> None:
        self.close()
        if isinstance(error, (OSError, hiredis.ProtocolError)):
            raise outage(error, self.address) from None
        raise error


def _connect(address: Address, node: Node | None, deadline: float) -> socket.socket:
    if node is None:
        if not hasattr(socket, "AF_UNIX"):
            raise OSError("this system has no Unix sockets")
        return _dial(socket.AF_UNIX, address.path, deadline)
    connection = connect_tcp(node, deadline)
    if address.tls is None:
        return connection
    connection.settimeout(_time_left(deadline))
    return address.tls.wrap_socket(connection, server_hostname=node[0])


def connect_tcp(node: Node, deadline: float) -> socket.socket:
    """A connection to the first of a host's addresses that answers. Raises OSError by the deadline."""
    failure = OSError("its name has no address")
    for family, *_, target in _look_up(node, deadline):
        try:
            connection = _dial(family, target, deadline)
        except OSError as error:
            failure = error
        else:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return connection
    raise failure


def _dial(family: int, target: Any, deadline: float) -> socket.socket:
    connection = socket.socket(family, socket.SOCK_STREAM)
    try:
        connection.settimeout(_time_left(deadline))
        connection.connect(target)
    except BaseException:
        connection.close()
        raise
    return connection


def _look_up(node: Node, deadline: float) -> list[Any]:
    """The system's resolver takes no timeout, so a name is looked up in a thread that can be left behind."""
    try:
        return socket.getaddrinfo(*node, type=socket.SOCK_STREAM, flags=socket.AI_NUMERICHOST)
    except socket.gaierror:
        answer: SimpleQueue[list[Any] | Exception] = SimpleQueue()

    def look_up() -> None:
        try:
            answer.put(socket.getaddrinfo(*node, type=socket.SOCK_STREAM))
        except Exception as error:
            answer.put(error)

    threading.Thread(target=look_up, name="hookbus-dns", daemon=True).start()
    try:
        found = answer.get(timeout=max(deadline - monotonic(), 0))
    except Empty:
        raise OSError("its name was not resolved in time") from None
    if isinstance(found, Exception):
        raise found
    return found


def _time_left(deadline: float) -> float:
    if (left := min(deadline - monotonic(), PATIENCE)) <= 0:
        raise TimeoutError
    return left
