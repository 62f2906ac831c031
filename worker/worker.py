"""One worker process: puts the parts together, starts their threads, and stops them in good order."""

from __future__ import annotations

import os
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from time import monotonic

import structlog

from hookbus.bus.bus import Bus
from hookbus.bus.clock import ServerClock
from hookbus.bus.fleet import SILENCE_SECONDS, WorkerInfo
from hookbus.bus.keys import LANES, Shard
from hookbus.errors import HookbusError, UnavailableError
from hookbus.worker.crew import Crew
from hookbus.worker.exporting import flush_spans, start_exporting
from hookbus.worker.heartbeat import Heartbeat, OtherHooksError
from hookbus.worker.hook_source import HookSource
from hookbus.worker.lane import Lane
from hookbus.worker.outages import Outages
from hookbus.worker.reader import Reader
from hookbus.worker.reviewing import run_approved_events
from hookbus.worker.settings import TICK, WorkerSettings
from hookbus.worker.slots import Slots
from hookbus.worker.tally import Tally
from hookbus.worker.upkeep import Upkeep, release
from hookbus.worker.watchdog import Watchdog

MOST_STUCK_THREADS = 8
_OVERRUN_SECONDS, _MOST_OVERRUNS = 3.0, 512
_SPARE_IDLE_SECONDS = 2.0

log = structlog.get_logger()


class Worker:
    def __init__(
        self, source: HookSource, settings: WorkerSettings, consumer: str, *, is_spare: bool
    ) -> None:
        self.source, self.settings, self.consumer, self.is_spare = source, settings, consumer, is_spare
        self.bus = Bus(settings.url, settings.namespace)
        self.stopping = threading.Event()
        self._slots = Slots(1 if is_spare else settings.concurrency)
        self._crew, self._tally, self._outages = Crew(self._slots), Tally(), Outages()
        self._watchdog = Watchdog(self._crew)
        self._heartbeat = Heartbeat(self.bus, source, self._tally, self._describe)
        self._lanes: list[Lane] = []
        self._readers: list[Reader] = []
        self._upkeeps: list[Upkeep] = []
        self._started_at = time.time()

    @property
    def is_replaced(self) -> bool:
        return self._heartbeat.ruling_hooks != self.source.name

    @property
    def is_clogged(self) -> bool:
        """An outage or a rush makes many handlers overrun at once, and those soon come back."""
        crew = self._crew
        return crew.stuck_for(_OVERRUN_SECONDS) >= MOST_STUCK_THREADS or crew.stuck_threads >= _MOST_OVERRUNS

    @property
    def sees_suspects(self) -> bool:
        return not self.is_spare and any(upkeep.suspects for upkeep in self._upkeeps)

    def prepare(self) -> None:
        """Load the hooks and join the bus, but take no event. Raises if this worker could never serve."""
        self.source.open(self.bus)
        self._join()
        _in_thread(self._keep_beating)
        start_exporting()
        self._lanes = [lane for shard in self.bus.shards for lane in self._lanes_of(shard)]

    def start_serving(self) -> None:
        if self.is_spare:
            _in_thread(self._run_suspects_alone)
        else:
            self._readers = [
                Reader(lane, self._crew, self.stopping, self._watchdog.note_work) for lane in self._lanes
            ]
            _in_thread(self._run_approved_events)
            for index, upkeep in enumerate(self._upkeeps):
                _in_thread(self._serve_shard, upkeep, self._readers[2 * index : 2 * index + 2])
        _in_thread(self._watchdog.watch, self._lanes, self._readers)

    def has_drained(self, timeout: float) -> bool:
        """After `stopping` was set: whether, within the timeout, all that was in hand has been finished."""
        if any(reader.is_reading for reader in self._readers):
            time.sleep(min(timeout, 0.02))
            return False
        return self._slots.wait_for(lambda: self._slots.in_hand == 0, timeout)

    def leave(self) -> None:
        with suppress(HookbusError):
            self._heartbeat.beat("leave")
            release(self.bus, self.consumer)
        flush_spans()
        self.source.close()

    def _join(self) -> None:
        patience = monotonic() + SILENCE_SECONDS + TICK  # workers that were killed look live for a moment
        while not self.stopping.is_set():
            try:
                return self._heartbeat.join(replace=self.settings.replace)
            except OtherHooksError:
                if monotonic() > patience:
                    raise
                time.sleep(TICK)
            except UnavailableError as error:
                if self.bus.address.is_embedded:
                    raise
                self._outages.pause_after(error)
        raise SystemExit

    def _lanes_of(self, shard: Shard) -> list[Lane]:
        clock, retry_saved = ServerClock(), threading.Event()
        lanes = [
            Lane(
                name=name,
                shard=shard,
                consumer=self.consumer,
                bus=self.bus,
                settings=self.settings,
                clock=clock,
                heartbeat=self._heartbeat,
                slots=self._slots,
                tally=self._tally,
                outages=self._outages,
                retry_saved=retry_saved,
            )
            for name in LANES
        ]
        self._upkeeps.append(
            Upkeep(lanes, self._crew, self.stopping, self._watchdog.note_work, is_spare=self.is_spare)
        )
        return lanes

    def _serve_shard(self, upkeep: Upkeep, readers: list[Reader]) -> None:
        self._outages.persist(upkeep.tend)  # makes the groups, and sets the clock
        for reader in readers:
            reader.start()
        upkeep.keep_up()

    def _run_suspects_alone(self) -> None:
        last_busy = monotonic()
        while monotonic() - last_busy < _SPARE_IDLE_SECONDS:
            for upkeep in self._upkeeps:
                self._outages.persist(upkeep.tend)
            if self._slots.in_hand or any(upkeep.suspects for upkeep in self._upkeeps):
                self._slots.wait_for(lambda: self._slots.in_hand == 0, TICK)
                last_busy = monotonic()
            time.sleep(min(monotonic() - last_busy + 0.001, TICK))
        self.stopping.set()

    def _keep_beating(self) -> None:
        while True:
            time.sleep(TICK)
            self._outages.persist(self._heartbeat.beat)
            self._outages.note_success()

    def _run_approved_events(self) -> None:
        while self._heartbeat.has_approvals.wait():
            self._heartbeat.has_approvals.clear()
            self._outages.persist(lambda: run_approved_events(self.bus))

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            consumer=self.consumer,
            host=socket.gethostname(),
            pid=os.getpid(),
            hooks=self.source.name,
            state="spare" if self.is_spare else "stopping" if self.stopping.is_set() else "serving",
            started_at=self._started_at,
            concurrency=self._slots.concurrency,
            in_hand=self._slots.in_hand,
            stuck_threads=self._crew.stuck_threads,
            memory_bytes=_memory_bytes(),
        )


def _in_thread(work: Callable[..., object], *arguments: object) -> None:
    name = f"hookbus-{work.__name__.strip('_')}"
    threading.Thread(target=work, args=arguments, name=name, daemon=True).start()


def _memory_bytes() -> int:
    """Resident now, on Linux. Elsewhere, the most so far."""
    try:
        return int(Path("/proc/self/statm").read_bytes().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
