"""The review inbox. A call can be decided only on the page that shows all of it."""

from __future__ import annotations

from itertools import islice

from starlette.responses import Response

from hookbus.bus import reviews
from hookbus.gateway.answers import Refusal
from hookbus.gateway.console.rendering import redirect
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.operations import reviews as operations

pages = Pages()

_ROWS = 100


@pages.add("GET", "/console/reviews")
def inbox(visit: Visit) -> Response:
    return visit.page("reviews.html", waiting=waiting_for(visit, _ROWS))


def waiting_for(visit: Visit, limit: int) -> list[reviews.Review]:
    found = islice(operations.search(visit.bus, visit.visitor), limit)
    return [operations.as_seen_by(visit.bus, visit.visitor, review) for review in found]


@pages.add("GET", "/console/reviews/{review_id}")
def one_review(visit: Visit, review_id: str) -> Response:
    is_poll = "hookbus-seen" in visit.call.headers  # that asks only for the state; the call may be large
    return _page(visit, review_id, whole=not is_poll)


@pages.add("POST", "/console/reviews/{review_id}", "reviewer")
def decide(visit: Visit, review_id: str) -> Response:
    if (decision := visit.form.get("decision")) not in ("approve", "reject"):
        raise Refusal(400, "A decision is approve or reject.")
    note = visit.form.get("note", "").strip()
    action = operations.approve_review if decision == "approve" else operations.reject_review
    try:
        action(visit.bus, visit.visitor, review_id=review_id, note=note)
    except reviews.ReviewError:
        return _page(visit, review_id, came_late=True)
    # Not on to the next review: a double tap would decide that one unread.
    return redirect(f"/console/reviews/{review_id}")


def _page(visit: Visit, review_id: str, *, whole: bool = True, came_late: bool = False) -> Response:
    review = reviews.review_state(visit.bus, review_id)
    review = review and operations.as_seen_by(visit.bus, visit.visitor, review, whole=whole)
    if review is None or review.call is None:
        raise Refusal(404, "There is no such review. One is forgotten a day after it lapses.")
    return visit.page(
        "review.html",
        409 if came_late else 200,
        review=review,
        came_late=came_late,
        why_not=operations.why_not(visit.visitor, review),
        following=next(operations.search(visit.bus, visit.visitor, mine=True), None),
        longest_note=reviews.LONGEST_NOTE,
    )
