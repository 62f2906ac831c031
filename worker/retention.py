"""Keeps a bus within its limits: trims results and old dead letters, and makes room when Redis is full."""

from __future__ import annotations

import time
from itertools import islice
from time import monotonic

import structlog

from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.scripts import Script
from hookbus.worker.outages import Outages

_TRIM = Script(__file__, "trim", uses=["order"])
_GIVE_WAY = Script(__file__, "give_way")
_DROPS_AT_ONCE = 100
_ROUND_SECONDS, _HURRIED_SECONDS = 1.0, 0.1
_REMINDER_SECONDS = 60.0

log = structlog.get_logger()


class Retention:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._warned_at = bus, -_REMINDER_SECONDS

    def keep(self, outages: Outages) -> None:
        while True:
            outages.retry_until_connected(self.trim)
            is_filling = outages.retry_until_connected(self.give_way)
            time.sleep(_HURRIED_SECONDS if is_filling else _ROUND_SECONDS)

    def trim(self) -> None:
        bus, limits = self._bus, self._bus.known_limits
        for shard in bus.shards:
            if now_ms := bus.run(_TRIM, shard, limits.results_age * 1000, *limits.for_meter(len(bus.shards))):
                self._drop_dead_letters(shard, max(now_ms - limits.dead_age * 1000, 0))

    def give_way(self) -> bool:
        """Returns whether any server has used over half of its maxmemory."""
        bus = self._bus
        percentages, trimmed = zip(
            *(bus.run(_GIVE_WAY, shard, len(bus.shards)) for shard in bus.shards), strict=True
        )
        if any(trimmed) and monotonic() - self._warned_at > _REMINDER_SECONDS:
            self._warned_at = monotonic()
            log.warning("Redis is nearly full, so the oldest results give way. Raise its maxmemory")
        return bool(max(percentages) > 50)

    def _drop_dead_letters(self, shard: Shard, older_than_ms: int) -> None:
        letters = list(islice(dead_letters.dead_letters_of(self._bus, shard, older_than_ms), _DROPS_AT_ONCE))
        for result in (letter.result for letter in letters):
            about = {"event_id": result.id, "event_name": result.name, "trace_id": result.trace_id}
            log.error("Dropped a dead letter past dead_age", **about)
        dead_letters.drop(self._bus, *letters, by="retention")
