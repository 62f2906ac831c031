"""What a worker counts between heartbeats. No name that an agent chose becomes a counter.

The counters, in the hashes `keys.metrics` and `keys.minute(...)`:

    status:STATUS           events that ended so
    latency:MS              events that a caller waited for, by the first bound that they were within
    latency_ms              the sum of those latencies
    retries                 attempts that failed and were put off for another
    step:OUTCOME:HANDLER    a handler's turns that ended so
    step_ms:HANDLER         the sum of their times
"""

from __future__ import annotations

import threading
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable

LATENCY_BOUNDS_MS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, float("inf"))
MOST_HANDLERS = 500  # the rest are counted as one
OTHER_HANDLERS = "(other)"


class Tally:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._named: set[str] = set()
        self._reset()

    def count(
        self, status: str | None, steps: Iterable[tuple[str, str, float]], latency_ms: float | None
    ) -> None:
        """One attempt. With no status, it is to be retried."""
        with self._lock:
            self._statuses[status] += 1
            if latency_ms is not None:
                self._latencies.append(latency_ms)
            self._steps += steps

    def take(self) -> dict[str, float]:
        """The counts since the last time. Adding up here keeps it off an event's path."""
        with self._lock:
            statuses, latencies, steps = self._statuses, self._latencies, self._steps
            self._reset()
        counters: defaultdict[str, float] = defaultdict(int)
        for status, count in statuses.items():
            counters[f"status:{status}" if status else "retries"] = count
        latencies.sort()
        for bound in LATENCY_BOUNDS_MS if latencies else ():
            within = bisect_right(latencies, bound)
            counters[f"latency:{bound}"] = within
            counters["latency_ms"] += sum(latencies[:within])
            del latencies[:within]
        times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for name, outcome, milliseconds in steps:
            times[name, outcome].append(milliseconds)
        for (name, outcome), each in times.items():
            counters[f"step:{outcome}:{self._label(name)}"] += len(each)
            counters[f"step_ms:{self._label(name)}"] += sum(each)
        return {name: round(value, 3) for name, value in counters.items() if value}

    def _reset(self) -> None:
        self._statuses: defaultdict[str | None, int] = defaultdict(int)
        self._latencies: list[float] = []
        self._steps: list[tuple[str, str, float]] = []

    def _label(self, name: str) -> str:
        if len(self._named) < MOST_HANDLERS:
            self._named.add(name)
        return name if name in self._named else OTHER_HANDLERS
