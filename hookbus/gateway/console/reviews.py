"""The review inbox. A call can be approved only on the page that shows all of it; a list only rejects."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from time import monotonic

from starlette.responses import Response

from hookbus.bus import reviews
from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time
from hookbus.bus.reviews import Place, Review
from hookbus.chain.result import Result
from hookbus.gateway.console.agents import known_agents
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError
from hookbus.operations import reviews as operations
from hookbus.search.filters import Filters
from hookbus.search.results import Found, find
from hookbus.text.durations import parse_duration

pages = Pages()

_ROWS = 100
_SEARCH_SECONDS, _STATES_SECONDS = 1.0, 0.3
_RECORDS = 20  # of one review
_AT_KEYBOARD = "asked"
_LONGEST_RUN = 60  # seconds from a worker's look at a review to the call's result
_TERMS = {"": "Once", "15m": "For 15 minutes", "1h": "For an hour", "8h": "For 8 hours", "1d": "For a day"}


@pages.add("GET", "/console/reviews")
def inbox(visit: Visit) -> Response:
    found = listed(visit, _ROWS + 1)
    return visit.page(
        "reviews.html",
        reviews=found[:_ROWS],
        has_more=len(found) > _ROWS,
        theirs={each.id for each in found if not operations.why_not(visit.actor, each)},
        filters=_filters(visit),
        agents=[] if visit.is_poll else known_agents(visit.bus),
        longest_note=reviews.LONGEST_NOTE,
    )


def listed(visit: Visit, limit: int) -> list[Review]:
    """Masked as results are: a list is left open on screens, and nobody decides by it."""
    assert visit.token is not None
    view, role = visit.query.get("view"), visit.token.role
    mine = role == "reviewer" or (role == "admin" and view is None)
    last = reviews.review_state(visit.bus, visit.query.get("after", ""))  # of the page before
    found = _search(visit, _place_of(visit, last) if last else (0, ""), mine=mine, decided=view == "decided")
    if last and view == "decided":
        found = islice(dropwhile(lambda each: each.id != last.id, found), 1, None)
    return [reviews.with_call(visit.bus, review, masked=True) for review in islice(found, limit)]


@pages.add("POST", "/console/reviews", "reviewer")
def reject_many(visit: Visit) -> Response:
    ids = [name.removeprefix("id-") for name in visit.form if name.startswith("id-")]
    if not ids and "all" not in visit.form:
        raise HttpError(400, "Tick the calls to reject.")
    filters, note = _filters(visit), visit.form.get("note", "").strip()
    source, hook = (None, None) if ids else (filters.get("source"), filters.get("hook"))
    answer = operations.reject_reviews(
        visit.bus, visit.actor, ids=ids, all=not ids, source=source, hook=hook, note=note
    )
    return visit.redirect("reviews", **filters, rejected=str(answer["count"]))


@pages.add("GET", "/console/reviews/{review_id}")
def one_review(visit: Visit, review_id: str) -> Response:
    return _page(visit, review_id, whole=not visit.is_poll)  # a poll asks only for the state


@pages.add("POST", "/console/reviews/{review_id}", "reviewer")
def decide(visit: Visit, review_id: str) -> Response:
    decision, note = visit.form.get("decision"), visit.form.get("note", "").strip()
    try:
        if decision == "approve":
            seconds = parse_duration(visit.form["for"]) if "for" in visit.form else None
            operations.approve_review(visit.bus, visit.actor, review_id=review_id, note=note, seconds=seconds)
        elif decision == "reject":
            operations.reject_review(visit.bus, visit.actor, review_id=review_id, note=note)
        else:
            raise HttpError(400, "A decision is approve or reject.")
    except reviews.ReviewError:
        return _page(visit, review_id, came_late=True)
    # Not on to the next review: a double tap would decide that one unread.
    return visit.redirect(f"reviews/{review_id}", **_filters(visit))


def review_states(bus: Bus, results: Sequence[Result]) -> dict[str, str]:
    """By a review's id: its state, or "asked" if it was put to the person at the keyboard.

    A result itself says "pending" for ever. Once a review is forgotten, the record of its decision is
    searched for. One that is not found in time is left out.
    """
    held = {each.review_id: each for each in results if each.review_id and each.review == "pending"}
    kept = reviews.reviews_by_id(bus, [*held])
    states = {review.id: _AT_KEYBOARD if review.keyboard else review.state for review in kept}
    until = monotonic() + _STATES_SECONDS
    for review_id, call in held.items():
        if review_id not in states and (left := until - monotonic()) > 0:
            since = entry_time(call.position or "0")
            filters = Filters(review_id=review_id, source=call.source, since=since)
            found = find(bus, filters, _RECORDS, left, newest_first=False)
            if record := _latest_decision(found):
                states[review_id] = _AT_KEYBOARD if record.review == "pending" else str(record.review)
    return states


def _latest_decision(found: Found) -> Result | None:
    decisions = filter(reviews.is_decision, found.results)
    return max(decisions, key=lambda record: entry_time(record.position or "0"), default=None)


def _page(visit: Visit, review_id: str, *, whole: bool = True, came_late: bool = False) -> Response:
    review = reviews.review_state(visit.bus, review_id)
    review = review and operations.as_seen_by(visit.bus, visit.actor, review, whole=whole)
    if review is None or review.call is None:
        return _to_its_record(visit, review_id)
    return visit.page(
        "review.html",
        409 if came_late else 200,
        review=review,
        came_late=came_late,
        why_not=operations.why_not(visit.actor, review),
        following=_following(visit, review),
        rerun=_rerun(visit, review),
        position=None if visit.is_poll else _position(visit, review.call, review.asked_at),
        filters=_filters(visit),
        terms=_TERMS,
        longest_note=reviews.LONGEST_NOTE,
    )


def _to_its_record(visit: Visit, review_id: str) -> Response:
    """A review is forgotten a day after it lapses, but its decision stays among the results."""
    found = find(visit.bus, Filters(review_id=review_id), _RECORDS, _SEARCH_SECONDS)
    if record := _latest_decision(found):
        return visit.redirect(f"results/{record.position}")
    if found.results or found.beyond:
        return visit.redirect("results", review_id=review_id)
    raise HttpError(404, "There is no such review, and no result names it.")


def _following(visit: Visit, review: Review) -> Review | None:
    """The next that needs the visitor's decision. After the last comes the first."""
    queue = chain(_search(visit, _place_of(visit, review), mine=True), _search(visit, (0, ""), mine=True))
    unsigned = (each for each in queue if visit.actor.name not in each.signed.values())
    return next((each for each in unsigned if each.id != review.id), None)


def _place_of(visit: Visit, review: Review) -> Place:
    if review.state != "approved":
        return review.lapses_at, review.id
    return round(review.asked_at + visit.bus.limits.review_age, 3), review.id  # approving moved its end


def _rerun(visit: Visit, review: Review) -> Result | None:
    """The result of the call that last used the approval."""
    if review.used_at is None:
        return None
    since, until = review.used_at - 1, review.used_at + _LONGEST_RUN
    filters = Filters(id=review.used_as, source=review.source, since=since, until=until)
    found = find(visit.bus, filters, _RECORDS, _SEARCH_SECONDS).results
    return next((each for each in found if each.steps and each.status != "pending"), None)


def _position(visit: Visit, call: Result, asked_at: float) -> str | None:
    """Where the held call's own result stands on the stream."""
    filters = Filters(id=call.id, source=call.source, since=asked_at - 1, until=asked_at + _LONGEST_RUN)
    found = find(visit.bus, filters, 1, _SEARCH_SECONDS, newest_first=False).results
    return found[0].position if found else None


def _search(visit: Visit, after: Place, *, mine: bool, decided: bool = False) -> Iterator[Review]:
    source, hook = map(_filters(visit).get, ("source", "hook"))
    return operations.search(
        visit.bus, visit.actor, source=source, hook=hook, mine=mine, decided=decided, after=after
    )


def _filters(visit: Visit) -> dict[str, str]:
    """They go along from the inbox to each review, so that Next keeps to them."""
    return {name: visit.query[name] for name in ("source", "hook") if name in visit.query}
