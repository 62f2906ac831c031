"""A worker's part in reviews: asking for one, using an approval, and running an approved emitted event."""

from __future__ import annotations

import os
from hashlib import sha256

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.keys import EMITTED
from hookbus.bus.message import Header, Message
from hookbus.bus.publishing import PUBLISH, message_arguments, refusal_for
from hookbus.bus.records import Recorder, masked_words
from hookbus.bus.reviews import read_review
from hookbus.bus.scripts import Script
from hookbus.bus.values import pack, pack_data
from hookbus.bus.verdicts import Edit, Verdict
from hookbus.chain.run import Run
from hookbus.worker.entry import Entry
from hookbus.worker.rules import Rules

_ASK = Script(__file__, "ask_review")
_RETURN = Script(__file__, "return_approval")
_SHORT_BYTES = 4096
_DEEPEST = 200
_TOO_MANY = "This call needs a person's review, and too many wait already. See `hookbus reviews list`."


def call_digest(header: Header, data: bytes) -> str:
    """What an approval is good for: this source, this name, and exactly this data as published."""
    _, in_order = pack_data(unpackb(data), _DEEPEST)
    return sha256(pack([header.get("source"), header["name"]]) + in_order).hexdigest()


def ask_for_review(
    bus: Bus, rules: Rules, header: Header, edit: Edit, run: Run, *, is_emitted: bool
) -> Verdict:
    """The fields that the review adds to the verdict, its status among them. Safe to repeat."""
    asking, occurrence = run.asking, run.event.occurrence
    first, why = next(iter(asking.items()))
    pending = {"status": "pending", "blocked_by": first}
    short = Recorder(rules.secrets, _SHORT_BYTES).record(header, pending, edit)
    size = max(len(edit.packed_before), len(edit.packed_after))
    whole = Recorder(rules.secrets, size).record(header, pending, edit) if size > _SHORT_BYTES else b""
    to_run = (pack(header), edit.packed_before) if is_emitted else (b"", b"")
    reasons = masked_words({f"asks:{name}": reason or "" for name, reason in asking.items()}, rules.secrets)
    asks = (part.encode(errors="replace") for pair in reasons.items() for part in pair)
    limits = rules.limits.review_age * 1000, rules.limits.review_entries, rules.limits.review_bytes
    identity = call_digest(header, edit.packed_before), occurrence, os.urandom(8).hex()
    if not (reply := bus.run(_ASK, bus.keys, *identity, *limits, short, whole, *to_run, *asks, decides=True)):
        return {"status": "blocked", "blocked_by": first, "reason": _TOO_MANY}
    is_granted, review_id, *state = reply
    review = read_review(review_id.decode(), state)
    assert review is not None
    if not is_granted:
        return review.verdict(why) | {"blocked_by": first}
    granted = {"status": "allowed", "review_id": review.id, "review": "approved"}
    return granted | ({"reason": f"Note from the reviewer: {review.note}"} if review.note else {})


def return_approval(bus: Bus, entry: Entry, occurrence: str) -> None:
    bus.run(_RETURN, bus.keys, call_digest(entry.header, entry.data), occurrence)


def run_approved_events(bus: Bus) -> None:
    """Nobody waits to publish an emitted event again, so workers do. Its fixed id makes that happen once."""
    keys = bus.keys
    for member in bus.call(keys, "SRANDMEMBER", keys.reviews_to_run, 100):
        whole = keys.review_whole(review_id := member.decode())
        header, data = bus.call(keys, "HMGET", whole, "event", "data")
        if header:
            _emit(bus, unpackb(header) | {"id": f"approved-{review_id}"}, data)
        bus.call(keys, "DEL", whole)
        bus.call(keys, "SREM", keys.reviews_to_run, member)


def _emit(bus: Bus, header: Header, data: bytes) -> None:
    message = Message(header, unpackb(data), bus.known_limits)
    shard = bus.shard_for(header.get("source"), header["id"])
    _, _, answer = bus.run(PUBLISH, shard, EMITTED, "", *message_arguments(message, 0))
    if isinstance(answer, int) and answer < 0:
        raise refusal_for(answer)
