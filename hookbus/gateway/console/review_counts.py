"""How many reviews wait for a visitor. Every page shows that, so a long queue is not read for each."""

from __future__ import annotations

from collections import Counter
from functools import lru_cache
from time import monotonic

from hookbus.bus.bus import Bus
from hookbus.bus.reviews import Review, count_waiting_reviews, pack_reviewers, waiting
from hookbus.operations.operation import Actor
from hookbus.operations.reviews import why_not

_LONG_QUEUE, _KEPT_SECONDS = 400, 20


def count_for(bus: Bus, actor: Actor) -> int:
    """Those that they may decide. For a viewer, who decides none, all."""
    total = count_waiting_reviews(bus)
    if not total or (actor.token and actor.token.role == "viewer"):
        return total
    groups = _groups(bus) if total < _LONG_QUEUE else _kept_groups(bus, monotonic() // _KEPT_SECONDS)
    return sum(count for review, count in groups if not why_not(actor, review))


def _groups(bus: Bus) -> list[tuple[Review, int]]:
    """One of each set of reviews that the same people may decide, and the size of the set."""
    examples, sizes = {}, Counter[object]()
    for review in waiting(bus):
        examples[key := (review.source, pack_reviewers(review.reviewers))] = review
        sizes[key] += 1
    return [(review, sizes[key]) for key, review in examples.items()]


@lru_cache(1)
def _kept_groups(bus: Bus, period: float) -> list[tuple[Review, int]]:
    return _groups(bus)
