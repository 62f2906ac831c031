"""A connection on an event loop, to Redis or to a gateway. It is apart so that asyncio is imported late."""

from __future__ import annotations

import asyncio
import socket
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Protocol, cast

from hookbus.network.sockets import Node, Socket

if TYPE_CHECKING:
    from ssl import SSLContext

_CHECK_SECONDS = 0.25


class Listener(Protocol):
    def received(self, data: memoryview) -> None: ...

    def lost(self, error: Exception | None) -> None:
        """The other side has closed the connection, or with an error has broken it."""

    def check(self, quiet: float) -> None:
        """Called four times a second, with the seconds since a byte last came or went."""


class AsyncConnection(asyncio.BufferedProtocol):
    def __init__(self, listener: Listener, node: Node | None) -> None:
        self.node = node  # None for a Unix socket
        self._listener, self._loop = listener, asyncio.get_running_loop()
        self._buffer = memoryview(bytearray(65_536))
        self._transport: asyncio.Transport | None = None
        self._last_progress, self._unsent = monotonic(), 0

    async def open(self, connected: Socket, tls: SSLContext | None, timeout: float) -> None:
        """Take a socket over. Blocking code has connected it, so that there is one way to find a server."""
        ours = socket.socket(fileno=connected.detach())
        host = self.node[0] if tls and self.node else None
        async with asyncio.timeout(timeout):
            await self._loop.create_connection(lambda: self, sock=ours, ssl=tls, server_hostname=host)
        if not self._transport:
            raise ConnectionError("it closed the connection")
        self._loop.call_later(_CHECK_SECONDS, self._check)

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    @property
    def unsent(self) -> int:
        return self._transport.get_write_buffer_size() if self._transport else 0

    def write(self, data: bytes, *, was_idle: bool) -> None:
        """With `was_idle`, no earlier answer is outstanding, so silence counts from now."""
        if was_idle:
            self._last_progress = monotonic()
        if self._transport:
            self._transport.write(data)

    def cut(self) -> None:
        """From any thread: make the connection fail as if the server had hung up."""
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self.connection_lost, None)

    def close(self) -> None:
        """The listener hears nothing more."""
        if transport := self._transport:
            self._transport = None
            transport.abort()

    # asyncio calls these four.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._last_progress = monotonic()
        if self._transport:
            self._listener.received(self._buffer[:nbytes])

    def connection_lost(self, exc: Exception | None) -> None:
        if self._transport:
            self.close()
            self._listener.lost(exc)

    def _check(self) -> None:
        if self._transport:
            if self.unsent < self._unsent:
                self._last_progress = monotonic()
            self._unsent = self.unsent
            self._listener.check(monotonic() - self._last_progress)
            self._loop.call_later(_CHECK_SECONDS, self._check)
