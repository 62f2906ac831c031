"""What `review_wait` does, for a producer and for the gateway's own callers alike."""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from hookbus.bus.verdicts import Verdict
from hookbus.chain.result import Result


async def wait_for_review(
    result: Result,
    await_decision: Callable[[str], Awaitable[Verdict]],
    publish_again: Callable[[], Awaitable[Result | None]],
) -> Result:
    """An approved call is published again as a new event, so that the whole chain runs afresh.

    `await_decision` gives nothing once the time is up, and `publish_again` gives None for no verdict.
    """
    while result.status == "pending" and (review_id := result.review_id):
        decision = await await_decision(review_id)
        show_decision(result, decision)
        if decision.get("review") != "approved" or (again := await publish_again()) is None:
            break  # after an outage it is still pending, so that failing open cannot spend the approval
        result = again
        if result.status == "expired":  # likewise: a result with a review never fails open
            result.review_id, result.review = review_id, "approved"
    return result


def show_decision(result: Result, decision: Verdict) -> None:
    """Bring a pending result up to date with its review."""
    for name, value in decision.items():
        setattr(result, name, value)
