"""What a worker does for a shard besides reading it: leases, takeovers, due retries and retention."""

from __future__ import annotations

import threading
from collections.abc import Callable
from itertools import cycle, islice
from time import perf_counter

import structlog

from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.bus.link import PATIENCE
from hookbus.bus.scripts import Argument, Script
from hookbus.errors import HookbusError
from hookbus.worker.crew import Crew
from hookbus.worker.entry import Entry
from hookbus.worker.lane import Lane
from hookbus.worker.settings import TICK

_TEND = Script(__file__, "tend")
_TIDY = Script(__file__, "tidy")
_RELEASE = Script(__file__, "release")

_RELEASED_ONLY = 10**12  # as a lease, in milliseconds: only a released entry has been idle for longer
_SECONDS_TO_RENEW = 1.0  # after an outage every lease looks abandoned, so owners get a moment
_EXTRA_ROOM = 4  # readers fill all the room there is, and must not starve retries and takeovers
_DROPS_AT_ONCE = 100

log = structlog.get_logger()


def release(bus: Bus, consumer: str) -> None:
    """Let others take over at once from a consumer that is gone."""
    for shard in bus.shards:
        bus.run(_RELEASE, shard, consumer)


class Upkeep:
    def __init__(
        self,
        lanes: list[Lane],
        crew: Crew,
        stopping: threading.Event,
        on_work: Callable[[], None],
        *,
        is_spare: bool,
    ) -> None:
        self._lanes, self._crew, self._stopping, self._on_work = lanes, crew, stopping, on_work
        self._is_spare = is_spare  # then it takes suspects only, and one at a time
        self._lanes_in_turn, self._spare_lane = cycle(lanes), lanes[0]
        self._last_tended = self._steady_since = self._last_tidied = -PATIENCE
        self.suspects = 0  # entries that wait for a spare process

    def keep_up(self) -> None:
        lane = self._lanes[0]
        while True:
            lane.retry_saved.clear()
            try:
                pause = self.tend()
                self._tidy()
            except HookbusError as error:
                lane.outages.pause_after(error)
            else:
                lane.retry_saved.wait(pause)

    def tend(self) -> float:
        """Returns the seconds until it should be done again."""
        first, sent = self._lanes[0], perf_counter()
        if sent - self._last_tended > _SECONDS_TO_RENEW:
            self._steady_since = sent
        is_steady = sent - self._steady_since > _SECONDS_TO_RENEW
        lease = round(first.settings.lease * 1000) if is_steady else _RELEASED_ONLY
        arguments: list[Argument] = [first.consumer, lease, "spare" if self._is_spare else "worker"]
        self._spare_lane = next(self._lanes_in_turn)
        for lane in self._lanes:
            arguments += lane.name, self._room_in(lane), b" ".join(list(lane.in_hand))
        now_ms, next_due, self.suspects, taken = first.bus.run(_TEND, first.shard, *arguments)
        first.clock.observe(now_ms, sent, perf_counter())
        self._last_tended = sent
        for lane in self._lanes if taken else ():
            self._start(lane, [Entry(*entry) for name, *entry in taken if name.decode() == lane.name])
        tick = min(TICK, first.settings.lease / 4)
        return min(tick, max((next_due - now_ms) / 1000, 0.005)) if next_due else tick

    def _room_in(self, lane: Lane) -> int:
        if self._stopping.is_set():
            return 0
        if self._is_spare:
            return int(lane is self._spare_lane and lane.slots.in_hand == 0)
        return max(lane.room() + _EXTRA_ROOM, 0)

    def _start(self, lane: Lane, entries: list[Entry]) -> None:
        jobs = lane.take(entries, lane.outages.persist(lane.heartbeat.fresh_rules))
        if abandoned := sum(job.entry.deliveries > 1 for job in jobs):
            log.warning(
                "Took over from a lost worker", events=abandoned, lane=lane.name, alone=self._is_spare
            )
        self._on_work()
        self._crew.start(jobs)

    def _tidy(self) -> None:
        if perf_counter() - self._last_tidied < 1:
            return
        self._last_tidied, lane = perf_counter(), self._lanes[0]
        bus, limits = lane.bus, lane.heartbeat.rules.limits
        if not bus.run(_TIDY, lane.shard, limits.results_age * 1000, *limits.for_meter(len(bus.shards))):
            return
        too_old = max(lane.clock.to_server(perf_counter()) - limits.dead_age * 1000, 0)
        for letter in islice(dead_letters.dead_letters_of(bus, lane.shard, too_old), _DROPS_AT_ONCE):
            result = letter.result
            log.error(
                "Dropped a dead letter past dead_age",
                event_id=result.id,
                event_name=result.name,
                trace_id=result.trace_id,
            )
            dead_letters.drop(bus, letter, by="retention")
