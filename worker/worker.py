"""One worker process: puts the parts together, starts their threads, and stops them in good order."""

from __future__ import annotations

import gc
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from time import monotonic, perf_counter

from hookbus.bus.bus import Bus
from hookbus.bus.fleet import SILENCE_SECONDS, WorkerInfo
from hookbus.bus.keys import LANES
from hookbus.errors import HookbusError, UnavailableError
from hookbus.threads import start_thread
from hookbus.worker.attempt import WorkerServices
from hookbus.worker.consumer import Consumer, watch
from hookbus.worker.executor import Executor
from hookbus.worker.exporting import flush_spans, start_exporting
from hookbus.worker.heartbeat import Heartbeat, OtherHooksError
from hookbus.worker.lane import Lane
from hookbus.worker.leases import Leases, release
from hookbus.worker.outages import Outages
from hookbus.worker.policy import HookSource
from hookbus.worker.retention import Retention
from hookbus.worker.reviews import follow_up_reviews
from hookbus.worker.settings import TICK, WorkerSettings
from hookbus.worker.tally import Tally

_QUARANTINE_IDLE_SECONDS = 2.0


class Worker:
    """A quarantine worker runs poison events one at a time, and ends when there are no more."""

    def __init__(
        self, source: HookSource, settings: WorkerSettings, consumer: str, *, is_quarantine: bool = False
    ) -> None:
        self.source, self.settings, self.consumer = source, settings, consumer
        self.is_quarantine = is_quarantine
        self.bus = Bus(settings.url, settings.namespace)
        self.stopping = threading.Event()
        self._outages, tally = Outages(), Tally()
        self._heartbeat = Heartbeat(self.bus, source, tally, self._describe)
        concurrency = 1 if self.is_quarantine else settings.concurrency
        self._executor = Executor(WorkerServices(settings, self._heartbeat, tally), concurrency, perf_counter)
        self._slots = self._executor.slots
        self._consumers: list[Consumer] = []
        self._leases: list[Leases] = []
        self._started_at = time.time()

    @property
    def is_replaced(self) -> bool:
        return self._heartbeat.is_replaced

    @property
    def is_clogged(self) -> bool:
        return self._executor.is_clogged

    @property
    def sees_poison_events(self) -> bool:
        return not self.is_quarantine and any(leases.poison_events for leases in self._leases)

    def prepare(self) -> None:
        """Load the hooks and join the bus, but take no event. Raises if this worker could never serve."""
        self.source.open(self.bus)
        self._join()
        start_thread(self._keep_beating)
        start_exporting()
        gc.freeze()  # or each full collection would walk all that was imported, while verdicts wait
        gc.set_threshold(5000)

    def start_serving(self) -> None:
        executor = self._executor
        for shard in self.bus.shards:
            wake = threading.Event()
            lanes = [Lane(self.bus, shard, name, self.consumer, self._outages, wake) for name in LANES]
            self._leases.append(
                leases := Leases(lanes, executor, self.stopping, is_quarantine=self.is_quarantine)
            )
            if not self.is_quarantine:
                self._consumers += (consumers := [Consumer(lane, executor, self.stopping) for lane in lanes])
                start_thread(self._serve_shard, leases, consumers)
        start_thread(watch, executor, self._consumers)
        start_thread(Retention(self.bus).keep, self._outages)
        start_thread(self._run_poison_events if self.is_quarantine else self._follow_up_reviews)

    def has_drained(self, timeout: float) -> bool:
        """After `stopping` was set: whether, within the timeout, all that was in hand has been finished."""
        if any(consumer.is_reading for consumer in self._consumers):
            time.sleep(min(timeout, 0.02))
            return False
        return self._slots.wait_for(lambda: self._slots.in_hand == 0, timeout)

    def leave(self) -> None:
        with suppress(HookbusError):
            for lane in list(self._executor.in_hand):
                lane.write_counts()
            self._heartbeat.leave()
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

    def _serve_shard(self, leases: Leases, consumers: list[Consumer]) -> None:
        self._outages.retry_until_connected(leases.reclaim)
        for consumer in consumers:
            consumer.start()
        leases.keep()

    def _run_poison_events(self) -> None:
        last_busy = monotonic()
        while monotonic() - last_busy < _QUARANTINE_IDLE_SECONDS:
            for leases in self._leases:
                self._outages.retry_until_connected(leases.reclaim)
            if self._slots.in_hand or any(leases.poison_events for leases in self._leases):
                self._slots.wait_for(lambda: self._slots.in_hand == 0, TICK)
                last_busy = monotonic()
            time.sleep(min(monotonic() - last_busy + 0.001, TICK))
        self.stopping.set()

    def _keep_beating(self) -> None:
        while True:
            time.sleep(TICK)
            self._outages.retry_until_connected(self._heartbeat.beat)
            self._outages.note_success()

    def _follow_up_reviews(self) -> None:
        while True:
            self._heartbeat.has_approvals.wait(1)
            self._heartbeat.has_approvals.clear()
            self._outages.retry_until_connected(lambda: follow_up_reviews(self.bus))

    def _describe(self) -> WorkerInfo:
        return WorkerInfo(
            consumer=self.consumer,
            host=socket.gethostname(),
            pid=os.getpid(),
            hooks=self.source.name,
            state="spare" if self.is_quarantine else "stopping" if self.stopping.is_set() else "serving",
            started_at=self._started_at,
            concurrency=self._slots.concurrency,
            in_hand=self._slots.in_hand,
            stuck_threads=self._executor.stuck_threads,
            memory_bytes=_memory_bytes(),
        )


def _memory_bytes() -> int:
    """Resident now, on Linux. Elsewhere, the most so far."""
    try:
        with open("/proc/self/statm", "rb", buffering=0) as pages:
            return int(pages.read(128).split()[1]) * os.sysconf("SC_PAGE_SIZE")
    except OSError:
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
