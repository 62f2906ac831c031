"""Log lines that callers can cause, and so must not be able to flood the log with."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from time import monotonic

QUIET_SECONDS = 60


class QuietLog:
    """Writes each kind of line once a minute, with the `count` of times that it stands for."""

    def __init__(self) -> None:
        self._quiet_until: dict[Hashable, float] = {}
        self._counts: Counter[Hashable] = Counter()

    def write(self, level: Callable[..., None], event: str, kind: Hashable = None, **fields: object) -> None:
        """`kind` tells apart the lines of one event. It must not be of the caller's choosing."""
        key = event, kind
        self._counts[key] += 1
        if monotonic() >= self._quiet_until.get(key, 0):
            self._quiet_until[key] = monotonic() + QUIET_SECONDS
            level(event, count=self._counts.pop(key), **fields)
