"""One lane of one shard, as one worker process sees it: the jobs in hand, and what it writes for them."""

from __future__ import annotations

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter

from hookbus.bus.bus import Bus
from hookbus.bus.clock import ServerClock
from hookbus.bus.keys import EMITTED, Shard
from hookbus.bus.scripts import Argument, Script
from hookbus.worker.ending import Ending
from hookbus.worker.entry import Entry
from hookbus.worker.heartbeat import Heartbeat
from hookbus.worker.job import DONE, TOO_LATE, Job
from hookbus.worker.outages import Outages
from hookbus.worker.reports import report_ending
from hookbus.worker.rules import Rules
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.slots import Slots
from hookbus.worker.tally import Tally

FINISH = Script(__file__, "finish")
_MOST_AT_ONCE = 512  # Lua's `unpack` gives up near 8,000 values

_SAVE_PROGRESS = Script(__file__, "save_progress")


@dataclass(eq=False, kw_only=True)
class Lane:
    name: str
    shard: Shard
    consumer: str
    bus: Bus
    settings: WorkerSettings
    clock: ServerClock
    heartbeat: Heartbeat
    slots: Slots
    tally: Tally
    outages: Outages
    retry_saved: threading.Event
    in_hand: dict[bytes, Job] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.key, self.is_emitted = self.shard.prefix + self.name, self.name == EMITTED
        self.label = f"{self.name[0]}{self.shard.number}"
        self._unwritten: list[Job] = []
        self._writing = threading.Lock()

    def room(self) -> int:
        return self.slots.room(self.is_emitted)

    def take(self, entries: list[Entry], rules: Rules) -> list[Job]:
        """Jobs for those that are not in hand already. Their leases are renewed from now on."""
        jobs = [Job(self, entry, rules) for entry in entries]
        jobs = [job for job in jobs if self.in_hand.setdefault(job.entry.id, job) is job]
        self.slots.change(self.is_emitted, len(jobs))
        return jobs

    def drop(self, jobs: list[Job]) -> None:
        for job in jobs:
            del self.in_hand[job.entry.id]
        self.slots.change(self.is_emitted, -len(jobs))

    def finish_arguments(self, jobs: list[Job]) -> list[Argument]:
        arguments: list[Argument] = [self.name, self.consumer, self.heartbeat.rules.limits.remember * 1000]
        for job in jobs:
            assert job.ending is not None
            arguments += job.entry.finish_arguments(job.ending)
        return arguments

    def finished(self, jobs: list[Job], answers: list[int]) -> list[Job]:
        """Take in what finish.lua answered. Returns the jobs that have more turns to take."""
        now_ms, not_over = self.clock.to_server(perf_counter()), []
        for job, answer in zip(jobs, answers, strict=True):
            if answer == DONE:
                report_ending(job, None if self.is_emitted else max(now_ms - job.entry.time_ms, 0))
                if not job.is_unsettled:
                    continue
            if answer == TOO_LATE:
                job.expire()
            else:
                job.turns = job.refund()
            not_over.append(job)
        self.drop([job for job in jobs if job not in not_over] if not_over else jobs)
        return not_over

    def finish(self, job: Job, go_on_with: Callable[[list[Job]], None]) -> None:
        """Write an ending; or leave it to the thread that is writing now, which takes all that gather."""
        self._unwritten.append(job)
        while self._unwritten and self._writing.acquire(blocking=False):
            if jobs := self._unwritten[:_MOST_AT_ONCE]:
                del self._unwritten[: len(jobs)]
                write = partial(self.bus.run, FINISH, self.shard, *self.finish_arguments(jobs))
                go_on_with(self.finished(jobs, self.outages.persist(write)))
            self._writing.release()

    def save_progress(self, entry: Entry, ending: Ending | None, retry_in: float | None = None) -> int:
        delay = "" if retry_in is None else round(retry_in * 1000)
        arguments = (
            self.name,
            self.consumer,
            entry.id,
            entry.deadline_for(ending),
            entry.progress(ending),
            delay,
        )
        return int(self.outages.persist(lambda: self.bus.run(_SAVE_PROGRESS, self.shard, *arguments)))

    def let_go(self, job: Job) -> None:
        """For a job with no ending to write: it waits for a retry, or another worker has it."""
        self.drop([job])
        self.retry_saved.set()
