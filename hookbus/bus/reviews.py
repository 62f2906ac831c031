"""Reviews: calls that wait for a person. A review holds no worker, and outlives every process.

worker/reviews.py opens them, and operations/reviews.py says who may decide them. Each one's end gets a
record on the result stream. Its id waits in a set until then, so a worker writes any that a crash left out.
"""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgpack import unpackb

from hookbus.bus.acts import LISTED_IN_BULK, about_call, about_calls, pack_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.once import add_once, result_entry
from hookbus.bus.records import unpack_record
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Verdict
from hookbus.bus.versions import refuse_newer
from hookbus.chain.result import Result, ReviewState
from hookbus.errors import ConfigError, HookbusError
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker
from hookbus.text.durations import format_duration

REVIEW_VERSION = 1  # as ask_review.lua writes it
LONGEST_NOTE = 2000
LONGEST_APPROVAL = 30 * 86_400

_KEPT_AT_KEYBOARD_MS = 120_000
_AT_ONCE = 200
_READ = Script(__file__, "read_reviews")
_DECIDE = Script(__file__, "decide_reviews", uses=["acts", "reviews"])
_TO_RECORD = Script(__file__, "reviews_to_record", uses=["reviews"])
_KEYBOARD = Script(__file__, "keyboard_review", uses=["reviews"])

Place = tuple[float, str]  # among the reviews that wait: when one lapses, and its id


class ReviewError(HookbusError):
    """A review does not exist, or can no longer be decided."""


@dataclass(slots=True, kw_only=True)
class Review:
    """Times are the server's, in seconds. `call` has secrets masked, and personal data as it is."""

    id: str
    state: ReviewState
    asked_at: float
    lapses_at: float
    source: str | None = None
    reviewers: dict[str, Any] = field(default_factory=dict)  # by handler, what the decider must match
    signed: dict[str, str] = field(default_factory=dict)  # by such a handler, who has approved for it
    decided_by: str | None = None
    decided_at: float | None = None
    note: str | None = None
    repeats: bool = False  # the approval is good any number of times, until it lapses
    used_at: float | None = None  # when the approval last let the call through
    used_as: str | None = None  # and that event's id
    keyboard: bool = False  # it was put to the person at the agent's keyboard
    asking: dict[str, str] = field(default_factory=dict)  # why, by handler
    call: Result | None = None

    def to_dict(self) -> dict[str, Any]:
        """The call's fields as a result has them, and the review's own."""
        fields = self.call.to_dict() if self.call else {}
        own = {name: getattr(self, name) for name in _SHOWN}
        return fields | {"review_id": self.id, "review": self.state} | own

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
        verdict = {"status": status, "reason": reason, "review_id": self.id, "review": self.state}
        return verdict | ({"decided_by": self.decided_by} if self.decided_by else {})

    def outcome(self) -> str:
        """What became of it, for the record."""
        if self.state == "lapsed":
            return "The review lapsed before anybody decided."
        if not self.decided_at:
            return "It was put to the person at the keyboard."
        lasting = self.repeats and self.state == "approved"
        period = f" for {format_duration(round(self.lapses_at - self.decided_at))}" if lasting else ""
        noted = f" Note: {self.note}" if self.note else ""
        return f"{self.state.capitalize()}{period} by {self.decided_by}.{noted}"


_SHOWN = (
    *("asked_at", "lapses_at", "decided_by", "decided_at", "note", "asking"),
    *("reviewers", "signed", "repeats", "used_at", "used_as"),
)


def is_decision(record: Result) -> bool:
    """Whether a record tells of a review's end, and not of an event that ran. It has the call's id."""
    return record.review_id is not None and not record.steps


def read_review(review_id: str, now_ms: int, fields: Sequence[bytes]) -> Review:
    stored = {key.decode(): value.decode() for key, value in as_dict(fields).items()}
    refuse_newer("A review", stored["v"], REVIEW_VERSION)
    has_lapsed = stored["state"] == "pending" and int(stored["lapses_at"]) <= now_ms
    return Review(
        id=review_id,
        state="lapsed" if has_lapsed else stored["state"],
        asked_at=int(stored["asked_at"]) / 1000,
        lapses_at=int(stored["lapses_at"]) / 1000,
        source=stored.get("source") or None,
        reviewers=json.loads(stored.get("reviewers", "{}")),
        signed=json.loads(stored.get("signed", "{}")),
        decided_by=stored.get("decided_by"),
        decided_at=int(stored["decided_at"]) / 1000 if "decided_at" in stored else None,
        note=stored.get("note") or None,
        repeats=stored.get("repeats") == "1",
        used_at=int(stored["used_at"]) / 1000 if "used_at" in stored else None,
        used_as=stored.get("used_as"),
        keyboard="keyboard" in stored,
    )


def pack_reviewers(reviewers: dict[str, Any]) -> str:
    """Equal rules have equal text, so a script can tell whether an approval was given under them."""
    return json.dumps(reviewers, sort_keys=True, default=str)


def review_state(bus: Bus, review_id: str, deadline: float | None = None) -> Review | None:
    """A review without its call, which is all that an agent may read."""
    is_id = re.fullmatch(r"[0-9a-f]{1,32}", review_id)
    return next(_read(bus, [review_id], "all", deadline), None) if is_id else None


def ended_reviews(bus: Bus, ids: Sequence[str], deadline: float | None = None) -> dict[str, Review]:
    """Those of these that are decided or have lapsed, without their calls."""
    return {review.id: review for review in _read(bus, ids, "ended", deadline)}


def reviews_by_id(bus: Bus, ids: Sequence[str]) -> Iterator[Review]:
    """Those of these that are still kept, without their calls."""
    return _read(bus, ids, "all")


def find_review(bus: Bus, review_id: str, *, whole: bool = True) -> Review | None:
    """A review with its call: whole while it waits, else cut short and marked `truncated`."""
    return (review := review_state(bus, review_id)) and with_call(bus, review, whole=whole)


def with_call(bus: Bus, review: Review, *, whole: bool = False, masked: bool = False) -> Review:
    """Fill in the call and who asks. A `masked` call is as its result has it, with no personal data."""
    stored = as_dict(bus.call(bus.keys, "HGETALL", bus.keys.review_call(review.id)))
    asks = ((key.decode(), why.decode()) for key, why in stored.items() if key.startswith(b"asks:"))
    review.asking = {key.removeprefix("asks:"): why for key, why in asks}
    if masked:
        masker = Masker(bus.mask_key)
        record = _masked_record(stored, masker)
        review.asking = {handler: masker.text(why) for handler, why in review.asking.items()}
        review.note = review.note and masker.text(review.note)
    else:
        record = bus.call(bus.keys, "HGET", bus.keys.review_whole(review.id), "record") if whole else None
        record = record or stored.get(b"record")
    if record:
        review.call = unpack_record(record)
        review.source = review.call.source
    return review


def waiting(bus: Bus, after: Place = (0, "")) -> Iterator[Review]:
    """The reviews that wait, with their sources but not their calls. Those that lapse first come first."""
    first_ms = max(int(bus.now() * 1000) + 1, round(after[0] * 1000))
    ids = bus.call(bus.keys, "ZRANGEBYSCORE", bus.keys.reviews, first_ms, "+inf")
    for review in _read(bus, [each.decode() for each in ids], "all"):
        if review.state == "pending" and (review.lapses_at, review.id) > after:
            yield review if review.source else with_call(bus, review)  # 0.1 kept the source only there


def count_waiting_reviews(bus: Bus) -> int:
    return int(bus.call(bus.keys, "ZCOUNT", bus.keys.reviews, f"({int(bus.now() * 1000)}", "+inf"))


def decided(bus: Bus) -> Iterator[Review]:
    """The last 1,000 that were decided and are still kept, newest first, without their calls."""
    ids = bus.call(bus.keys, "ZRANGE", bus.keys.prefix + "reviews-decided", 0, -1, "REV")
    for review in _read(bus, [each.decode() for each in ids], "all"):
        yield review if review.source else with_call(bus, review)


def decision_counts(bus: Bus) -> dict[str, Counter[str]]:
    """By handler, how many of its reviews were ever "approved" and "rejected"."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for name, count in as_dict(bus.call(bus.keys, "HGETALL", bus.keys.prefix + "review-counts")).items():
        state, _, handler = name.decode().partition(":")
        counts[handler][state] = int(count)
    return dict(counts)


def check_terms(note: str | None, seconds: float | None) -> None:
    if len(note or "") > LONGEST_NOTE:
        raise ConfigError(f"A note may have up to {LONGEST_NOTE} characters.")
    if seconds is not None and not 1 <= seconds <= LONGEST_APPROVAL:
        raise ConfigError("An approval lasts from 1s to 30d.")


def too_late(review: Review) -> ReviewError:
    """The error for a decision that was not taken."""
    if review.state == "pending" and not review.keyboard:
        return ReviewError(f"The reviewers of review {review.id} changed just now. Look at it again.")
    state = "with the person at the keyboard" if review.state == "pending" else review.state
    who = f" by {review.decided_by}" if review.decided_by else ""
    return ReviewError(f"Review {review.id} can no longer be decided: it is {state}{who}.")


def decide_all(
    bus: Bus,
    reviews: Sequence[Review],
    *,
    approve: bool,
    by: str,
    note: str | None = None,
    seconds: float | None = None,
    speaks_for: Callable[[Review], list[str]] = lambda review: [*review.reviewers],
) -> list[str]:
    """Approve or reject, as one act. Returns the ids of those that could still be decided.

    An approval for `seconds` is good any number of times meanwhile. A rejection withdraws such an approval.
    `speaks_for` names the handlers whose `reviewers` the decider is among; operations/reviews.py knows.
    A review waits until each of those has an approval.
    """
    check_terms(note, seconds)
    if not reviews:
        return []
    bus.load()
    note = Masker(bus.mask_key, kinds=SECRETS).text(note or "").encode(errors="replace").decode()
    state, action = ("approved", "reviews approve") if approve else ("rejected", "reviews reject")
    terms = {"note": note} | ({"for": seconds} if seconds else {})
    act = pack_act(bus, by, action, **terms, **_about(bus, reviews))
    decision = state, by.encode(errors="replace"), note, bus.limits.review_age * 1000
    taken: list[bytes] = []
    for start in range(0, len(reviews), _AT_ONCE):
        arguments: list[Argument] = [b"" if taken else act, *decision, round((seconds or 0) * 1000)]
        for review in reviews[start : start + _AT_ONCE]:
            arguments += review.id, pack_reviewers(review.reviewers), json.dumps(speaks_for(review))
        taken += bus.run(_DECIDE, bus.keys, *arguments)
    record_decisions(bus)
    return [each.decode() for each in taken]


def put_to_keyboard(bus: Bus, review_id: str) -> bool:
    """Its agent asks its own user, so reviewers need not. False if the review is not one for that."""
    was_taken = bool(bus.run(_KEYBOARD, bus.keys, review_id, _KEPT_AT_KEYBOARD_MS))
    record_decisions(bus)
    return was_taken


def record_decisions(bus: Bus) -> None:
    """Write the result records that decisions still lack. Any number of processes may do so at once."""
    while members := bus.run(_TO_RECORD, bus.keys, _AT_ONCE):
        entries: defaultdict[Shard, dict[str, list[Argument]]] = defaultdict(dict)
        for review in _read(bus, [member.decode().split()[0] for member in members], "all"):
            if record := _record_of(bus, review):
                shard = bus.shard_for(record.get("source"), record["id"])
                entries[shard][f"{review.id} {review.state}"] = result_entry(record["status"], pack(record))
        for shard, of_shard in entries.items():
            add_once(bus, shard, "results", "reviews", of_shard)
        bus.call(bus.keys, "SREM", bus.keys.prefix + "reviews-to-record", *members)


def _record_of(bus: Bus, review: Review) -> dict[str, Any] | None:
    """The call as records show it, with the outcome. It says `blocked`, since no call runs by this record."""
    masker = Masker(bus.mask_key)
    stored = as_dict(bus.call(bus.keys, "HGETALL", bus.keys.review_call(review.id)))
    if not (packed := _masked_record(stored, masker)):
        return None
    record: dict[str, Any] = unpackb(packed)
    return record | review.verdict() | {"reason": masker.text(review.outcome())}


def _masked_record(stored: dict[bytes, bytes], masker: Masker) -> bytes | None:
    if b"result" in stored or b"record" not in stored:
        return stored.get(b"result")
    record = unpackb(stored[b"record"])  # 0.1 kept only the reviewer's copy
    holding_text = ("data", "original", "undo", "session", "labels")
    return pack(record | {key: masker.value(record[key]) for key in holding_text if key in record})


def _read(bus: Bus, ids: Sequence[str], which: str, deadline: float | None = None) -> Iterator[Review]:
    for start in range(0, len(ids), _AT_ONCE):
        now_ms, *found = bus.run(_READ, bus.keys, which, *ids[start : start + _AT_ONCE], deadline=deadline)
        yield from (read_review(review_id.decode(), now_ms, fields) for review_id, fields in found)


def _about(bus: Bus, reviews: Sequence[Review]) -> dict[str, Any]:
    calls = [call for review in reviews if (call := review.call or with_call(bus, review).call)]
    hooks = [*dict.fromkeys(hook for review in reviews for hook in review.asking)]
    if len(reviews) == 1:
        return {"review_id": reviews[0].id, **(about_call(calls[0]) if calls else {}), "hooks": hooks}
    ids = [review.id for review in reviews[:LISTED_IN_BULK]]
    return {**(about_calls(calls) if calls else {}), "hooks": hooks, "review_ids": ids}
