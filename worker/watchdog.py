"""Watches the clock for the threads that cannot: it relieves a slow reader, and times out a hung turn."""

from __future__ import annotations

import threading
import time

from hookbus.worker.crew import Crew
from hookbus.worker.lane import Lane
from hookbus.worker.reader import Reader

_LOOK_SECONDS = 0.004
_SECOND_LOOK_SECONDS, _JOBS_IN_THAT_TIME = 0.001, 2
_LOOKS_TO_A_TIMEOUT_CHECK = 2
_QUIET_CHECKS_TO_SLEEP = 4


class Watchdog:
    """Sleeps while there is no work, so that an idle worker costs nothing."""

    def __init__(self, crew: Crew) -> None:
        self._crew = crew
        self._work = threading.Event()
        self._saw_work = False

    def note_work(self) -> None:
        """Call this after jobs were taken in hand."""
        self._saw_work = True
        if not self._work.is_set():
            self._work.set()

    def watch(self, lanes: list[Lane], readers: list[Reader]) -> None:
        while self._work.wait():
            quiet_checks = 0
            while quiet_checks < _QUIET_CHECKS_TO_SLEEP:
                self._saw_work = False
                for _ in range(_LOOKS_TO_A_TIMEOUT_CHECK):
                    time.sleep(_LOOK_SECONDS)
                    _relieve_the_slow(readers)
                jobs = [job for lane in lanes for job in list(lane.in_hand.values())]
                self._crew.time_out_overdue(jobs)
                quiet_checks = 0 if jobs or self._saw_work else quiet_checks + 1
            self._work.clear()
            if self._saw_work:
                self._work.set()


def _relieve_the_slow(readers: list[Reader]) -> None:
    """A reader that only had to wait for a processor looks slow too. A second look tells them apart."""
    slow = [(reader, batch, len(batch.to_do)) for reader in readers if (batch := reader.slow_batch())]
    if slow:
        time.sleep(_SECOND_LOOK_SECONDS)
    for reader, batch, were_left in slow:
        if were_left - len(batch.to_do) < _JOBS_IN_THAT_TIME:
            reader.relieve(batch)
