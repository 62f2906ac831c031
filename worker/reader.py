"""The worker's loop: read a batch, run it on this same thread, then finish it and read on in one write.

That is the quickest way for quick handlers. For slow ones, the watchdog relieves the thread: the rest of the
batch gets threads of its own, and a new thread reads on.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from time import monotonic, perf_counter

from hookbus.bus.keys import GROUP
from hookbus.bus.link import Link, entries_of
from hookbus.bus.scripts import Command
from hookbus.errors import HookbusError
from hookbus.worker.crew import Crew
from hookbus.worker.entry import Entry
from hookbus.worker.job import Job
from hookbus.worker.lane import FINISH, Lane

_BLOCK_MS = 500
_CALL_SECONDS = 60.0  # for a batch of large events; a silent link is noticed far sooner
_WAITING_AT_ONCE = 32  # with larger batches, callers, Redis and this thread would only take turns
_EMITTED_AT_ONCE = 16  # while this thread runs a batch, callers who wait get no turn at the interpreter
_MOST_WARINESS = 255
_SLACK_BYTES = 1 << 20
_SLOW_JOB, _SLOW_AVERAGE = 0.002, 0.0005


class Batch:
    __slots__ = ("done", "job_started", "started", "to_do")

    def __init__(self, jobs: list[Job]) -> None:
        self.to_do, self.done = deque(jobs), list[Job]()
        self.started = self.job_started = perf_counter()

    def is_slow(self) -> bool:
        now, allowance = perf_counter(), _SLOW_JOB + _SLOW_AVERAGE * len(self.done)
        return now - self.job_started > _SLOW_JOB or now - self.started > allowance


class Reader:
    def __init__(
        self, lane: Lane, crew: Crew, stopping: threading.Event, on_work: Callable[[], None]
    ) -> None:
        self._lane, self._crew, self._stopping, self._on_work = lane, crew, stopping, on_work
        self._link: Link | None = None
        self._batch: Batch | None = None
        self._handover = threading.Lock()
        # After slow batches, ever more go straight to the crew before this thread tries one itself again.
        self._batches_for_crew = self._wariness = 0
        # Readers of all shards ask at once, so each asks for its share of the room.
        share = max(lane.settings.concurrency // len(lane.bus.shards), 8)
        self._most = min(share, _EMITTED_AT_ONCE if lane.is_emitted else _WAITING_AT_ONCE)
        self.is_reading = False

    def start(self) -> None:
        self.is_reading = True
        threading.Thread(target=self._serve, name=f"hookbus-{self._lane.label}", daemon=True).start()

    def slow_batch(self) -> Batch | None:
        return batch if (batch := self._batch) and batch.is_slow() else None

    def relieve(self, batch: Batch) -> None:
        """Does nothing if the batch is over."""
        with self._handover:
            if batch is not self._batch:
                return
            self._batch, self._batches_for_crew = None, self._wariness
            self._wariness = min(self._wariness * 2 + 1, _MOST_WARINESS)
        self.start()
        self._crew.start([*batch.done, *batch.to_do])

    def _serve(self) -> None:
        lane = self._lane
        done: list[Job] | None = []
        while done is not None:
            if not done and self._stopping.is_set():
                self.is_reading = False
                return
            entries = self._finish_and_read(done)
            if not entries:
                done = []
                continue
            jobs = lane.take(entries, lane.outages.persist(lane.heartbeat.fresh_rules))
            self._on_work()
            if self._batches_for_crew or not jobs:
                self._batches_for_crew = max(self._batches_for_crew - 1, 0)
                self._crew.start(jobs)
                done = []
            else:
                done = self._run(jobs)

    def _run(self, jobs: list[Job]) -> list[Job] | None:
        """The jobs that have an ending to write; or None if this thread was relieved meanwhile."""
        batch, job = Batch(jobs[1:]), jobs[0]
        self._batch = batch
        while self._crew.drive(job):
            with self._handover:
                is_relieved = batch is not self._batch
                if not is_relieved:
                    batch.done.append(job) if job.ending else self._lane.let_go(job)
                    if not batch.to_do:
                        self._batch, self._wariness = None, self._wariness // 2
                        return batch.done
                    job, batch.job_started = batch.to_do.popleft(), perf_counter()
            if is_relieved:
                self._crew.finish(job)
                return None
        self.relieve(batch)  # the job timed out, and goes on elsewhere
        return None

    def _finish_and_read(self, done: list[Job]) -> list[Entry]:
        lane, deadline = self._lane, monotonic() + _CALL_SECONDS
        read = self._read_command(lane.room() + len(done))
        if not (done or read):
            lane.slots.wait_for(lambda: lane.room() > 0, _BLOCK_MS / 1000)
            return []
        try:
            link = self._link = self._link or lane.bus.dialer.open(lane.shard, deadline)
            # Anyone can add a huge entry. Left unread, it comes back through tend.lua without its bulk.
            link.longest_value = lane.bus.known_limits.event_bytes + _SLACK_BYTES
            finish = [link.scripts.call(FINISH, lane.shard, lane.finish_arguments(done))] if done else []
            link.send(deadline, *finish, *read)
            if done:
                answers, finished, done = link.receive(deadline), done, []
                self._crew.start(lane.finished(finished, answers))
            return [Entry(*each) for each in entries_of(link.receive(deadline))] if read else []
        except HookbusError as error:
            self._link = None
            self._crew.start(done)  # they write their endings when they can
            lane.outages.pause_after(error)
            return []

    def _read_command(self, room: int) -> list[Command]:
        lane = self._lane
        if room <= 0 or self._stopping.is_set():
            return []
        how = ("COUNT", min(room, self._most), "BLOCK", _BLOCK_MS)
        return [("XREADGROUP", "GROUP", GROUP, lane.consumer, *how, "STREAMS", lane.key, ">")]
