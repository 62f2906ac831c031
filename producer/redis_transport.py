"""A producer's transport straight to Redis."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from hookbus.bus.bus import Bus
from hookbus.bus.keys import shard_of
from hookbus.bus.limits import Limits
from hookbus.bus.parcel import Parcel
from hookbus.chain.result import Result
from hookbus.producer.background import in_background
from hookbus.producer.express import Express
from hookbus.producer.route import Route

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from hookbus.producer.switchboard import Switchboard

_EXPRESS_CONNECTIONS = 4  # further threads share a channel


class RedisTransport:
    """Picks an express connection or a loop's switchboard. Neither is ever used across a fork."""

    def __init__(self, url: str, namespace: str | None, source: str | None) -> None:
        self._bus, self._source = Bus(url, namespace), source
        self._free: dict[tuple[int, int], list[Express]] = {}  # by process and shard
        self._switchboards: dict[tuple[int, AbstractEventLoop], Switchboard] = {}

    @property
    def limits(self) -> Limits:
        return self._bus.known_limits

    def reload_limits(self, deadline: float) -> None:
        self._bus.load(deadline)

    def publish_now(self, parcel: Parcel, deadline: float, review_wait: float) -> Result | None:
        result: Result | None = self._by_express(Express.publish, parcel, deadline)
        if review_wait and result and result.status == "pending":
            return in_background(self._await_review(result, parcel, deadline, review_wait))
        return result

    def emit_now(self, parcel: Parcel, deadline: float) -> bool:
        return bool(self._by_express(Express.emit, parcel, deadline))

    async def publish(self, parcel: Parcel, deadline: float, review_wait: float) -> Result:
        result = await self._switchboard().publish(parcel, deadline)
        if review_wait and result.status == "pending":
            return await self._await_review(result, parcel, deadline, review_wait)
        return result

    async def emit(self, parcel: Parcel, deadline: float) -> None:
        await self._switchboard().emit(parcel, deadline)

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        return await self._switchboard().result(source, event_id, deadline, wait)

    def close(self) -> None:
        free, switchboards, self._free, self._switchboards = self._free, self._switchboards, {}, {}
        for express in (express for each in free.values() for express in each):
            express.close()
        for (pid, loop), switchboard in switchboards.items():
            if pid == os.getpid():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(switchboard.close)
        self._bus.close()

    async def _await_review(self, pending: Result, parcel: Parcel, deadline: float, wait: float) -> Result:
        return await self._switchboard().await_review(pending, parcel, deadline, wait)

    def _by_express(
        self, send: Callable[[Express, Parcel, float], Any], parcel: Parcel, deadline: float
    ) -> Any:
        bus = self._bus
        if bus.address.replicas:
            return None
        if not bus.known_shards:
            bus.load(deadline)
        shards = bus.known_shards
        number = shard_of(parcel.header.get("source"), parcel.header["id"], len(shards))
        if (free := self._free.get(key := (os.getpid(), number))) is None:
            route, count = (
                Route(bus, shards[number], self._source),
                max(1, _EXPRESS_CONNECTIONS // len(shards)),
            )
            free = self._free.setdefault(key, [Express(route) for _ in range(count)])
        try:
            express = free.pop()
        except IndexError:
            return None
        try:
            return send(express, parcel, deadline)
        finally:
            free.append(express)

    def _switchboard(self) -> Switchboard:
        key = os.getpid(), _running_loop()
        if (switchboard := self._switchboards.get(key)) is None:
            from hookbus.producer.switchboard import Switchboard

            for stale in [each for each in list(self._switchboards) if each[1].is_closed()]:
                self._switchboards.pop(stale, None)
            switchboard = self._switchboards[key] = Switchboard(self._bus, self._source)
        return switchboard


def _running_loop() -> AbstractEventLoop:
    import asyncio  # slow to import, and already loaded for whoever gets here

    return asyncio.get_running_loop()
