"""One asyncio connection to Redis. Commands are pipelined, and each reply goes to its callback."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import Any, cast

import hiredis

from hookbus.bus.address import Address, Node
from hookbus.bus.connection import ScriptCache
from hookbus.bus.errors import outage, refusal
from hookbus.bus.link import PATIENCE, pack_commands
from hookbus.bus.scripts import Command
from hookbus.bus.topology import greeting
from hookbus.errors import HookbusError

OnReply = Callable[[Any], None]

_CHECK_SECONDS = 0.25


class Connection(asyncio.BufferedProtocol):
    """An error reply reaches its callback as a `HookbusError`. A link that breaks goes to `on_broken`."""

    def __init__(self, address: Address, on_broken: Callable[[HookbusError], None]) -> None:
        self.scripts = ScriptCache()
        self.node: Node | None = None
        self._loop = asyncio.get_running_loop()
        self._address, self._on_broken = address, on_broken
        self._parser, self._buffer = hiredis.Reader(), bytearray(65_536)
        self._callbacks: deque[OnReply] = deque()
        self._transport: asyncio.Transport | None = None
        self._last_progress, self._unsent = monotonic(), 0

    async def open(self, node: Node | None) -> None:
        loop, address, self.node = self._loop, self._address, node
        try:
            async with asyncio.timeout(PATIENCE):
                if node is None:
                    await loop.create_unix_connection(lambda: self, address.path)
                else:
                    await loop.create_connection(lambda: self, *node, ssl=address.tls)
        except OSError as error:
            raise outage(error, address) from None
        for command in greeting(address):
            self.send(command, self._expect_success)
        self._check_for_silence()

    def send(self, command: Command, on_reply: OnReply) -> None:
        if self._transport:
            if not self._callbacks:
                self._last_progress = monotonic()
            self._callbacks.append(on_reply)
            self._transport.write(pack_commands(command))

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    def cut(self) -> None:
        """From any thread: make the connection fail as if the server had hung up."""
        with suppress(RuntimeError):  # its loop has closed
            self._loop.call_soon_threadsafe(self.connection_lost, None)

    def close(self) -> None:
        if transport := self._transport:
            self._transport = None
            transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def get_buffer(self, sizehint: int) -> bytearray:
        return self._buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._last_progress = monotonic()
        self._parser.feed(self._buffer, 0, nbytes)  # type: ignore[arg-type]
        while self._transport and (reply := self._parser.gets()) is not False:
            is_error = type(reply) is hiredis.ReplyError
            self._callbacks.popleft()(refusal(str(reply), self._address) if is_error else reply)

    def connection_lost(self, exc: Exception | None) -> None:
        self._break(outage(exc or ConnectionError("it closed the connection"), self._address))

    def _expect_success(self, reply: Any) -> None:
        if isinstance(reply, HookbusError):
            self._break(reply)

    def _check_for_silence(self) -> None:
        if not self._transport:
            return
        unsent = self._transport.get_write_buffer_size()
        if unsent < self._unsent:
            self._last_progress = monotonic()
        self._unsent = unsent
        if self._callbacks and monotonic() - self._last_progress > PATIENCE:
            self._break(outage(TimeoutError(), self._address))
        else:
            self._loop.call_later(_CHECK_SECONDS, self._check_for_silence)

    def _break(self, error: HookbusError) -> None:
        if self._transport:
            self.close()
            self._on_broken(error)
