"""A verdict as it travels back: a map of the result's fields, with only the changes to the data."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgpack import unpackb

from hookbus.bus.parcel import FINGERPRINT_BYTES, Header
from hookbus.bus.values import pack_exactly
from hookbus.chain.result import Result, Step

Verdict = dict[str, Any]


class Marker(NamedTuple):
    """What the bus remembers of an event that it took. The last two are empty until the event has ended."""

    fingerprint: bytes
    result_entry: bytes
    verdict: bytes

    @classmethod
    def read(cls, stored: bytes) -> Marker:
        result_entry, _, verdict = stored[FINGERPRINT_BYTES:].partition(b" ")
        return cls(stored[:FINGERPRINT_BYTES], result_entry, verdict)


class Edit:
    """An event's data as the handlers left it, and how that differs from the data as published."""

    __slots__ = ("after", "before", "changes", "packed_after", "packed_before")

    def __init__(self, packed_before: bytes, after: dict[str, Any], packed_after: bytes) -> None:
        self.packed_before, self.after, self.packed_after = packed_before, after, packed_after
        self.before = after
        self.changes: Verdict = {}  # `set` and `unset`, by top-level key
        if packed_after is not packed_before:
            self._compare(unpackb(packed_before), after)

    @classmethod
    def none(cls, packed: bytes) -> Edit:
        return cls(packed, unpackb(packed), packed)

    def undo(self) -> Verdict:
        """The changes that lead back."""
        before, changed = self.before, self.changes.get("set", {})
        earlier = {key: before[key] for key in (*changed, *self.changes.get("unset", ())) if key in before}
        return {"set": earlier, "unset": [key for key in changed if key not in before]}

    def _compare(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        self.before = before
        if changed := {
            key: new for key, new in after.items() if key not in before or _differs(new, before[key])
        }:
            self.changes["set"] = changed
        if removed := before.keys() - after.keys():
            self.changes["unset"] = sorted(removed)


def _differs(new: Any, old: Any) -> bool:
    # Only text can be compared as it is: in Python, 1 == 1.0 == True, and NaN != NaN.
    return new != old if type(new) is str else pack_exactly(new) != pack_exactly(old)


def apply_changes(data: dict[str, Any], verdict: Verdict) -> dict[str, Any]:
    if "set" in verdict:
        data.update(verdict["set"])
    for key in verdict.get("unset", ()):
        data.pop(key, None)
    return data


def result_from(header: Header, packed_data: bytes, verdict: Verdict) -> Result:
    """The caller's result: what it sent, and what came back."""
    of_event, of_verdict = header.get, verdict.get
    created_at = of_event("created_at")
    return Result(
        id=header["id"],
        name=header["name"],
        status=verdict["status"],
        blocked=verdict["status"] != "allowed",
        blocked_by=of_verdict("blocked_by"),
        reason=of_verdict("reason"),
        retry_after=of_verdict("retry_after"),
        data=apply_changes(unpackb(packed_data), verdict),
        retries=of_verdict("retries", 0),
        error=of_verdict("error"),
        steps=[Step(*step) for step in of_verdict("steps", ())],
        shadowed=of_verdict("shadowed", []),
        notes=of_verdict("notes", {}),
        duration_ms=of_verdict("duration_ms", 0.0),
        trace_id=of_event("trace_id"),
        source=of_event("source"),
        session=of_event("session"),
        labels=of_event("labels", {}),
        batch_id=of_event("batch_id"),
        created_at=None if created_at is None else datetime.fromtimestamp(created_at, UTC),
        policy=of_verdict("policy"),
        review_id=of_verdict("review_id"),
        review=of_verdict("review"),
    )
