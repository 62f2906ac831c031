"""How a worker's threads ride out trouble with Redis: say so once, pause, and try again."""

from __future__ import annotations

import random
import time
from collections.abc import Callable
from time import monotonic
from typing import TypeVar

import structlog

from hookbus.errors import HookbusError

Value = TypeVar("Value")

_LONGEST_PAUSE = 0.25
_REMINDER_SECONDS = 30.0

log = structlog.get_logger()


class Outages:
    """One for each process, so that all its threads make one log line of one outage."""

    def __init__(self) -> None:
        self._began: float | None = None
        self._last_error = self._last_logged = -_REMINDER_SECONDS

    def pause_after(self, error: HookbusError) -> None:
        now = self._last_error = monotonic()
        if self._began is None:
            self._began = now
        # A lost script or a moved slot passes at once, and is not worth a line.
        if now - self._began > _LONGEST_PAUSE and now - self._last_logged > _REMINDER_SECONDS:
            self._last_logged = now
            log.warning("Cannot work on the bus; trying again", error=str(error))
        time.sleep(min(now - self._began + 0.01, _LONGEST_PAUSE) * random.uniform(0.5, 1))

    def note_success(self) -> None:
        if self._began is not None and monotonic() - self._last_error > 1:
            if self._last_logged >= self._began:
                log.info("The bus is back", seconds=round(self._last_error - self._began, 1))
            self._began, self._last_logged = None, -_REMINDER_SECONDS

    def retry_until_connected(self, work: Callable[[], Value]) -> Value:
        """Do it, however long that takes. It must be safe to repeat."""
        while True:
            try:
                return work()
            except HookbusError as error:
                self.pause_after(error)
