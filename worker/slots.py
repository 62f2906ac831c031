"""How much a worker process takes on. What it has no room for stays on the bus, for other workers."""

from __future__ import annotations

import threading
from collections.abc import Callable


class Slots:
    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.in_hand = self._emitted_in_hand = 0
        self._most_emitted = max(1, concurrency * 3 // 4)  # the rest is kept for callers who wait
        self._lock = threading.Lock()
        self._freed = threading.Condition(self._lock)
        self._sleepers = 0

    def room(self, is_emitted: bool) -> int:
        """Each lane may always have one in hand, so that neither starves."""
        emitted, waiting = self._emitted_in_hand, self.in_hand - self._emitted_in_hand
        if is_emitted:
            return min(self._most_emitted, max(self.concurrency - waiting, 1)) - emitted
        return max(self.concurrency - emitted, 1) - waiting

    def change(self, is_emitted: bool, count: int) -> None:
        with self._lock:
            self.in_hand += count
            if is_emitted:
                self._emitted_in_hand += count
            if self._sleepers and count < 0:
                self._freed.notify_all()

    def wait_for(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Wait until enough has been finished for the condition to hold."""
        with self._lock:
            self._sleepers += 1
            try:
                return self._freed.wait_for(condition, timeout)
            finally:
                self._sleepers -= 1
