"""The producer for async code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from hookbus.bus.values import OverLimitError
from hookbus.chain.event import Event
from hookbus.chain.result import Result
from hookbus.producer.base import BaseProducer, as_batch, keep_id_for_resend, seconds


class AsyncProducer(BaseProducer):
    """`Producer`, awaited. Any number of tasks share two connections for each loop and shard."""

    async def publish(self, event: Event, *, timeout: float | None = None, review_wait: float = 0) -> Result:
        """The verdict, within `timeout + review_wait` seconds. It is also written onto the event."""
        deadline = self._deadline(timeout)
        review_wait = review_wait and seconds("review_wait", review_wait)
        try:
            message = self._pack(event)
        except OverLimitError:
            message = await self._apack_under_fresh_limits(event, deadline)
        return self._settle(event, await self._deliver(message, deadline, review_wait))

    async def emit(self, event: Event) -> str:
        """Hand the event over without waiting for its verdict, and return its id."""
        deadline = self._deadline(None)
        try:
            message = self._pack(event)
        except OverLimitError:
            message = await self._apack_under_fresh_limits(event, deadline)
        try:
            await self._transport.emit(message, deadline)
        except BaseException:
            keep_id_for_resend(event)
            raise
        return str(message.header["id"])

    async def publish_batch(self, events: Iterable[Event], *, timeout: float | None = None) -> list[Result]:
        """The verdicts in the events' order, all within one timeout. A bad event costs only itself."""
        return await self._deliver_batch(as_batch(events), self._deadline(timeout))

    async def result(self, id: str, *, wait: float = 0, source: str | None = None) -> Result | None:
        """The masked record of one of this source's events, for two minutes after it ended."""
        wait, deadline = seconds("wait", wait), self._deadline(None)
        return await self._transport.result(source or self.source, str(id), deadline, wait)

    async def close(self) -> None:
        from asyncio import sleep

        self._transport.close()
        for _ in range(2):  # connections close over the next turns of the loop
            await sleep(0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
