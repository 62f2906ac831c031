"""What a worker counts between heartbeats. No name that an agent chose becomes a counter.

The counters, in the hashes `keys.metrics` and `keys.minute(...)`:

    status:STATUS           events that ended so
    latency:MS              events that a caller waited for, by the first bound that they were within
    latency_ms              the sum of those latencies
    retries                 attempts that failed and were put off for another
    step:OUTCOME:HANDLER    a handler's steps that ended so
    step_ms:HANDLER         the sum of their times
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from itertools import chain

LATENCY_BOUNDS_MS = (1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, float("inf"))
MOST_HANDLERS = 500  # the rest are counted as one
OTHER_HANDLERS = "(other)"


class Tally:
    def __init__(self) -> None:
        # Each attempt's status (None if it is to be retried), its steps, and its caller's latency if any.
        self.attempts: deque[tuple[str | None, Sequence[tuple[str, str, float]], float | None]] = deque()
        self._named: set[str] = set()

    def take(self) -> dict[str, float]:
        """The counts since the last time. Adding up here keeps it off an event's path."""
        if not (attempts := [self.attempts.popleft() for _ in range(len(self.attempts))]):
            return {}
        statuses, all_steps, latencies = zip(*attempts, strict=True)
        counters: defaultdict[str, float] = defaultdict(int)
        for status, count in Counter(statuses).items():
            counters[f"status:{status}" if status else "retries"] = count
        for latency, count in Counter(latencies).items():
            if latency is not None:
                counters[f"latency:{LATENCY_BOUNDS_MS[bisect_left(LATENCY_BOUNDS_MS, latency)]}"] += count
                counters["latency_ms"] += latency * count
        times: defaultdict[tuple[str, str], list[float]] = defaultdict(list)
        for name, outcome, milliseconds in chain.from_iterable(all_steps):
            times[name, outcome].append(milliseconds)
        for (name, outcome), each in times.items():
            counters[f"step:{outcome}:{self._label(name)}"] += len(each)
            counters[f"step_ms:{self._label(name)}"] += sum(each)
        return {name: round(value, 3) for name, value in counters.items() if value}

    def _label(self, name: str) -> str:
        if len(self._named) < MOST_HANDLERS:
            self._named.add(name)
        return name if name in self._named else OTHER_HANDLERS
