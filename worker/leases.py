"""Keeps a worker's leases on one shard, and claims what nobody holds.

That is a lost worker's events, retries that are due, and deferred events for which there is room now.
"""

from __future__ import annotations

import math
import threading
from collections import Counter

import structlog

from hookbus.bus.bus import Bus
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import pack
from hookbus.errors import HookbusError
from hookbus.worker.executor import Executor
from hookbus.worker.lane import Entry, Lane
from hookbus.worker.settings import LONGEST_BACKOFF, TICK

_RECLAIM = Script(__file__, "reclaim", uses=["order"])
_CLAIM_DEFERRED = Script(__file__, "claim_deferred", uses=["order"])
_RELEASE = Script(__file__, "release")

_RELEASED_ONLY = 10**12  # as a lease, in milliseconds: only a released entry has been idle for longer
_SECONDS_TO_RENEW = 1.0  # after an outage every lease looks abandoned, so owners get a moment
_RECLAIMED_AT_ONCE = 64  # those that find no slot are deferred
_NO_RETRY_AFTER_MS = 2000 * LONGEST_BACKOFF  # unless the server's clock was set back
_SHORTEST_PAUSE = 0.005

log = structlog.get_logger()


def release(bus: Bus, consumer: str) -> None:
    """Let others take over at once from a consumer that is gone."""
    for shard in bus.shards:
        bus.run(_RELEASE, shard, consumer)


class Leases:
    """In quarantine it takes poison events only, one at a time: those whose worker was lost twice."""

    def __init__(
        self, lanes: list[Lane], executor: Executor, stopping: threading.Event, *, is_quarantine: bool = False
    ) -> None:
        self._lanes, self._executor, self._stopping = lanes, executor, stopping
        self._is_quarantine, self._lease = is_quarantine, executor.services.settings.lease
        self._clock, self._rounds = lanes[0].clock, 0
        self._renewed_at = self._steady_since = -math.inf
        self.poison_events = 0  # that wait for a quarantine process

    def keep(self) -> None:
        first = self._lanes[0]
        while True:
            first.wake.clear()
            try:
                if is_due := self._clock() >= self._next_round():
                    self.reclaim()
                for lane in self._lanes:
                    if is_due or lane.is_count_urgent:
                        lane.write_counts()
                if not self.claim_deferred():
                    first.wake.wait(self._next_round() - self._clock())
            except HookbusError as error:
                first.outages.pause_after(error)

    def reclaim(self) -> None:
        """One round. The first also makes the consumer groups, and reads the server's clock."""
        first, sent = self._lanes[0], self._clock()
        if sent - self._renewed_at > _SECONDS_TO_RENEW:
            self._steady_since = sent
        is_steady = sent - self._steady_since > _SECONDS_TO_RENEW
        lease_ms = round(self._lease * 1000) if is_steady else _RELEASED_ONLY
        arguments: list[Argument] = [first.consumer, lease_ms, int(self._is_quarantine), _NO_RETRY_AFTER_MS]
        self._rounds += 1
        for lane in self._lanes:
            lane.retry_due = math.inf
            arguments += lane.name, self._room_in(lane), b" ".join(list(self._executor.in_hand[lane]))
        now_ms, self.poison_events, *by_lane = first.bus.run(_RECLAIM, first.shard, *arguments)
        self._renewed_at, received = sent, self._clock()
        for lane, (next_due, has_deferred, taken) in zip(self._lanes, by_lane, strict=True):
            lane.server_clock.observe(now_ms, sent, received)
            lane.has_more_deferred |= bool(has_deferred)
            if next_due:
                lane.retry_due = min(lane.retry_due, lane.server_clock.to_local(next_due))
            if taken:
                self._start(lane, [Entry(*each) for each in taken])

    def claim_deferred(self) -> bool:
        """Take the deferred events that there is room for. False if there was no reason to ask."""
        first, slots = self._lanes[0], self._executor.slots
        if self._stopping.is_set():
            return False
        for lane in self._lanes:
            while lane.newly_deferred:
                lane.deferred[lane.newly_deferred.popleft()] += 1
        reserved = {lane: slots.reserve(lane.is_emitted, lane.deferred) for lane in self._lanes}
        if not any(reserved.values()) and not any(lane.has_more_deferred for lane in self._lanes):
            return False
        arguments: list[Argument] = [first.consumer]
        for lane, sources in reserved.items():
            lane.has_more_deferred = False
            arguments += lane.name, pack(Counter(sources))
        try:
            by_lane = first.bus.run(_CLAIM_DEFERRED, first.shard, *arguments)
            for lane, (found, left) in zip(self._lanes, by_lane, strict=True):
                lane.deferred = Counter({source.decode(): count for source, count in left})
                self._executor.start(self._executor.accept_deferred(lane, [Entry(*each) for each in found]))
        finally:
            for lane, sources in reserved.items():
                slots.free(lane.is_emitted, sources)
        return True

    def _next_round(self) -> float:
        retry_due = max(min(lane.retry_due for lane in self._lanes), self._renewed_at + _SHORTEST_PAUSE)
        return min(self._renewed_at + min(TICK, self._lease / 4), retry_due)

    def _room_in(self, lane: Lane) -> int:
        slots = self._executor.slots
        if self._stopping.is_set():
            return 0
        if self._is_quarantine:
            return int(lane is self._lanes[self._rounds % len(self._lanes)] and slots.in_hand == 0)
        return _RECLAIMED_AT_ONCE

    def _start(self, lane: Lane, entries: list[Entry]) -> None:
        attempts = self._executor.accept(lane, entries)
        if abandoned := sum(attempt.entry.deliveries > 1 for attempt in attempts):
            log.warning(
                "Took over from a lost worker", events=abandoned, lane=lane.name, alone=self._is_quarantine
            )
        self._executor.start(attempts)
