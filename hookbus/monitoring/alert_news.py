"""Finds the dead letters and reviews that no alert has announced yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time, read_record
from hookbus.bus.reviews import Review, find_review, review_state
from hookbus.bus.scripts import Script
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker

LISTED = 10  # in one alert; the rest are only counted
_LONGEST_TEXT = 512
_SORTED_AT_ONCE = 1000  # reviews that are read for their reviewers, well within the sender's lease
_NEW_REVIEWS = Script(__file__, "new_reviews")

Item = dict[str, str | None]


class News(NamedTuple):
    total: int
    items: list[Item]  # the oldest
    review_ids: Sequence[str] = ()  # all that were looked at, to be marked as dealt with


def new_dead_letters(bus: Bus, after: dict[str, str]) -> News:
    """Those past each shard's entry in `after`, which is moved on."""
    total, letters = 0, list[Result]()
    for shard in bus.shards:
        last = after.get(str(shard.number), "0-0")
        page = bus.call(shard, "XRANGE", shard.dead, f"({last}", "+", "COUNT", LISTED)
        if not page:
            continue
        ids = {entry_id for entry_id, _ in page}
        if len(page) == LISTED:  # the others' ids will do, and their records can be large
            ids.update(bus.call(shard, "HKEYS", shard.dead_bodies))
        new = [each for each in map(bytes.decode, ids) if _order(each) > _order(last)]
        total, after[str(shard.number)] = total + len(new), max(new, key=_order)
        letters += (read_record(shard, *entry) for entry in page)
    oldest = sorted(letters, key=_failed_at)[:LISTED]
    return News(total, [_item(bus, each, failed_at=as_time(_failed_at(each))) for each in oldest])


def new_reviews(bus: Bus, outbox: str, is_wanted: Callable[[Review], bool] | None) -> News:
    """Those that this outbox has not dealt with. With no `is_wanted`, it wants all."""
    ids = wanted = [each.decode() for each in bus.run(_NEW_REVIEWS, bus.keys, outbox)]
    if is_wanted:
        ids = ids[:_SORTED_AT_ONCE]
        wanted = [each for each in ids if (review := review_state(bus, each)) and is_wanted(review)]
    items = []
    for review_id in wanted[:LISTED]:
        if (review := find_review(bus, review_id, whole=False)) and (call := review.call):
            call.reason = review.asking.get(call.blocked_by or "")
            items.append(_item(bus, call, review_id=review.id, lapses_at=as_time(review.lapses_at)))
    return News(len(wanted), items, ids)


def as_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


def _item(bus: Bus, call: Result, **own: str) -> Item:
    """An alert leaves the bus for a wider circle. So it has no data but the tool, and all of it is masked."""
    masker = Masker(bus.mask_key)
    about: dict[str, Any] = {
        "id": call.id,
        "name": call.name,
        "source": call.source,
        "trace_id": call.trace_id,
        "tool": call.data.get("tool"),
        "handler": call.blocked_by,
        "reason": call.reason,
    }
    masked = {
        name: masker.text(text)[:_LONGEST_TEXT] if text and isinstance(text, str) else None
        for name, text in about.items()
    }
    return masked | own


def _failed_at(letter: Result) -> float:
    return entry_time(letter.position or "0")


def _order(entry_id: str) -> tuple[int, ...]:
    return tuple(map(int, entry_id.split("-")))
