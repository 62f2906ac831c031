"""How far the archive and each group of `ResultReader`s are behind the result stream."""

from __future__ import annotations

from dataclasses import dataclass

from hookbus.archive.head import BEGINNING, Cursor, read_heads
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.records import entry_time
from hookbus.bus.scripts import Script

_COUNTS = Script(__file__, "result_counts", uses=["streams"])


@dataclass(slots=True)
class Lag:
    unseen: int = 0  # results that still wait for it
    missed: int = 0  # trimmed before it saw them, and not yet reported to it as a gap
    seconds: float = 0.0  # the age of the oldest that waits
    danger: float = 0.0  # at 1, that one is trimmed, for its age or for room


@dataclass(slots=True)
class Lags:
    archive: Lag | None  # of the one that wrote last; None if there has been none
    groups: dict[str, Lag]


def read_lags(bus: Bus, now: float) -> Lags:
    head = max(read_heads(bus).values(), key=lambda each: each.at, default=None)
    lags = Lags(Lag() if head else None, {})
    for shard in bus.shards:
        added, trimmed, thousandths, groups = bus.run(_COUNTS, shard)
        followers: list[tuple[Lag, Cursor]] = []
        if head and lags.archive:
            followers.append((lags.archive, head.cursors.get(f"results/{shard.number}", BEGINNING)))
        for name, last in ((name.decode(errors="replace"), last.decode()) for name, last in groups):
            if (passed := bus.call(shard, "HGET", shard.reader(name), "passed")) is not None:
                followers.append((lags.groups.setdefault(name, Lag()), (last, int(passed))))
        for lag, (last, passed) in followers:
            unseen, seconds = max(added - max(passed, trimmed), 0), _age_after(bus, shard, last, now)
            for_room = unseen / max(added - trimmed, 1) * thousandths / 1000
            lag.unseen += unseen
            lag.missed += max(trimmed - passed, 0)
            lag.seconds = max(lag.seconds, seconds)
            lag.danger = max(lag.danger, for_room, seconds / bus.limits.results_age)
    return lags


def _age_after(bus: Bus, shard: Shard, entry_id: str, now: float) -> float:
    page = bus.call(shard, "XRANGE", shard.results, f"({entry_id}", "+", "COUNT", 1)
    return max(now - entry_time(page[0][0]), 0) if page else 0.0
