"""The workers of a bus and the policy that they run, as their heartbeats describe them."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hookbus.bus.bus import Bus
from hookbus.bus.policies import PolicyInfo

HEARTBEAT_VERSION = 1
SILENCE_SECONDS = 3  # after which a worker no longer counts as live


@dataclass(kw_only=True)
class WorkerInfo:
    """One worker process."""

    consumer: str
    host: str
    pid: int
    hooks: str  # the name of its HOOKS
    claim: str | None = None  # the same for all workers that run one policy; `hooks` if there is none
    policy: str | None = None  # the digest of the policy in force
    problem: str | None = None  # why it refused the latest change to the policy
    renaming_to: str | None = None  # the policy's new name, or "" for none, until all workers have read it
    registered: list[str] = field(default_factory=list)  # the names that it last read from the bus
    state: str = "serving"  # or "stopping", or "spare" for a quarantine process
    started_at: float = 0.0
    concurrency: int = 0
    in_hand: int = 0
    stuck_threads: int = 0
    memory_bytes: int = 0
    # Each with name, priority, mode, on_error, timeout, matcher, can_stop and keeps_state, and with its
    # owner, description and reviewers if it has them.
    handlers: list[dict[str, Any]] = field(default_factory=list)
    policy_info: PolicyInfo = field(default_factory=PolicyInfo)


@dataclass(frozen=True, kw_only=True)
class PolicyInForce(PolicyInfo):
    """The policy that most workers run. Secrets in it are masked, and `asdict` makes JSON of it."""

    digest: str | None
    hooks: str  # the name of the HOOKS
    handlers: list[dict[str, Any]]  # as in `WorkerInfo`
    enforces: bool  # whether any hook can stop or mask anything
    refusals: list[str]  # why workers refused the latest change, a mistake to an item
    other_digests: list[str | None]  # that some workers run, as they do during a deploy


class DataLoss(NamedTuple):
    """Redis lost its data, and workers put back this many freezes and registered hooks."""

    at: float
    freezes: int
    registered: int


def live_workers(bus: Bus) -> list[WorkerInfo]:
    keys, workers = bus.keys, []
    now_ms, margin_ms = bus.now() * 1000, SILENCE_SECONDS * 1000  # also ahead, for a clock that was set back
    for consumer in bus.call(keys, "ZRANGEBYSCORE", keys.workers, now_ms - margin_ms, now_ms + margin_ms):
        about, handlers, info = bus.call(
            keys, "HMGET", keys.worker(consumer.decode()), "about", "handlers", "policy"
        )
        if about:
            fields = _fields(WorkerInfo, about)
            fields |= {
                "handlers": json.loads(handlers or "[]"),
                "policy_info": PolicyInfo(**_fields(PolicyInfo, info)),
            }
            workers.append(WorkerInfo(**fields))
    return sorted(workers, key=lambda worker: (worker.host, worker.started_at, worker.pid))


def policy_in_force(workers: Sequence[WorkerInfo]) -> PolicyInForce | None:
    """Of the `live_workers`. None if there are none."""
    if not workers:
        return None
    digest, *others = (each for each, _ in Counter(worker.policy for worker in workers).most_common())
    usual = next(worker for worker in workers if worker.policy == digest)
    refusals = (line for worker in workers for line in (worker.problem or "").splitlines())
    return PolicyInForce(
        **vars(usual.policy_info),
        digest=digest,
        hooks=usual.hooks,
        handlers=usual.handlers,
        enforces=any(each["mode"] != "shadow" and each.get("can_stop", True) for each in usual.handlers),
        refusals=list(dict.fromkeys(refusals)),
        other_digests=others,
    )


def latest_data_loss(bus: Bus) -> DataLoss | None:
    """If there was one in the last day."""
    if not (stored := bus.call(bus.keys, "GET", bus.keys.prefix + "data-loss")):
        return None
    at_ms, counts = stored.split(b" ", 1)
    return DataLoss(int(at_ms) / 1000, *map(json.loads(counts).get, DataLoss._fields[1:]))


def _fields(kind: type[WorkerInfo | PolicyInfo], stored: bytes | None) -> dict[str, Any]:
    """A newer worker may say more than is known here."""
    known = {each.name for each in dataclasses.fields(kind)}
    return {name: value for name, value in json.loads(stored or "{}").items() if name in known}
