"""Tells waiting callers that their review has ended. One read serves them all, however many wait."""

from __future__ import annotations

import asyncio
from contextlib import suppress
from time import monotonic

from hookbus.bus.bus import Bus
from hookbus.bus.reviews import Review, review_state
from hookbus.errors import HookbusError

_PAUSE = 0.1


class ReviewWatch:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._waiting: dict[asyncio.Future[Review], str] = {}
        self._watching: asyncio.Task[None] | None = None

    async def decision(self, review_id: str, until: float) -> Review | None:
        """The review, once it is decided or has lapsed. None if the time is up first."""
        ended: asyncio.Future[Review] = asyncio.get_running_loop().create_future()
        self._waiting[ended] = review_id
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        try:
            await asyncio.wait([ended], timeout=max(until - monotonic(), 0))
        finally:
            del self._waiting[ended]
        return ended.result() if ended.done() else None

    async def _watch(self) -> None:
        while self._waiting:
            with suppress(HookbusError):  # a review outlasts an outage
                reviews = await asyncio.to_thread(self._ended_among, list({*self._waiting.values()}))
                for ended, review_id in self._waiting.items():
                    if review_id in reviews and not ended.done():
                        ended.set_result(reviews[review_id])
            await asyncio.sleep(_PAUSE)

    def _ended_among(self, ids: list[str]) -> dict[str, Review]:
        bus, now = self._bus, self._bus.now() * 1000
        lapses = zip(ids, bus.call(bus.keys, "ZMSCORE", bus.keys.reviews, *ids), strict=True)
        states = (review_state(bus, each) for each, lapses_at in lapses if float(lapses_at or 0) <= now)
        return {review.id: review for review in states if review and review.state != "pending"}
