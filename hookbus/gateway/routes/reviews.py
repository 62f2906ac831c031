"""The calls that wait for a person."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from hookbus.bus import reviews
from hookbus.gateway.answers import Refusal
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Body, Done, Page, Result, Time

routes = Routes("Reviews")

_UNKNOWN = {404: "There is no such review."}
_UNDECIDABLE = _UNKNOWN | {409: "It was decided already, or has lapsed."}


class Decision(Body):
    note: str | None = Field(None, max_length=reviews.LONGEST_NOTE, description="The agent reads it.")


class Review(Result):
    """A call under review, with secrets masked and personal data as it is."""

    asked_at: Time
    lapses_at: Time
    decided_by: str | None
    decided_at: Time | None
    note: str | None
    asking: dict[str, str] = Field(description="The handlers that ask for the review, and why.")


class OneReview(Review, Done):
    pass


class Reviews(Done):
    count: int = Field(description="How many wait in all.")
    reviews: list[Review]


@routes.add("GET", "/api/reviews", "reviewer", query=Page, answer=Reviews)
def list_reviews(call: Call, query: Page) -> dict[str, Any]:
    """List the reviews that wait.

    Those that lapse first come first. A large call is cut here and says `truncated`.
    """
    waiting = [each.to_dict() for each in reviews.waiting_reviews(call.bus, limit=query.limit)]
    return {"success": True, "count": reviews.count_waiting_reviews(call.bus), "reviews": waiting}


@routes.add("GET", "/api/reviews/{review_id}", "reviewer", answer=OneReview, codes=_UNKNOWN)
def show_review(call: Call, review_id: str) -> dict[str, Any]:
    """Show a review, with the whole call while it waits."""
    if (review := reviews.find_review(call.bus, review_id)) is None:
        raise _unknown()
    return {"success": True} | review.to_dict()


@routes.add(
    "POST",
    "/api/reviews/{review_id}/approve",
    "reviewer",
    body=Decision,
    answer=OneReview,
    codes=_UNDECIDABLE,
)
def approve_review(call: Call, review_id: str, body: Decision) -> dict[str, Any]:
    """Approve a call. That is good for that source and that exact data, once."""
    return _decide(call, review_id, body, approve=True)


@routes.add(
    "POST", "/api/reviews/{review_id}/reject", "reviewer", body=Decision, answer=OneReview, codes=_UNDECIDABLE
)
def reject_review(call: Call, review_id: str, body: Decision) -> dict[str, Any]:
    """Reject a call. That holds for the same call until the review lapses."""
    return _decide(call, review_id, body, approve=False)


def _decide(call: Call, review_id: str, body: Decision, *, approve: bool) -> dict[str, Any]:
    if reviews.review_state(call.bus, review_id) is None:
        raise _unknown()
    review = reviews.decide(call.bus, review_id, approve=approve, by=call.actor, note=body.note)
    return {"success": True} | review.to_dict()


def _unknown() -> Refusal:
    return Refusal(404, "There is no review with that id. GET /api/reviews lists those that wait.")
