"""A bus's limits. They are kept on the bus, so that all its clients agree."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from hookbus.errors import ConfigError

MIB = 1 << 20
DAY = 86_400

Unit = Literal["count", "bytes", "seconds"]


def _limit(default: int, unit: Unit, meaning: str, lowest: int = 1, highest: int = 1 << 46) -> Any:
    return field(default=default, metadata={"unit": unit, "meaning": meaning, "range": (lowest, highest)})


@dataclass(frozen=True)
class Limits:
    """Each field's metadata gives its `unit`, `meaning` and `range`. Shards share the totals evenly."""

    event_bytes: int = _limit(8 * MIB, "bytes", "One event, packed.", 1024, 256 * MIB)
    event_depth: int = _limit(100, "count", "Levels of nesting in an event's data.", 2, 200)
    backlog_entries: int = _limit(1_000_000, "count", "Unfinished events, in each of the two lanes.")
    backlog_bytes: int = _limit(512 * MIB, "bytes", "Unfinished events, in each of the two lanes.")
    recent_bytes: int = _limit(1024 * MIB, "bytes", "Verdicts that are kept for replies and duplicates.")
    remember: int = _limit(120, "seconds", "How long an event's id and verdict are kept.", 120, 30 * DAY)
    results_age: int = _limit(7 * DAY, "seconds", "Older results are trimmed.", 1, 3650 * DAY)
    results_bytes: int = _limit(512 * MIB, "bytes", "Past this, the oldest results are trimmed.", 65_536)
    dead_entries: int = _limit(10_000, "count", "Dead letters. At the cap, publishing is refused.")
    dead_bytes: int = _limit(256 * MIB, "bytes", "Dead letters. At the cap, publishing is refused.")
    dead_age: int = _limit(30 * DAY, "seconds", "Older dead letters are dropped, on record.", 1, 3650 * DAY)
    review_age: int = _limit(DAY, "seconds", "A review, or an unused approval, lapses.", 1, 365 * DAY)
    review_entries: int = _limit(10_000, "count", "Waiting reviews. Past this, a call is blocked.")
    review_bytes: int = _limit(256 * MIB, "bytes", "Kept reviews. Past this, a call is blocked.")
    state_keys: int = _limit(
        250_000, "count", "Values of `by` that one stateful hook keeps. Past this, it blocks new ones."
    )

    def __post_init__(self) -> None:
        for each in fields(self):
            lowest, highest = each.metadata["range"]
            value = getattr(self, each.name)
            if not isinstance(value, int) or not lowest <= value <= highest:
                raise ConfigError(f"{each.name} must be from {lowest:,} to {highest:,}, not {value!r}.")

    @classmethod
    def from_record(cls, record: Mapping[bytes, bytes]) -> Limits:
        names = (each.name for each in fields(cls))
        return cls(**{name: int(record[name.encode()]) for name in names if name.encode() in record})

    def for_meter(self, shard_count: int) -> list[str | int]:
        """Fields and values for a shard's meter, where the scripts read them."""
        totals = (
            "backlog_entries",
            "backlog_bytes",
            "recent_bytes",
            "results_bytes",
            "dead_entries",
            "dead_bytes",
        )
        values = {name: -(-getattr(self, name) // shard_count) for name in totals}
        values |= {name: getattr(self, name) for name in ("event_bytes", "remember")}
        return [part for name, value in values.items() for part in (f"limit:{name}", value)]


def format_bytes(count: float) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", MIB), ("KiB", 1024)):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + f" {unit}"
    return f"{count:.0f} bytes"
