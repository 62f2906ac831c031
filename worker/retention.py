"""Keeps a bus within its limits: counts what this worker wrote, and trims results and old dead letters."""

from __future__ import annotations

import time
from itertools import islice

import structlog

from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.scripts import Script
from hookbus.worker.lane import Lane
from hookbus.worker.outages import Outages
from hookbus.worker.settings import TICK

_TRIM = Script(__file__, "trim")
_DROPS_AT_ONCE = 100
_RESULT_BYTES, _VERDICT_BYTES = 40, 150  # what Redis needs for each, besides its content

log = structlog.get_logger()


class Retention:
    def __init__(self, bus: Bus, outages: Outages) -> None:
        self._bus, self._outages = bus, outages
        self.lanes: list[Lane] = []

    def keep(self) -> None:
        while True:
            for _ in range(4):
                time.sleep(TICK)
                self._outages.retry_until_connected(self.count)
            self._outages.retry_until_connected(self.trim)

    def count(self) -> None:
        for lane in self.lanes:
            if outcomes := [lane.uncounted.popleft()[1] for _ in range(len(lane.uncounted))]:
                written = sum(len(outcome.record) + _RESULT_BYTES for outcome in outcomes)
                recent = sum(len(outcome.verdict) * 5 // 4 + _VERDICT_BYTES for outcome in outcomes)
                self._bus.call(lane.shard, "HINCRBY", lane.shard.meter, "results_written", written)
                self._bus.call(lane.shard, "HINCRBY", lane.shard.meter, "recent_bytes", recent)

    def trim(self) -> None:
        bus, limits = self._bus, self._bus.known_limits
        for shard in bus.shards:
            if now_ms := bus.run(_TRIM, shard, limits.results_age * 1000, *limits.for_meter(len(bus.shards))):
                self._drop_dead_letters(shard, max(now_ms - limits.dead_age * 1000, 0))

    def _drop_dead_letters(self, shard: Shard, older_than_ms: int) -> None:
        letters = list(islice(dead_letters.dead_letters_of(self._bus, shard, older_than_ms), _DROPS_AT_ONCE))
        for result in (letter.result for letter in letters):
            about = {"event_id": result.id, "event_name": result.name, "trace_id": result.trace_id}
            log.error("Dropped a dead letter past dead_age", **about)
        dead_letters.drop(self._bus, *letters, by="retention")
