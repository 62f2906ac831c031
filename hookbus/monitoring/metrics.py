"""What the whole fleet has counted: in all, or minute by minute for the last day.

Workers add to the counters with each heartbeat. worker/tally.py lists them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, get_args

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.scripts import Script
from hookbus.chain.result import StepOutcome
from hookbus.errors import ConfigError
from hookbus.worker.tally import LATENCY_BOUNDS_MS

STATUSES = ("allowed", "blocked", "pending", "failed", "expired")  # the others never reach a worker
OUTCOMES: tuple[str, ...] = get_args(StepOutcome)
KEPT_MINUTES = 24 * 60

_MINUTES = Script(__file__, "minutes")
_MINUTES_A_CALL = 30  # so that no call holds up the server
_LATENCY_FIELDS = [f"latency:{bound}" for bound in LATENCY_BOUNDS_MS]
_EVENT_FIELDS = [*(f"status:{status}" for status in STATUSES), *_LATENCY_FIELDS, "latency_ms", "retries"]


@dataclass
class HandlerCounts:
    outcomes: Counter[str] = field(default_factory=Counter)  # "shadowed" counts would-be blocks
    total_ms: float = 0.0

    @property
    def runs(self) -> int:
        return self.outcomes.total()

    @property
    def errors(self) -> int:
        return self.outcomes["error"] + self.outcomes["timeout"]

    @property
    def mean_ms(self) -> float | None:
        return self.total_ms / self.runs if self.runs else None

    def to_dict(self) -> dict[str, Any]:
        outcomes = {outcome: self.outcomes[outcome] for outcome in OUTCOMES}
        return {"runs": self.runs, **outcomes, "total_ms": self.total_ms, "mean_ms": self.mean_ms}


@dataclass(frozen=True)
class Counts:
    """The counts of some stretch of time. Latencies are of the events that a caller waited for."""

    statuses: dict[str, int]  # has every one of STATUSES
    retries: int
    latencies: dict[float, int]  # by the first bound, in milliseconds, that they were within
    latency_total_ms: float
    handlers: dict[str, HandlerCounts]

    @classmethod
    def of(cls, counters: Mapping[str, float]) -> Counts:
        return cls(
            {status: int(counters.get(f"status:{status}", 0)) for status in STATUSES},
            int(counters.get("retries", 0)),
            {bound: int(counters.get(f"latency:{bound}", 0)) for bound in LATENCY_BOUNDS_MS},
            counters.get("latency_ms", 0.0),
            _by_handler(counters),
        )

    @property
    def events(self) -> int:
        return sum(self.statuses.values())

    @property
    def block_rate(self) -> float | None:
        """The share of events that did not end allowed."""
        return 1 - self.statuses["allowed"] / self.events if self.events else None

    def latency_ms(self, quantile: float) -> float | None:
        """An estimate, made as Prometheus makes it: evenly spread between two bounds."""
        rank, lower = quantile * sum(self.latencies.values()), 0.0
        for upper, count in self.latencies.items():
            if count and rank <= count:
                return lower if math.isinf(upper) else round(lower + (upper - lower) * rank / count, 3)
            rank, lower = rank - count, upper
        return None

    def to_dict(self) -> dict[str, Any]:
        return {
            "events": self.events,
            "statuses": self.statuses,
            "block_rate": self.block_rate,
            "retries": self.retries,
            "latency_ms": {f"p{percent}": self.latency_ms(percent / 100) for percent in (50, 95, 99)},
            "handlers": {name: counts.to_dict() for name, counts in self.handlers.items()},
        }


class Period(NamedTuple):
    start: int  # on the server's clock, in seconds
    seconds: float  # the newest period is still going on, so it has fewer
    counts: Counts

    @property
    def rate(self) -> float:
        """Events a second."""
        return self.counts.events / max(self.seconds, 1)

    def to_dict(self) -> dict[str, Any]:
        return {"start": self.start, "seconds": self.seconds, "rate": self.rate, **self.counts.to_dict()}


def read_totals(bus: Bus) -> Counts:
    """All since the bus was made. After thirty days with no event, they start again."""
    return Counts.of(_added([bus.call(bus.keys, "HGETALL", bus.keys.metrics)]))


def read_recent(bus: Bus, minutes: int = 60) -> Period:
    """The last minutes as one period, with each handler's counts."""
    now = bus.now()
    first = _first_minute(now, minutes)
    return Period(first * 60, now - first * 60, Counts.of(_added(_read_minutes(bus, first, now, []))))


def read_series(bus: Bus, minutes: int = 60, *, step: int = 1) -> list[Period]:
    """The last minutes, in periods of `step` minutes, oldest first and with no gaps. Without handlers."""
    if step < 1:
        raise ConfigError(f"A step is at least one minute, not {step}.")
    now = bus.now()
    first = _first_minute(now, minutes)
    first = min(first + -first % step, int(now // 60) // step * step)  # periods stay put as time passes
    found, periods = [*_read_minutes(bus, first, now, _EVENT_FIELDS)], []
    for offset in range(0, len(found), step):
        start, counters = (first + offset) * 60, _added(found[offset : offset + step])
        periods.append(Period(start, min(step * 60, now - start), Counts.of(counters)))
    return periods


def _first_minute(now: float, minutes: int) -> int:
    if not 1 <= minutes <= KEPT_MINUTES:
        raise ConfigError(f"Counts are kept for a day. Ask for 1 to {KEPT_MINUTES} minutes, not {minutes}.")
    return int(now // 60) - minutes + 1


def _read_minutes(bus: Bus, first: int, now: float, fields: list[str]) -> Iterator[Any]:
    last = int(now // 60)
    for start in range(first, last + 1, _MINUTES_A_CALL):
        yield from bus.run(_MINUTES, bus.keys, start, min(start + _MINUTES_A_CALL - 1, last), *fields)


def _added(hashes: Iterable[Any]) -> dict[str, float]:
    counters: dict[str, float] = {}
    for each in hashes:
        for key, value in as_dict(each).items():
            name = key.decode(errors="replace")
            counters[name] = counters.get(name, 0.0) + float(value)
    return counters


def _by_handler(counters: Mapping[str, float]) -> dict[str, HandlerCounts]:
    handlers: dict[str, HandlerCounts] = {}
    for counter, value in counters.items():
        kind, _, rest = counter.partition(":")
        if kind == "step":
            outcome, _, name = rest.partition(":")
            handlers.setdefault(name, HandlerCounts()).outcomes[outcome] += int(value)
        elif kind == "step_ms":
            handlers.setdefault(rest, HandlerCounts()).total_ms += value
    return dict(sorted(handlers.items()))
