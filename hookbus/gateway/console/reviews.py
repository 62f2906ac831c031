"""The review inbox. A call can be decided only on the page that shows all of it."""

from __future__ import annotations

from starlette.responses import Response

from hookbus.bus import reviews
from hookbus.gateway.answers import Refusal
from hookbus.gateway.console.rendering import redirect
from hookbus.gateway.console.visits import Pages, Visit

pages = Pages()

_ROWS = 100


@pages.add("GET", "/console/reviews")
def inbox(visit: Visit) -> Response:
    return visit.page("reviews.html", waiting=reviews.waiting_reviews(visit.bus, limit=_ROWS))


@pages.add("GET", "/console/reviews/{review_id}")
def one_review(visit: Visit, review_id: str) -> Response:
    is_poll = "hookbus-seen" in visit.call.headers  # that asks only for the state; the call may be large
    return _page(visit, review_id, whole=not is_poll)


@pages.add("POST", "/console/reviews/{review_id}")
def decide(visit: Visit, review_id: str) -> Response:
    if (decision := visit.form.get("decision")) not in ("approve", "reject"):
        raise Refusal(400, "A decision is approve or reject.")
    note = visit.form.get("note", "").strip()
    try:
        review = reviews.decide(
            visit.bus, review_id, approve=decision == "approve", by=visit.actor, note=note
        )
    except reviews.ReviewError:
        return _page(visit, review_id, came_late=True)
    # Not on to the next review: a double tap would decide that one unread.
    return redirect(f"/console/reviews/{review.id}")


def _page(visit: Visit, review_id: str, *, whole: bool = True, came_late: bool = False) -> Response:
    review = reviews.find_review(visit.bus, review_id, whole=whole)
    if review is None or review.call is None:
        raise Refusal(404, "There is no such review. One is forgotten a day after it lapses.")
    return visit.page(
        "review.html",
        409 if came_late else 200,
        review=review,
        came_late=came_late,
        following=next(iter(reviews.waiting_reviews(visit.bus, limit=1)), None),
        longest_note=reviews.LONGEST_NOTE,
    )
