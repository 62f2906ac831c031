"""Reviews: calls that wait for a person. A review holds no worker, and outlives every process."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from hookbus.bus.acts import ACT_VERSION, KEPT_ACTS, act_details
from hookbus.bus.bus import Bus
from hookbus.bus.link import as_dict
from hookbus.bus.records import unpack_record
from hookbus.bus.scripts import Script
from hookbus.bus.verdicts import Verdict
from hookbus.bus.versions import refuse_newer
from hookbus.chain.result import Result, ReviewState
from hookbus.errors import ConfigError, HookbusError
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker

REVIEW_VERSION = 1  # as ask_review.lua writes it
LONGEST_NOTE = 2000

_DECIDE = Script(__file__, "decide_review")
_STATE = Script(__file__, "review_state")


class ReviewError(HookbusError):
    """A review does not exist, or can no longer be decided."""


@dataclass(slots=True, kw_only=True)
class Review:
    """Times are the server's, in seconds. `call` has secrets masked, and personal data as it is."""

    id: str
    state: ReviewState
    asked_at: float
    lapses_at: float
    decided_by: str | None = None
    decided_at: float | None = None
    note: str | None = None
    asking: dict[str, str] = field(default_factory=dict)  # why, by handler
    call: Result | None = None

    def to_dict(self) -> dict[str, Any]:
        """The call's fields as a result has them, and the review's own."""
        own = ("asked_at", "lapses_at", "decided_by", "decided_at", "note", "asking")
        fields = self.call.to_dict() if self.call else {}
        return (
            fields
            | {"review_id": self.id, "review": self.state}
            | {name: getattr(self, name) for name in own}
        )

    def verdict(self, why: str | None = None) -> Verdict:
        """What the agent is told of a call that this review holds up. `why` is the handler's reason."""
        noted = f" Note from the reviewer: {self.note}" if self.note else ""
        reason = {
            "pending": why or "This call needs a person's review.",
            "approved": f"A person approved this call. Make it again, unchanged.{noted}",
            "rejected": f"A person rejected this call.{noted}",
            "lapsed": "The review of this call lapsed before anybody decided.",
        }[self.state]
        status = "blocked" if self.state in ("rejected", "lapsed") else "pending"
        return {"status": status, "reason": reason, "review_id": self.id, "review": self.state}


def read_review(review_id: str, reply: list[Any]) -> Review | None:
    """From a script's reply: the server's time, and the review's hash."""
    now, stored = reply[0], {key.decode(): value.decode() for key, value in as_dict(reply[1]).items()}
    if not stored:
        return None
    refuse_newer("A review", stored["v"], REVIEW_VERSION)
    has_lapsed = stored["state"] == "pending" and int(stored["lapses_at"]) <= now
    return Review(
        id=review_id,
        state="lapsed" if has_lapsed else stored["state"],
        asked_at=int(stored["asked_at"]) / 1000,
        lapses_at=int(stored["lapses_at"]) / 1000,
        decided_by=stored.get("decided_by"),
        decided_at=int(stored["decided_at"]) / 1000 if "decided_at" in stored else None,
        note=stored.get("note") or None,
    )


def review_state(bus: Bus, review_id: str, deadline: float | None = None) -> Review | None:
    """A review without its call, which is all that an agent may read."""
    if not re.fullmatch(r"[0-9a-f]{1,32}", review_id):
        return None
    return read_review(review_id, bus.run(_STATE, bus.keys, review_id, deadline=deadline))


def find_review(bus: Bus, review_id: str, *, whole: bool = True) -> Review | None:
    """A review with its call: whole while it waits, else cut short and marked `truncated`."""
    if (review := review_state(bus, review_id)) is None:
        return None
    stored = as_dict(bus.call(bus.keys, "HGETALL", bus.keys.review_call(review_id)))
    record = whole and bus.call(bus.keys, "HGET", bus.keys.review_whole(review_id), "record")
    if record := record or stored.get(b"record"):
        review.call = unpack_record(record)
    asks = ((key.decode(), why.decode()) for key, why in stored.items() if key.startswith(b"asks:"))
    review.asking = {key.removeprefix("asks:"): why for key, why in asks}
    return review


def waiting_reviews(bus: Bus, *, limit: int = 0, whole: bool = False) -> list[Review]:
    """Those that lapse first come first. A limit of 0 means all."""
    window = (f"({int(bus.now() * 1000)}", "+inf", "LIMIT", 0, limit or -1)
    ids = bus.call(bus.keys, "ZRANGEBYSCORE", bus.keys.reviews, *window)
    found = (find_review(bus, review_id.decode(), whole=whole) for review_id in ids)
    return [review for review in found if review and review.state == "pending"]


def count_waiting_reviews(bus: Bus) -> int:
    return int(bus.call(bus.keys, "ZCOUNT", bus.keys.reviews, f"({int(bus.now() * 1000)}", "+inf"))


def decide(bus: Bus, review_id: str, *, approve: bool, by: str, note: str | None = None) -> Review:
    """Approve or reject. The decision and its entry among the admin acts are one atomic step."""
    if len(note or "") > LONGEST_NOTE:
        raise ConfigError(f"A note may have up to {LONGEST_NOTE} characters.")
    if (review := find_review(bus, review_id, whole=False)) is None:
        raise ReviewError(f"There is no review {review_id!r}. `hookbus reviews list` shows those that wait.")
    note = Masker(bus.mask_key, kinds=SECRETS).text(note or "").encode(errors="replace").decode()
    call = review.call.to_dict() if review.call else {}
    about = {name: call.get(name) for name in ("id", "name", "source", "trace_id")}
    details = act_details(bus, {"review_id": review_id, **about, "hooks": [*review.asking], "note": note})
    bus.load()
    state, action = ("approved", "approve") if approve else ("rejected", "reject")
    act = (KEPT_ACTS, ACT_VERSION, f"reviews {action}", details)
    was_waiting = bus.run(_DECIDE, bus.keys, review_id, state, by, note, bus.limits.review_age * 1000, *act)
    review = find_review(bus, review_id, whole=False) or review
    if not was_waiting:
        who = f" by {review.decided_by}" if review.decided_by else ""
        raise ReviewError(f"Review {review_id} can no longer be decided: it is {review.state}{who}.")
    return review
