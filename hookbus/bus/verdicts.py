"""A verdict as it travels back: a map of the result's fields, with only the changes to the data."""

from __future__ import annotations

from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

from msgpack import unpackb

from hookbus.bus.message import FINGERPRINT_BYTES, Header
from hookbus.bus.values import PACKING_ERRORS, check_plain, handler_value, pack_exactly
from hookbus.chain.result import Result, Step
from hookbus.chain.result import Verdict as Verdict
from hookbus.errors import InvalidEventError

_EMPTY_MAP, _LARGEST_SMALL_MAP = 0x80, 0x8F
_as_step = partial(tuple.__new__, Step)  # Step._make, without its call into Python
_AS_SENT = frozenset(
    (
        "blocked_by",
        "reason",
        "retry_after",
        "retries",
        "error",
        "shadowed",
        "notes",
        "duration_ms",
        "policy",
        "review_id",
        "review",
        "ask",
        "decided_by",
        "owner",
        "description",
        "exceptions",
        "evidence",
    )
)


class DeduplicationRecord(NamedTuple):
    """What the bus remembers of an event that it took. The last two are empty until the event has ended."""

    fingerprint: bytes
    result_entry: bytes
    verdict: bytes

    @classmethod
    def read(cls, stored: bytes) -> DeduplicationRecord:
        result_entry, _, verdict = stored[FINGERPRINT_BYTES:].partition(b" ")
        return cls(stored[:FINGERPRINT_BYTES], result_entry, verdict)


class Edit:
    """An event's data as the handlers left it, and how that differs from the data as published."""

    __slots__ = ("after", "changes", "overwritten", "packed_after", "packed_before")

    def __init__(self, packed_before: bytes, after: dict[str, Any], packed_after: bytes) -> None:
        self.packed_before, self.after, self.packed_after = packed_before, after, packed_after
        self.changes: Verdict = {}  # `set` and `unset`, by top-level key
        self.overwritten: dict[str, Any] = {}  # the values that were changed or removed
        if packed_after == packed_before:
            return
        # A small map is one byte for its size, and then its items. So added items follow the old bytes.
        has_grown = packed_before[0] < packed_after[0] <= _LARGEST_SMALL_MAP
        if has_grown and packed_after.startswith(packed_before[1:], 1):
            self.changes["set"] = dict([*after.items()][packed_before[0] - _EMPTY_MAP :])
        else:
            self._compare(unpackb(packed_before), after)

    @classmethod
    def none(cls, packed: bytes) -> Edit:
        return cls(packed, unpackb(packed), packed)

    @classmethod
    def by_handlers(cls, packed_before: bytes, data: Any, depth: int) -> Edit:
        """Raises `InvalidEventError` if they left something that cannot travel back."""
        if not isinstance(data, dict):
            raise InvalidEventError(f"A handler made the data a {type(data).__name__}. It must stay a dict.")
        try:
            edit = cls(packed_before, data, pack_exactly(data))
            if "set" in edit.changes:  # the rest was checked as it arrived
                check_plain(edit.changes["set"], depth)
        except PACKING_ERRORS:
            data = handler_value(data, depth)
            edit = cls(packed_before, data, pack_exactly(data))
        return edit

    def undo(self) -> Verdict:
        """The changes that lead back."""
        added = [*self.changes.get("set", ())]
        if self.overwritten:
            added = [key for key in added if key not in self.overwritten]
        return {"set": self.overwritten, "unset": added}

    def _compare(self, before: dict[str, Any], after: dict[str, Any]) -> None:
        changed = {key: new for key, new in after.items() if key not in before or _differs(new, before[key])}
        self.overwritten = {key: old for key, old in before.items() if key in changed or key not in after}
        if changed:
            self.changes["set"] = changed
        if removed := [key for key in self.overwritten if key not in after]:
            self.changes["unset"] = removed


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
    return with_verdict(unanswered(header, packed_data), verdict)


def unanswered(header: Header, packed_data: bytes) -> Result:
    """The part of a result that a caller can make while it waits."""
    of_event = header.get
    created_at = of_event("created_at")
    return Result(
        id=header["id"],
        name=header["name"],
        status="expired",
        blocked=True,
        data=unpackb(packed_data),
        trace_id=of_event("trace_id"),
        source=of_event("source"),
        session=of_event("session"),
        labels=of_event("labels", {}),
        batch_id=of_event("batch_id"),
        created_at=None if created_at is None else datetime.fromtimestamp(created_at, UTC),
    )


def with_verdict(result: Result, verdict: Verdict) -> Result:
    result.status, result.blocked = verdict["status"], verdict["status"] != "allowed"
    for name in verdict:
        if name in _AS_SENT:
            setattr(result, name, verdict[name])
    result.steps = [*map(_as_step, verdict.get("steps", ()))]
    apply_changes(result.data, verdict)
    return result
