"""The workers of a bus, as their heartbeats describe them."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from typing import Any

from hookbus.bus.bus import Bus

HEARTBEAT_VERSION = 1
SILENCE_SECONDS = 3  # after which a worker no longer counts as live


@dataclass(kw_only=True)
class WorkerInfo:
    """One worker process."""

    consumer: str
    host: str
    pid: int
    hooks: str  # the name of its HOOKS
    policy: str | None = None  # the digest of the policy in force
    problem: str | None = None  # why it refused the latest change to the policy
    registered: list[str] = field(default_factory=list)  # the names that it last read from the bus
    state: str = "serving"  # or "stopping", or "spare" for a process that runs suspects alone
    started_at: float = 0.0
    concurrency: int = 0
    in_hand: int = 0
    stuck_threads: int = 0
    memory_bytes: int = 0
    handlers: list[dict[str, Any]] = field(default_factory=list)  # name, priority, mode, on_error, matcher


_FIELDS = {each.name for each in dataclasses.fields(WorkerInfo)}


def live_workers(bus: Bus) -> list[WorkerInfo]:
    keys, workers = bus.keys, []
    since_ms = (bus.now() - SILENCE_SECONDS) * 1000
    for consumer in bus.call(keys, "ZRANGEBYSCORE", keys.workers, since_ms, "+inf"):
        about, handlers = bus.call(keys, "HMGET", keys.worker(consumer.decode()), "about", "handlers")
        if about:
            fields = {name: value for name, value in json.loads(about).items() if name in _FIELDS}
            workers.append(WorkerInfo(**fields | {"handlers": json.loads(handlers or "[]")}))
    return sorted(workers, key=lambda worker: (worker.host, worker.started_at, worker.pid))
