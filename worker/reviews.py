"""A worker's part in reviews: asking for one, using an approval, and following a decision up."""

from __future__ import annotations

import os
from collections.abc import Mapping
from hashlib import sha256
from typing import Any

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.errors import FullError
from hookbus.bus.keys import EMITTED
from hookbus.bus.limits import Limits
from hookbus.bus.message import PUBLISH, WIRE_VERSION, Header, Message, message_arguments, refusal_for
from hookbus.bus.once import add_once
from hookbus.bus.records import Recorder, masked_words
from hookbus.bus.reviews import pack_reviewers, read_review, record_decisions
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import pack, pack_data
from hookbus.bus.verdicts import Edit, Verdict
from hookbus.chain.handler import Handler
from hookbus.errors import InvalidEventError
from hookbus.masking.masker import Masker

_ASK = Script(__file__, "ask_review", uses=["reviews"])
_RETURN = Script(__file__, "return_approval")
_SHORT_BYTES = 4096
_DEEPEST = 200
_TOO_MANY = "This call needs a person's review, and too many wait already. See `hookbus reviews list`."
# The hosts' arguments that say how to wait for a shell command, or why it is run, but not what it does.
_INCIDENTAL = frozenset(
    {"timeout", "timeout_ms", "initial_wait", "delay_ms", "yield_time_ms", "max_output_tokens"}
    | {"run_in_background", "is_background", "shellId", "description", "justification"}
    | {"detach", "max_events", "idle_timeout_ms"}
)


def ask_for_review(
    bus: Bus,
    header: Header,
    edit: Edit,
    asking: Mapping[Handler, str | None],
    occurrence: str,
    *,
    limits: Limits,
    secrets: Masker,
    recorder: Recorder,
    is_emitted: bool,
    evidence: Mapping[str, Any] | None = None,
) -> Verdict:
    """The fields that the review adds to the verdict, its status among them. Safe to repeat."""
    first, why = next(iter(asking.items()))
    pending: Verdict = {"status": "pending", "blocked_by": first.name}
    about = {"owner": first.owner, "description": first.description, "evidence": evidence}
    shown = pending | {name: value for name, value in about.items() if value}
    may_ask = not is_emitted and all(handler.mode == "ask" for handler in asking)
    reviewers = pack_reviewers({handler.name: handler.reviewers for handler in asking if handler.reviewers})
    call = *_digests(header, edit.packed_before), occurrence, header["id"]
    review_id, source = os.urandom(8).hex(), header.get("source", "")
    caps = limits.review_age * 1000, limits.review_entries, limits.review_bytes

    size = max(len(edit.packed_before), len(edit.packed_after))
    short = Recorder(secrets, _SHORT_BYTES).record(header, shown, edit)
    whole = Recorder(secrets, size).record(header, shown, edit) if size > _SHORT_BYTES else b""
    records = short, whole, recorder.record(header, shown, edit)
    to_run = (pack(header), edit.packed_before) if is_emitted else (b"", b"")
    reasons = masked_words({f"asks:{each.name}": reason or "" for each, reason in asking.items()}, secrets)
    asks = (part.encode(errors="replace") for pair in reasons.items() for part in pair)

    arguments = *call, review_id, source, reviewers, int(may_ask), *caps, *records, *to_run, *asks
    if not (reply := bus.run(_ASK, bus.keys, *arguments, decides=True)):
        return {"status": "blocked", "blocked_by": first.name, "reason": _TOO_MANY}
    is_granted, its_id, now_ms, fields = reply
    review = read_review(its_id.decode(), now_ms, fields)
    if not is_granted:
        return pending | review.verdict(why) | ({"ask": True} if may_ask and not review.decided_by else {})
    granted = {"status": "allowed", "review_id": review.id, "review": "approved"}
    granted["decided_by"] = review.decided_by or ""
    return granted | ({"reason": f"Note from the reviewer: {review.note}"} if review.note else {})


def return_approval(bus: Bus, header: Header, packed_data: bytes, occurrence: str) -> None:
    bus.run(_RETURN, bus.keys, *_digests(header, packed_data), occurrence)


def follow_up_reviews(bus: Bus) -> None:
    """Record decisions, and send approved emitted events again, as nobody else waits to."""
    record_decisions(bus)
    keys = bus.keys
    for member in bus.call(keys, "SRANDMEMBER", keys.reviews_to_run, 100):
        whole = keys.review_whole(review_id := member.decode())
        header, data = bus.call(keys, "HMGET", whole, "event", "data")
        try:
            if header:  # the fixed id makes it run once, however many workers get here
                _emit(bus, unpackb(header) | {"id": f"approved-{review_id}"}, data)
        except FullError:
            continue  # it is tried again, and holds up no other meanwhile
        bus.call(keys, "DEL", whole)
        bus.call(keys, "SREM", keys.reviews_to_run, member)


def _emit(bus: Bus, header: Header, data: bytes) -> None:
    shard = bus.shard_for(header.get("source"), header.get("order_key") or header["id"])
    try:
        message = Message(header, unpackb(data), bus.known_limits)
        _, _, answer = bus.run(PUBLISH, shard, EMITTED, "", *message_arguments(message, 0))
        if isinstance(answer, int) and answer < 0:
            raise refusal_for(answer)
    except InvalidEventError:
        # A limit was lowered while it waited. The worker that reads it makes it a dead letter, and says why.
        entry: list[Argument] = ["v", WIRE_VERSION, "event", pack(header), "data", data]
        add_once(bus, shard, EMITTED, "reviews", {header["id"]: entry})


def _digests(header: Header, packed_data: bytes) -> tuple[str, str]:
    """What an approval is good for: this source, this name and this data as published.

    The first digest leaves out what does not change a shell call. The second, as 0.1 made it, has all.
    """
    data = unpackb(packed_data)
    exact = _digest(header, data)
    if data.get("kind") != "shell" or not isinstance(params := data.get("params"), dict):
        return exact, exact
    data.pop("facts", None)
    data["params"] = {name: value for name, value in params.items() if name not in _INCIDENTAL}
    if params.get("mode") in ("sync", "async"):  # any other mode may change what the command does
        del data["params"]["mode"]
    return _digest(header, data), exact


def _digest(header: Header, data: dict[str, Any]) -> str:
    _, in_order = pack_data(data, _DEEPEST)
    return sha256(pack([header.get("source"), header["name"]]) + in_order).hexdigest()
