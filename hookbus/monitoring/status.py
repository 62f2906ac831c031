"""How a bus is doing, all shards as one. `risks.py` says what in it should worry an operator."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

from hookbus.access.activity import Refused, refusal_counts
from hookbus.access.tokens import Token, list_tokens
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import (
    DataLoss,
    PolicyInForce,
    WorkerInfo,
    latest_data_loss,
    live_workers,
    policy_in_force,
)
from hookbus.bus.freezes import Freeze, freezes
from hookbus.bus.keys import EMITTED, WAITING, Shard
from hookbus.bus.limits import Limits
from hookbus.bus.reviews import count_waiting_reviews
from hookbus.bus.scripts import Script
from hookbus.bus.usage import Usage, read_usage
from hookbus.handlers.budget import Spending, spending
from hookbus.handlers.toolkit.state_script import HeldKeys, held_keys
from hookbus.monitoring.acknowledgements import Acknowledgement, read_acknowledgements
from hookbus.monitoring.alerts import AlertState, read_alert_state
from hookbus.monitoring.lag import Lags, read_lags
from hookbus.monitoring.metrics import Counts, Period, read_recent, read_totals
from hookbus.monitoring.servers import ServerInfo, read_servers

RECENT_MINUTES = 5

_GAUGES = Script(__file__, "gauges")


class LaneGauges(NamedTuple):
    """A lane's unfinished events."""

    backlog: int  # that no worker has taken yet
    in_hand: int
    retrying: int  # that wait for another attempt
    bytes: int
    oldest_seconds: float

    @property
    def unfinished(self) -> int:
        return self.backlog + self.in_hand + self.retrying


class Gauges(NamedTuple):
    """The numbers of one shard, or of all."""

    lanes: dict[str, LaneGauges]
    dead_letters: int
    dead_bytes: int
    results: int
    results_gave_way_at: float  # when results were last trimmed because Redis was full


@dataclass(frozen=True, kw_only=True)
class Status:
    """Nothing in it holds a password."""

    address: str
    namespace: str
    now: float
    workers: list[WorkerInfo]
    shards: list[Gauges]
    reviews: int
    freezes: list[Freeze]
    limits: Limits
    servers: list[ServerInfo]
    totals: Counts
    recent: Period
    alerts: AlertState
    usage: Usage
    lags: Lags
    spending: list[Spending]
    state_keys: dict[str, HeldKeys]  # by hook
    refused_tokens: dict[Refused, int]
    tokens: list[Token]
    data_loss: DataLoss | None
    acknowledged: dict[str, Acknowledgement]

    @property
    def policy(self) -> PolicyInForce | None:
        return policy_in_force([worker for worker in self.workers if worker.state == "serving"])

    @property
    def handler_count(self) -> int:
        return len({handler["name"] for worker in self.workers for handler in worker.handlers})

    @property
    def total(self) -> Gauges:
        lanes, *counts, gave_way = zip(*self.shards, strict=True)
        together = {name: _together([each[name] for each in lanes]) for name in (WAITING, EMITTED)}
        return Gauges._make([together, *map(sum, counts), max(gave_way)])

    def to_dict(self) -> dict[str, Any]:
        total, policy = self.total, self.policy
        unfinished = _together([*total.lanes.values()])
        return {
            "address": self.address,
            "namespace": self.namespace,
            "shards": len(self.shards),
            "workers": [asdict(worker) for worker in self.workers],
            "handler_count": self.handler_count,
            "totals": self.totals.to_dict(),
            "recent": self.recent.to_dict(),
            "alerts": self.alerts._asdict(),
            "backlog": unfinished.backlog,
            "in_hand": unfinished.in_hand,
            "retries_waiting": unfinished.retrying,
            "oldest_seconds": unfinished.oldest_seconds,
            "lanes": {name: lane._asdict() for name, lane in total.lanes.items()},
            "dead_letters": total.dead_letters,
            "results": total.results,
            "reviews_waiting": self.reviews,
            "freezes": [each._asdict() for each in self.freezes],
            "servers": [asdict(server) for server in self.servers],
            "now": self.now,
            "policy": policy and asdict(policy),
            "caps": [asdict(cap) for cap in self.usage.caps.values()],
            "agents": [asdict(each) | {"noisy": each.is_noisy} for each in self.usage.sources],
            "refused_tokens": self.refused_tokens,
            "spending": [asdict(row) for row in self.spending],
            "lag": asdict(self.lags),
        }


def read_status(bus: Bus) -> Status:
    bus.load()
    now, workers = bus.now(), live_workers(bus)
    stateful = sorted(
        {each["name"] for worker in workers for each in worker.handlers if each.get("keeps_state")}
    )
    return Status(
        address=str(bus.address),
        namespace=bus.namespace,
        now=now,
        workers=workers,
        shards=[_read_shard(bus, shard) for shard in bus.shards],
        reviews=count_waiting_reviews(bus),
        freezes=freezes(bus),
        limits=bus.limits,
        servers=read_servers(bus),
        totals=read_totals(bus),
        recent=read_recent(bus, RECENT_MINUTES),
        alerts=read_alert_state(bus),
        usage=read_usage(bus),
        spending=[row for hook in stateful for row in spending(bus, hook)],
        state_keys={hook: held_keys(bus, hook) for hook in stateful},
        lags=read_lags(bus, now),
        refused_tokens=refusal_counts(bus),
        tokens=list_tokens(bus),
        data_loss=latest_data_loss(bus),
        acknowledged=read_acknowledgements(bus),
    )


def _read_shard(bus: Bus, shard: Shard) -> Gauges:
    waiting, emitted, *counts, gave_way_ms = bus.run(_GAUGES, shard)
    lanes = {WAITING: waiting, EMITTED: emitted}
    in_seconds = {name: LaneGauges._make([*lane[:-1], lane[-1] / 1000]) for name, lane in lanes.items()}
    return Gauges._make([in_seconds, *counts, gave_way_ms / 1000])


def _together(lanes: list[LaneGauges]) -> LaneGauges:
    *counts, ages = zip(*lanes, strict=True)
    return LaneGauges._make([*map(sum, counts), max(ages)])
