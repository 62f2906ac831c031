"""The threads that take jobs' turns, and the timeouts that leave a hung one behind."""

from __future__ import annotations

from time import perf_counter

import structlog

from hookbus.chain.run import Turn
from hookbus.errors import describe
from hookbus.logs import in_hand
from hookbus.worker.job import Job
from hookbus.worker.pool import Pool
from hookbus.worker.refunds import refund_late_turn
from hookbus.worker.slots import Slots

log = structlog.get_logger()


class Crew:
    def __init__(self, slots: Slots) -> None:
        self._tokens = slots.tokens
        self._pool = Pool(self._see_through, "hookbus-job")
        self._stuck: dict[Turn, float] = {}  # by when each timed out

    @property
    def stuck_threads(self) -> int:
        return len(self._stuck)

    def stuck_for(self, seconds: float) -> int:
        now = perf_counter()
        return sum(now - since > seconds for since in list(self._stuck.values()))

    def start(self, jobs: list[Job]) -> None:
        """See the jobs through on other threads, none waiting for another."""
        if jobs:
            self._pool.start(jobs)

    def finish(self, job: Job) -> None:
        if job.ending is None:
            job.lane.let_go(job)
        else:
            job.lane.finish(job, self.start)

    def drive(self, job: Job) -> bool:
        """Take the job's turns on this thread. False if one timed out, and the job went on without us."""
        self._tokens.get()
        in_hand.set(job.about)
        try:
            if not self._take_turns(job):
                return False
        except Exception as error:
            # A handler can leave an event in any state, and that must cost only itself.
            log.exception("Cannot conclude the event")
            job.turns = job.write_off(f"The event could not be concluded: {describe(error)}")
            self._take_turns(job)
        finally:
            in_hand.set(None)
        self._tokens.put(None)
        return True

    def time_out_overdue(self, jobs: list[Job]) -> None:
        now = perf_counter()
        for job in jobs:
            for turn in job.running[:]:
                if now - turn.started > job.time_limit(turn):
                    self._time_out(job, turn)

    def _see_through(self, job: Job) -> None:
        if self.drive(job):
            self.finish(job)

    def _take_turns(self, job: Job) -> bool:
        running = job.running
        for turn in job.turns:
            error = None
            running.append(turn)
            try:
                if (returned := turn.call(job.run.event)) is not None:
                    turn.handler.complete(returned, job.time_limit(turn) - (perf_counter() - turn.started))
            except BaseException as raised:
                error = raised
            try:
                running.remove(turn)
            except ValueError:
                self._stuck.pop(turn, None)
                refund_late_turn(job, turn)
                return False
            # The watchdog cannot act while a handler holds the interpreter, and a loop may cancel first.
            may_be_late = error or turn.handler.timeout
            if may_be_late and perf_counter() - turn.started >= (limit := job.time_limit(turn)):
                error = turn.timed_out(limit)
            job.run.end_turn(turn, error)
        return True

    def _time_out(self, job: Job, turn: Turn) -> None:
        self._stuck[turn] = perf_counter()
        try:
            job.running.remove(turn)
        except ValueError:  # it ended just now
            self._stuck.pop(turn, None)
            return
        job.time_out(turn)
        self._tokens.put(None)  # on behalf of the thread that is left behind
        self.start([job])
