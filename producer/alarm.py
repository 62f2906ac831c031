"""One timer for many deadlines. A timer for each call is a large part of what a call costs."""

from __future__ import annotations

import math
from asyncio import AbstractEventLoop, TimerHandle
from collections.abc import Callable
from time import monotonic


class Alarm:
    """Rings once, at the earliest time that it was set by. `ring` gets the time, and may set it again."""

    def __init__(self, loop: AbstractEventLoop, ring: Callable[[float], None]) -> None:
        self._loop, self._ring = loop, ring
        self._timer: TimerHandle | None = None
        self._due = math.inf

    def set_by(self, deadline: float) -> None:
        if deadline < self._due:
            self.cancel()
            self._due, self._timer = deadline, self._loop.call_later(deadline - monotonic(), self._go_off)

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._due, self._timer = math.inf, None

    def _go_off(self) -> None:
        now = max(monotonic(), self._due)  # a loop's timers may be a little early
        self.cancel()
        self._ring(now)
