"""The calls that wait for a person, and who may decide them."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Annotated, Any

from hookbus.access.roles import ROLES_FOR
from hookbus.bus import reviews
from hookbus.bus.bus import Bus
from hookbus.bus.reviews import LONGEST_APPROVAL, LONGEST_NOTE, Place, Review
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.reviewers import describe_reviewers, hooks_naming
from hookbus.operations.operation import (
    About,
    Actor,
    After,
    Answer,
    ForbiddenError,
    Limit,
    NotFoundError,
    Offset,
    Source,
    about_text,
    operation,
)

Hook = Annotated[str | None, about_text("Only those that this hook asks for.")]
Mine = Annotated[bool, About("Only those that you may decide.")]
Decided = Annotated[
    bool, About("The latest that were decided, newest first, in the place of those that wait.")
]
Note = Annotated[str | None, About("The agent reads it.", max_length=LONGEST_NOTE)]
Seconds = Annotated[
    float | None, About("For this long, the call passes any number of times.", ge=1, le=LONGEST_APPROVAL)
]
Ids = Annotated[list[str] | None, About("The reviews' ids.", max_length=10_000)]
All = Annotated[bool, About("All that wait and that you may decide, in the place of `ids`.")]

_UNKNOWN = {404: "There is no such review."}
_UNDECIDABLE = _UNKNOWN | {409: "It was decided already, or has lapsed."}


def why_not(actor: Actor, review: Review) -> str | None:
    """Why this review is not for the actor to decide. None if it is."""
    if (token := actor.token) is None:
        return None
    if token.role not in ROLES_FOR["reviewer"]:
        return f"A token with the role {token.role} decides nothing."
    if token.name == review.source:
        return "Your own token made this call, so somebody else must decide it."
    try:
        if review.reviewers and not speaks_for(actor, review):
            return f"You are not among its reviewers: {describe_reviewers(review.reviewers)}."
    except ConfigError as error:  # a Python handler's rule is first read here, and must spoil no list
        return f"Its handler's reviewers are wrong: {error}"
    return None


def speaks_for(actor: Actor, review: Review) -> list[str]:
    """The hooks whose `reviewers` the actor is among."""
    if actor.token is None:
        return [*review.reviewers]
    return hooks_naming(review.reviewers, actor.token.name, actor.token.labels)


def as_seen_by(bus: Bus, actor: Actor, review: Review, *, whole: bool = False) -> Review:
    """With its call. Personal data is left in it only for those who may decide it."""
    review = review if review.source else reviews.with_call(bus, review)  # 0.1 kept the source only there
    return reviews.with_call(bus, review, whole=whole, masked=why_not(actor, review) is not None)


def find(bus: Bus, review_id: str) -> Review:
    """Without its call."""
    if (review := reviews.review_state(bus, review_id)) is None:
        raise NotFoundError(
            f"There is no review {review_id[:40]!r}. `hookbus reviews list` shows those that wait."
        )
    return review if review.source else reviews.with_call(bus, review)  # 0.1 kept the source only there


def search(
    bus: Bus,
    actor: Actor,
    *,
    source: str | None = None,
    hook: str | None = None,
    mine: bool = False,
    decided: bool = False,
    after: Place = (0, ""),
) -> Iterator[Review]:
    """Pass each to `as_seen_by` before it is shown."""
    for review in reviews.decided(bus) if decided else reviews.waiting(bus, after):
        is_wanted = source in (None, review.source) and not (mine and why_not(actor, review))
        if is_wanted and (hook is None or hook in reviews.with_call(bus, review).asking):
            yield review


@operation("GET", "/api/reviews", "viewer")
def list_reviews(
    bus: Bus,
    actor: Actor,
    *,
    source: Source = None,
    hook: Hook = None,
    mine: Mine = False,
    decided: Decided = False,
    limit: Limit = 100,
    offset: Offset = 0,
    after: After = None,
) -> Answer:
    """List the reviews that wait.

    Those that lapse first come first. A large call is cut here and says `truncated`.
    """
    milliseconds, _, last_id = (after or "0").partition("-")
    place = int(milliseconds) / 1000, last_id
    matching = search(bus, actor, source=source, hook=hook, mine=mine, decided=decided, after=place)
    if decided and after:
        matching = (review for review in matching if (review.decided_at or 0, review.id) < place)
    found, following = [*islice(matching, offset, offset + limit + 1)], None
    if len(found) > limit:
        last = found[limit - 1]
        following = f"{round((last.decided_at or last.lapses_at) * 1000):015}-{last.id}"
    listed = [_shown(bus, actor, review) for review in found[:limit]]
    waiting = reviews.count_waiting_reviews(bus)
    return {"count": waiting, "reviews": listed, "more": bool(following), "next": following, "now": bus.now()}


@operation("GET", "/api/reviews/{review_id}", "viewer", codes=_UNKNOWN)
def show_review(bus: Bus, actor: Actor, *, review_id: str) -> Answer:
    """Show a review, with the whole call while it waits."""
    return _shown(bus, actor, find(bus, review_id), whole=True)


@operation("POST", "/api/reviews/{review_id}/approve", "reviewer", codes=_UNDECIDABLE)
def approve_review(
    bus: Bus, actor: Actor, *, review_id: str, note: Note = None, seconds: Seconds = None
) -> Answer:
    """Approve a call. That is good for that source and that data, once or for `seconds`.

    Where several hooks name different reviewers, it stays pending until one of each has approved.
    """
    return _decide(bus, actor, review_id, approve=True, note=note, seconds=seconds)


@operation("POST", "/api/reviews/{review_id}/reject", "reviewer", codes=_UNDECIDABLE)
def reject_review(bus: Bus, actor: Actor, *, review_id: str, note: Note = None) -> Answer:
    """Reject a call. That holds for the same call until the review lapses.

    It also withdraws an approval that was given for a period.
    """
    return _decide(bus, actor, review_id, approve=False, note=note)


@operation("POST", "/api/reviews:approve", "reviewer", codes=_UNKNOWN)
def approve_reviews(
    bus: Bus,
    actor: Actor,
    *,
    ids: Ids = None,
    all: All = False,
    source: Source = None,
    hook: Hook = None,
    note: Note = None,
    seconds: Seconds = None,
) -> Answer:
    """Approve many calls, as one act."""
    chosen = _chosen(bus, actor, ids, all, source, hook)
    return _decide_all(bus, actor, chosen, approve=True, note=note, seconds=seconds)


@operation("POST", "/api/reviews:reject", "reviewer", codes=_UNKNOWN)
def reject_reviews(
    bus: Bus,
    actor: Actor,
    *,
    ids: Ids = None,
    all: All = False,
    source: Source = None,
    hook: Hook = None,
    note: Note = None,
) -> Answer:
    """Reject many calls, as one act."""
    return _decide_all(bus, actor, _chosen(bus, actor, ids, all, source, hook), approve=False, note=note)


def _shown(bus: Bus, actor: Actor, review: Review, *, whole: bool = False) -> Answer:
    return as_seen_by(bus, actor, review, whole=whole).to_dict() | {"may_decide": not why_not(actor, review)}


def _decidable(bus: Bus, actor: Actor, review_id: str) -> Review:
    if reason := why_not(actor, review := find(bus, review_id)):
        raise ForbiddenError(f"You cannot decide review {review.id}. {reason}")
    return review


def _decide(bus: Bus, actor: Actor, review_id: str, **decision: Any) -> Answer:
    review = _decidable(bus, actor, review_id)
    if not _decide_all(bus, actor, [review], **decision)["count"]:
        raise reviews.too_late(find(bus, review_id))
    return _shown(bus, actor, find(bus, review_id))


def _chosen(
    bus: Bus, actor: Actor, ids: list[str] | None, everything: bool, source: str | None, hook: str | None
) -> list[Review]:
    if bool(ids) == everything or (ids and (source or hook)):
        raise ConfigError("Give either `ids`, or `all` with any `source` and `hook`.")
    if ids:
        return [_decidable(bus, actor, each) for each in dict.fromkeys(ids)]
    return [*search(bus, actor, source=source, hook=hook, mine=True)]


def _decide_all(bus: Bus, actor: Actor, chosen: list[Review], **decision: Any) -> Answer:
    ids = reviews.decide_all(bus, chosen, by=actor.name, speaks_for=partial(speaks_for, actor), **decision)
    ended = reviews.ended_reviews(bus, ids)
    return {"count": len(ids), "ids": ids, "waiting_for_others": [each for each in ids if each not in ended]}
