"""Reading and deciding reviews straight on the bus, with no token."""

from hookbus.bus.reviews import decide_all, find_review, review_state, too_late, waiting, with_call


def waiting_reviews(bus, *, whole=False):
    """With their calls."""
    return [with_call(bus, review, whole=whole) for review in waiting(bus)]


def decide(bus, review_id, **decision):
    """Takes the keywords of `decide_all`. Returns the review as it then stands."""
    was_waiting = decide_all(bus, [review_state(bus, review_id)], **decision)
    review = find_review(bus, review_id, whole=False)
    if not was_waiting:
        raise too_late(review)
    return review
