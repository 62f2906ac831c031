"""What has become of results' reviews. A result itself says "pending" for ever."""

from __future__ import annotations

from collections.abc import Sequence
from time import monotonic

from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time
from hookbus.bus.reviews import is_decision, reviews_by_id
from hookbus.chain.result import Result
from hookbus.search.results import Filters, Found, find

_SEARCH_SECONDS = 0.3
_RECORDS_OF_A_REVIEW = 20
_AT_KEYBOARD = "asked"


def review_states(bus: Bus, results: Sequence[Result]) -> dict[str, str]:
    """By a review's id: its state, or "asked" if it was put to the person at the keyboard.

    Once a review is forgotten, its decision's record tells. One that is not found in time is left out.
    """
    held = {each.review_id: each for each in results if each.review_id and each.review == "pending"}
    states = {
        review.id: _AT_KEYBOARD if review.keyboard else review.state for review in reviews_by_id(bus, [*held])
    }
    until = monotonic() + _SEARCH_SECONDS
    for review_id, call in held.items():
        if review_id not in states and (left := until - monotonic()) > 0:
            since = entry_time(call.position or "0")
            filters = Filters(review_id=review_id, source=call.source, since=since)
            found = find(bus, filters, _RECORDS_OF_A_REVIEW, left, newest_first=False)
            if record := decision_in(found):
                states[review_id] = _AT_KEYBOARD if record.review == "pending" else str(record.review)
    return states


def decision_in(found: Found) -> Result | None:
    """The latest."""
    decisions = filter(is_decision, found.results)
    return max(decisions, key=lambda record: entry_time(record.position or "0"), default=None)
