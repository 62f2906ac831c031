"""A worker's settings, and the fixed times that its parts agree on."""

from __future__ import annotations

from dataclasses import dataclass, field

TICK = 0.25  # between heartbeats, lease renewals and looks for abandoned events
HANDLER_SECONDS = 30.0  # for a handler with no timeout of its own
LONGEST_BACKOFF = 60.0
GRACE_SECONDS = HANDLER_SECONDS + 5  # to finish what is in hand, when told to stop
CRASHES_TO_DEAD_LETTER = 3


@dataclass(frozen=True, kw_only=True)
class WorkerSettings:
    url: str | None = field(default=None, repr=False)
    namespace: str | None = None
    processes: int = 1
    concurrency: int = 64
    retries: int = 3
    retry_delay: float = 0.2
    lease: float = 10.0
    replace: bool = False
    log_level: str = "info"
