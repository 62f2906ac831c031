"""A producer's transport straight to Redis."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from hookbus.bus.bus import Bus
from hookbus.bus.keys import shard_of
from hookbus.bus.limits import Limits
from hookbus.bus.message import Message
from hookbus.bus.verdicts import Verdict
from hookbus.chain.result import Result
from hookbus.producer.express import Express
from hookbus.producer.pools import EXPRESS_CONNECTIONS, ExpressPool, PerLoop
from hookbus.producer.route import Route

if TYPE_CHECKING:
    from hookbus.producer.switchboard import Switchboard

Answer = TypeVar("Answer")


class RedisTransport:
    """Picks an express connection or a loop's switchboard."""

    def __init__(self, url: str, namespace: str | None, source: str | None) -> None:
        self._bus, self._source = Bus(url, namespace), source
        self._expresses = ExpressPool(self._new_expresses)
        self._switchboards = PerLoop(self._new_switchboard)

    @property
    def limits(self) -> Limits:
        return self._bus.known_limits

    def reload_limits(self, deadline: float) -> None:
        self._bus.load(deadline)

    def publish_now(self, message: Message, deadline: float) -> Result | None:
        return self._by_express(Express.publish, message, deadline)

    def emit_now(self, message: Message, deadline: float) -> bool:
        return bool(self._by_express(Express.emit, message, deadline))

    def publish(self, message: Message, deadline: float) -> Awaitable[Result]:
        return self._switchboards.current().publish(message, deadline)

    async def emit(self, message: Message, deadline: float) -> None:
        await self._switchboards.current().emit(message, deadline)

    async def decision(self, review_id: str, until: float) -> Verdict:
        return await self._switchboards.current().decision(review_id, until)

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        return await self._switchboards.current().result(source, event_id, deadline, wait)

    def close(self) -> None:
        self._expresses.close()
        self._switchboards.close()
        self._bus.close()

    def _by_express(
        self, send: Callable[[Express, Message, float], Answer], message: Message, deadline: float
    ) -> Answer | None:
        bus = self._bus
        if bus.address.replicas:
            return None
        if not bus.known_shards:
            bus.load(deadline)
        shard = shard_of(message.header.get("source"), message.header["id"], len(bus.known_shards))
        return self._expresses.lend(shard, send, message, deadline)

    def _new_expresses(self, shard: int) -> list[Express]:
        shards = self._bus.known_shards
        route = Route(self._bus, shards[shard], self._source)
        return [Express(route) for _ in range(max(1, EXPRESS_CONNECTIONS // len(shards)))]

    def _new_switchboard(self) -> Switchboard:
        from hookbus.producer.switchboard import Switchboard  # it brings in asyncio, which is slow to import

        return Switchboard(self._bus, self._source)
