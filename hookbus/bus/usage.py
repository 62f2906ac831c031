"""How full each of a bus's caps is, and which sources cause the load."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

from hookbus.bus.bus import Bus
from hookbus.bus.keys import DEFERRED, HELD, LANES
from hookbus.bus.scripts import Script

_SHARD = Script(__file__, "shard_usage")
_REVIEWS = Script(__file__, "asking_usage", uses=["reviews"])
_NOISY_SHARE = 0.5  # of a cap
_NOISY_DEFERRED = 32  # a few are deferred for a moment in any burst


@dataclass(slots=True)
class CapUsage:
    """`name` is such as `emitted_bytes`, and `limit` is the field of `Limits` that caps it.

    `fraction` is that of the fullest shard. One source is refused from ten elevenths on.
    """

    name: str
    limit: str
    used: int = 0
    fraction: float = 0.0


@dataclass(slots=True)
class SourceUsage:
    """One source's load. Events with no source count as the source ""."""

    source: str
    deferred: int = 0  # events that wait because it has its share of the workers already
    worker_seconds: float = 0.0  # for which its events ran, in about the last `remember` seconds
    worker_share: float = 0.0  # of all sources' seconds
    caps: dict[str, float] = field(default_factory=dict)  # by name, the fraction that it holds

    @property
    def is_noisy(self) -> bool:
        return self.deferred >= _NOISY_DEFERRED or max(self.caps.values(), default=0) >= _NOISY_SHARE


@dataclass(slots=True)
class Usage:
    """`sources` has the largest users only, noisy ones first. `deferred` and `held` are by lane."""

    caps: dict[str, CapUsage] = field(default_factory=dict)
    sources: list[SourceUsage] = field(default_factory=list)
    deferred: Counter[str] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)  # behind an earlier event with the same order key


def read_usage(bus: Bus) -> Usage:
    usage, sources, all_seconds = Usage(), _Sources(), 0.0

    def add_cap(name: str, used: int, shares: Counter[str], parts: int) -> None:
        lane, _, unit = name.partition("_")
        cap = usage.caps.setdefault(name, CapUsage(name, f"backlog_{unit}" if lane in LANES else name))
        room = getattr(bus.limits, cap.limit) / parts
        cap.used, cap.fraction = cap.used + used, max(cap.fraction, used / room)
        for source, amount in shares.items():
            fractions = sources[source].caps
            fractions[name] = max(fractions.get(name, 0), min(amount, used) / room)

    for shard in bus.shards:
        totals, lanes = bus.run(_SHARD, shard)
        for name, used, shares in totals:
            if name == b"recent_ms":
                all_seconds += used / 1000
                for source, milliseconds in _by_source(shares).items():
                    sources[source].worker_seconds += milliseconds / 1000
            else:
                add_cap(name.decode(), used, _by_source(shares), len(bus.shards))
        for lane, consumers in zip(LANES, lanes, strict=True):
            for consumer, count in consumers:
                if consumer == HELD:
                    usage.held[lane] += int(count)
                elif consumer.startswith(DEFERRED):
                    usage.deferred[lane] += int(count)
                    sources[unquote(consumer.removeprefix(DEFERRED))].deferred += int(count)
    for name, used, shares in bus.run(_REVIEWS, bus.keys):
        add_cap(name.decode(), used, Counter({source.decode(): amount for source, amount in shares}), 1)

    for each in sources.values():
        each.worker_share = min(each.worker_seconds / all_seconds, 1) if all_seconds else 0.0
    usage.sources = sorted(sources.values(), key=lambda each: (not each.is_noisy, -each.worker_seconds))
    return usage


class _Sources(dict[str, SourceUsage]):
    def __missing__(self, source: str) -> SourceUsage:
        return self.setdefault(source, SourceUsage(source))


def _by_source(shares: list[Any]) -> Counter[str]:
    amounts: Counter[str] = Counter()
    for source, amount in shares:
        amounts[unquote(source)] += amount
    return amounts
