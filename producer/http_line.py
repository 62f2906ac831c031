"""One asyncio connection to a gateway. It carries one request at a time, of any number of asks."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic
from typing import cast

from hookbus.errors import HookbusError
from hookbus.producer.http_asks import Ask, Reply, ReplyReader
from hookbus.producer.http_endpoint import IDLE_SECONDS, PATIENCE, SMALL_BYTES, Endpoint
from hookbus.producer.transport import RefusedError

_CHECK_SECONDS = 0.25


@dataclass(slots=True, eq=False)
class Waiter:
    """An ask, from its first sending to its answer or its deadline."""

    ask: Ask
    ended: asyncio.Future[Reply | HookbusError]
    company: int  # the most asks that a request with this one in it may have
    was_taken: bool = False
    trouble: HookbusError | None = None  # what has stood in its way since the gateway last took it

    def end(self, outcome: Reply | HookbusError) -> None:
        if not self.ended.done():
            self.ended.set_result(outcome)

    def give_up(self, endpoint: Endpoint) -> None:
        self.end(self.trouble or endpoint.too_late(self.ask, self.was_taken))


# Called when a request is over, with its waiters and what stopped it, if anything did.
OnFree = Callable[["Line", list[Waiter], Reply | HookbusError | None], None]


class Line(asyncio.Protocol):
    def __init__(self, endpoint: Endpoint, on_free: OnFree) -> None:
        self._endpoint, self._on_free = endpoint, on_free
        self._transport: asyncio.Transport | None = None
        self._connecting: asyncio.Task[None] | None = None
        self._waiters: list[Waiter] = []
        self._reader = ReplyReader()
        self._last_progress, self._unsent = monotonic(), 0

    @property
    def is_open(self) -> bool:
        return self._transport is not None

    def send(self, waiters: list[Waiter]) -> None:
        """A new line connects first."""
        self._waiters, self._reader, self._last_progress = waiters, ReplyReader(), monotonic()
        if self._transport:
            self._transport.write(self._endpoint.request([waiter.ask for waiter in waiters]))
        else:
            self._connecting = asyncio.get_running_loop().create_task(self._connect())

    def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        if transport := self._transport:
            self._transport = None
            transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._waiters:  # such as a proxy's word that it is closing an idle connection
            return self._break(None)
        reader, was_taken, self._last_progress = self._reader, self._reader.was_taken, monotonic()
        try:
            for index, reply in reader.feed(data):
                self._waiters[index].end(reply)
        except (OSError, ValueError, IndexError) as error:
            return self._break(self._trouble(error))
        if reader.was_taken and not was_taken:
            self._endpoint.was_reached = True
            for waiter in self._waiters:
                waiter.was_taken, waiter.trouble = True, None
        if reader.response.is_complete:
            if not reader.response.leaves_connection_usable or self._unsent_now():
                self.close()
            self._free(None if reader.was_taken else reader.refusal(self._endpoint.url))
        return None

    def connection_lost(self, exc: Exception | None) -> None:
        if self._transport and exc and self._waiters:
            self._break(self._trouble(exc))
        elif self._transport:
            self.data_received(b"")

    def _trouble(self, error: BaseException) -> HookbusError:
        size = sum(waiter.ask.size for waiter in self._waiters)
        if isinstance(error, ConnectionError) and not self._reader.response.status and size > SMALL_BYTES:
            # Were this an outage, making an event large would be a way past a policy that fails open.
            return CutOffError(
                f"The connection to {self._endpoint.url} was cut during a request of {size:,} bytes. "
                "Send less, or raise the body limit of any proxy on the way."
            )
        return self._endpoint.trouble(error)

    async def _connect(self) -> None:
        endpoint, loop = self._endpoint, asyncio.get_running_loop()
        try:
            async with asyncio.timeout(PATIENCE):
                await loop.create_connection(lambda: self, *endpoint.node, ssl=endpoint.tls)
        except (OSError, ValueError) as error:
            self._connecting = None
            return self._break(endpoint.trouble(error))
        self._connecting = None
        if self._transport and self._waiters:
            self.send(self._waiters)
            self._watch()
        return None

    def _watch(self) -> None:
        """Ends a link that is silent, one whose callers have all left, and one that nobody has closed."""
        if not self._transport:
            return
        if (unsent := self._unsent_now()) < self._unsent:
            self._last_progress = monotonic()
        self._unsent, quiet = unsent, monotonic() - self._last_progress
        if not self._waiters and quiet > IDLE_SECONDS:
            self._break(None)
        elif self._waiters and quiet > PATIENCE:
            self._break(self._endpoint.trouble(TimeoutError()))
        elif self._waiters and all(waiter.ended.done() for waiter in self._waiters):
            self._break(None)
        else:
            asyncio.get_running_loop().call_later(_CHECK_SECONDS, self._watch)

    def _unsent_now(self) -> int:
        return self._transport.get_write_buffer_size() if self._transport else 0

    def _break(self, error: HookbusError | None) -> None:
        self.close()
        self._free(error)

    def _free(self, stopped_by: Reply | HookbusError | None) -> None:
        waiters, self._waiters = self._waiters, []
        self._on_free(self, waiters, stopped_by)


class CutOffError(RefusedError):
    """Something on the way may have dropped a request for its size."""
