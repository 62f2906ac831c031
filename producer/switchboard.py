"""All that one event loop does on a bus: a channel for each shard, and the waits for results and reviews."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from time import monotonic
from typing import TypeVar

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.errors import outage
from hookbus.bus.keys import EMITTED, WAITING, shard_of
from hookbus.bus.message import Message
from hookbus.bus.reviews import review_state
from hookbus.bus.verdicts import Verdict, result_from
from hookbus.chain.result import Result
from hookbus.errors import HookbusError, UnavailableError
from hookbus.producer.channel import Channel
from hookbus.producer.lookups import look_up_result
from hookbus.producer.route import Route

Value = TypeVar("Value")

_LONGEST_PAUSE = 0.25


class Switchboard:
    def __init__(self, bus: Bus, source: str | None) -> None:
        self._bus, self._source = bus, source
        self._channels: dict[int, Channel] = {}
        self._executor = ThreadPoolExecutor(4, "hookbus-lookup")  # an outage must not clog the program's own

    async def publish(self, message: Message, deadline: float) -> Result:
        return result_from(
            message.header, message.data, unpackb(await self.packed_verdict(message, deadline))
        )

    async def packed_verdict(self, message: Message, deadline: float) -> bytes:
        if not self._bus.known_shards:
            await self._load(deadline)
        return await self._channel_for(message).deliver(message, WAITING, deadline)

    async def emit(self, message: Message, deadline: float) -> None:
        if not self._bus.known_shards:
            await self._load(deadline)
        await self._channel_for(message).deliver(message, EMITTED, deadline)

    async def decision(self, review_id: str, until: float) -> Verdict:
        pause = 0.02
        while monotonic() < until:
            with suppress(HookbusError):  # the review outlasts an outage
                review = await self._aside(lambda: review_state(self._bus, review_id, until), until)
                if review is None or review.state != "pending":
                    return review.verdict() if review else {}
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, until - monotonic()))
        return {}

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        until, pause = monotonic() + wait, 0.002
        look = partial(look_up_result, self._bus, source, event_id, deadline + wait)
        await self._load(deadline)
        while True:
            try:
                found = await self._aside(look, deadline + wait)
            except UnavailableError:
                if monotonic() >= until:
                    raise
            else:
                if found or monotonic() >= until:
                    return found
            pause = min(pause * 1.5, _LONGEST_PAUSE)
            await asyncio.sleep(min(pause, until - monotonic()))

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def _channel_for(self, message: Message) -> Channel:
        shards = self._bus.known_shards
        number = shard_of(message.header.get("source"), message.header["id"], len(shards))
        if (channel := self._channels.get(number)) is None:
            route = Route(self._bus, shards[number], self._source)
            channel = self._channels[number] = Channel(route, self._executor)
        return channel

    async def _load(self, deadline: float) -> None:
        def load_once() -> None:
            if not self._bus.known_shards:
                self._bus.load(deadline)

        if not self._bus.known_shards:
            await self._aside(load_once, deadline)

    async def _aside(self, work: Callable[[], Value], deadline: float) -> Value:
        try:
            async with asyncio.timeout(deadline - monotonic()):
                return await asyncio.get_running_loop().run_in_executor(self._executor, work)
        except TimeoutError as error:
            raise outage(error, self._bus.address) from None
