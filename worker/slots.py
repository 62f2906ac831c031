"""How much a worker process takes on, and how sources share that.

The rule is that of every cap (`has_room` in shared.lua): a source may take a slot while ten times the free
slots are more than it holds. Alone it gets ten elevenths, which is 59 of 64. The rest is kept for sources
that hold less.
"""

from __future__ import annotations

import heapq
import math
import random
import threading
from collections.abc import Callable, Mapping


class Slots:
    def __init__(self, concurrency: int) -> None:
        self.concurrency = concurrency
        self.in_hand = self._emitted = 0
        # One source's emitted events get three quarters. The rest is kept for callers who wait.
        self._emitted_tenths = min(11 * (concurrency * 3 // 4), 10 * (concurrency - 1))
        self._by_source: dict[str, int] = {}
        self._lock = threading.RLock()
        self._freed = threading.Condition(self._lock)
        self._sleepers = 0

    def room(self, is_emitted: bool, own: int = 0) -> int:
        """For a source that holds `own`. Each lane may always have one in hand, so that neither starves."""
        tenths_free, in_lane = 10 * (self.concurrency - self.in_hand), self.in_hand - self._emitted
        if is_emitted:
            tenths_free, in_lane = min(tenths_free, self._emitted_tenths - 10 * self._emitted), self._emitted
        # Each slot taken is one less free and one more held, which narrows the rule's margin by eleven.
        return max(math.ceil((tenths_free - own) / 11), 1 - in_lane)

    def room_for_any(self, is_emitted: bool) -> int:
        """How many more it can take, whichever source they are from."""
        with self._lock:
            return self.room(is_emitted, max(self._by_source.values(), default=0))

    def take(self, is_emitted: bool, sources: list[str]) -> list[bool]:
        """A slot for each of these events whose source has room."""
        with self._lock:
            if len(sources) <= self.room(is_emitted, self.in_hand):
                self.add(is_emitted, sources)
                return [True] * len(sources)
            return [self._take_one(is_emitted, source) for source in sources]

    def reserve(self, is_emitted: bool, deferred: Mapping[str, int]) -> list[str]:
        """Slots for as many deferred events as fit. Each goes to the source that holds the fewest."""
        taken: list[str] = []
        with self._lock:
            if self.room(is_emitted) <= 0:
                return taken
            turns = [
                (self._by_source.get(each, 0), random.random(), each, left) for each, left in deferred.items()
            ]
            heapq.heapify(turns)
            while turns and self._take_one(is_emitted, turns[0][2]):
                own, luck, source, left = heapq.heappop(turns)
                taken.append(source)
                if left > 1:
                    heapq.heappush(turns, (own + 1, luck, source, left - 1))
        return taken

    def add(self, is_emitted: bool, sources: list[str]) -> None:
        by_source = self._by_source
        with self._lock:
            for source in sources:
                by_source[source] = by_source.get(source, 0) + 1
            self.in_hand += len(sources)
            self._emitted += len(sources) * is_emitted

    def free(self, is_emitted: bool, sources: list[str]) -> None:
        by_source = self._by_source
        with self._lock:
            for source in sources:
                if own := by_source.pop(source) - 1:
                    by_source[source] = own
            self.in_hand -= len(sources)
            self._emitted -= len(sources) * is_emitted
            if self._sleepers:
                self._freed.notify_all()

    def wait_for(self, condition: Callable[[], bool], timeout: float) -> bool:
        """Wait until enough has been finished for the condition to hold."""
        with self._lock:
            self._sleepers += 1
            try:
                return self._freed.wait_for(condition, timeout)
            finally:
                self._sleepers -= 1

    def _take_one(self, is_emitted: bool, source: str) -> bool:
        if has_room := self.room(is_emitted, self._by_source.get(source, 0)) > 0:
            self.add(is_emitted, [source])
        return has_room
