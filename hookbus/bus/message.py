"""An event on its way to the bus: a header and its data, packed apart, as docs/wire-format.md lays out."""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Mapping
from hashlib import blake2b
from typing import Any

from msgpack import unpackb

from hookbus.bus.errors import FullError
from hookbus.bus.keys import quoted, shard_of
from hookbus.bus.limits import Limits
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import (
    MAX_CONTAINERS,
    Decimals,
    OverLimitError,
    pack_data,
    pack_exactly,
    plain,
    too_large,
    unpack_data,
)
from hookbus.chain.event import Event
from hookbus.errors import HookbusError, InvalidEventError

WIRE_VERSION = b"1"
FINGERPRINT_BYTES = 16
LONGEST_TEXT = 512  # a name, an id, a source, a session or a label
MOST_LABELS = 64
_HEADER_BYTES = 1 << 19
_TEXTS = frozenset({"name", "id", "source", "session", "trace_id", "batch_id", "order_key", "traceparent"})
_KNOWN = _TEXTS | {"created_at", "labels", "blocked"}
_YEAR_1, _YEAR_9999 = -62_135_000_000, 253_402_000_000
_TRACEPARENT = r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}"

Header = dict[str, Any]

PUBLISH = Script(__file__, "publish")
# What the script answers for an event. If the id is known, it answers with the deduplication record.
ACCEPTED, LATE = 1, 0
_TOO_LARGE = -1
_FULL = {
    -2: (
        "The bus is full: its backlog is at the cap, or this source has its share. "
        "Start workers; see `hookbus status`."
    ),
    -3: (
        "The bus is full: its dead letters are at the cap, or this source has its share. "
        "Retry or drop some with `hookbus dlq`."
    ),
    -4: (
        "The bus is full of recent verdicts, or this source has its share. "
        "Slow down, or raise recent_bytes in `hookbus limits`."
    ),
}


class Message:
    """A packed event. Its fingerprint is equal for equal source, id, name, session and data."""

    __slots__ = ("data", "decimals", "dedup_name", "fingerprint", "header", "packed_header")

    def __init__(self, header: Header, data: Any, limits: Limits, deadline: float = math.inf) -> None:
        check_header(header)
        self.header = header
        self.decimals: Decimals = []
        self.data, in_order = pack_data(data, limits.event_depth, limits.event_bytes, deadline, self.decimals)
        self.packed_header = _pack_header(header)
        check_size(len(self.packed_header) + len(self.data), limits, data)
        if len(self.data) > MAX_CONTAINERS:
            unpack_data(self.data, limits.event_depth)
        source, event_id = header.get("source"), header["id"]
        identity = [source, event_id, header["name"], header.get("session"), "blocked" in header]
        self.fingerprint = blake2b(pack_exactly(identity) + in_order, digest_size=FINGERPRINT_BYTES).digest()
        self.dedup_name = f"{quoted(source)}:{event_id}"  # the end of the key of its deduplication record

    def shard_number(self, shard_count: int) -> int:
        """Events with one order key share a shard, as only there can a script see them all."""
        if shard_count == 1:
            return 0
        header = self.header
        return shard_of(header.get("source"), header.get("order_key") or header["id"], shard_count)

    def again(self, event_id: str, limits: Limits) -> Message:
        """The same call as a new event, in the same trace."""
        return Message(self.header | {"id": event_id}, unpackb(self.data), limits)


def message_arguments(message: Message, deadline_ms: int) -> tuple[Argument, ...]:
    """One event's part of the arguments to `PUBLISH`. `deadline_ms` is 0 if nobody waits."""
    return message.dedup_name, message.fingerprint, deadline_ms, message.packed_header, message.data


def refusal_for(answer: int) -> HookbusError:
    if answer == _TOO_LARGE:
        return OverLimitError("The event is larger than this bus's event_bytes. See `hookbus limits`.")
    return FullError(_FULL[answer])


def header_of(event: Event, source: str | None, labels: Mapping[str, str]) -> Header:
    """An event's particulars, with a producer's source and labels where it has none of its own."""
    if traceparent := event.traceparent or _current_traceparent():
        event.join_trace(traceparent.split("-")[1])
    header: Header = {
        "id": _text(event.id),
        "name": _text(event.name),
        "trace_id": _text(event.trace_id),
        "created_at": event.timestamp,
    }
    if traceparent:
        header["traceparent"] = traceparent
    if source := event.source or source:
        header["source"] = _text(source)
    if event.session is not None:
        header["session"] = _text(event.session)
    if (batch_id := event.batch_id) is not None:
        header["batch_id"] = _text(batch_id)
    if event.order_key not in (None, ""):
        header["order_key"] = _text(event.order_key)
    if labels or event.labels:
        if not isinstance(event.labels, Mapping):
            raise InvalidEventError(f"An event's labels must be a dict, not {type(event.labels).__name__}.")
        header["labels"] = {_text(key): _text(value) for key, value in {**labels, **event.labels}.items()}
    if event.blocked:
        header["blocked"] = True
    return header


def read_header(fields: Mapping[bytes, bytes]) -> Header:
    """The header of an entry that anyone may have written. Keys that it does not know are left out."""
    if (version := fields.get(b"v")) != WIRE_VERSION:
        found = "no field v" if version is None else f"wire version {version[:20].decode(errors='replace')!r}"
        raise InvalidEventError(f"The entry has {found}; this worker reads version {WIRE_VERSION.decode()}.")
    packed = fields.get(b"event", b"")
    try:
        header = unpackb(packed, max_array_len=256, max_map_len=256) if len(packed) <= _HEADER_BYTES else None
    except Exception:
        header = None
    if type(header) is not dict:
        raise InvalidEventError("The entry's field `event` must be a small msgpack map with text keys.")
    if not _KNOWN.issuperset(header) or None in header.values():
        header = {key: value for key, value in header.items() if key in _KNOWN and value is not None}
    check_header(header)
    return header


def check_header(header: Header) -> None:
    if not header.get("name") or not header.get("id"):
        raise InvalidEventError("An event needs a name and an id, and neither may be empty.")
    for key, text in header.items():
        if key in _TEXTS and (type(text) is not str or len(text) > LONGEST_TEXT):
            raise InvalidEventError(f"An event's {key} must be text of at most {LONGEST_TEXT} characters.")
    created_at = header.get("created_at", 0)
    if type(created_at) not in (float, int) or not _YEAR_1 < created_at < _YEAR_9999:
        raise InvalidEventError("An event's created_at must be a time, in seconds since 1970.")
    if (labels := header.get("labels")) is not None:
        if type(labels) is not dict or len(labels) > MOST_LABELS:
            raise InvalidEventError(f"An event's labels must be a dict of at most {MOST_LABELS} texts.")
        for key, text in labels.items():
            if type(key) is not str or type(text) is not str or max(len(key), len(text)) > LONGEST_TEXT:
                raise InvalidEventError(
                    f"labels.{key!s:.40} must be text of at most {LONGEST_TEXT} characters."
                )


def check_size(size: int, limits: Limits, data: Any = None) -> None:
    if size > limits.event_bytes:
        raise too_large(size, limits.event_bytes, data)


def checked_traceparent(text: str | None) -> str | None:
    """A malformed one is passed over, as the specification says."""
    return text if text and re.fullmatch(_TRACEPARENT, text) else None


def _current_traceparent() -> str | None:
    """The caller's span, as W3C Trace Context writes it. Only the program itself imports OpenTelemetry."""
    current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if not current_span or not (span := current_span().get_span_context()).is_valid:
        return None
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


def _pack_header(header: Header) -> bytes:
    try:
        return pack_exactly(header)
    except UnicodeError:
        header.update(plain(header))  # which replaces lone surrogates
        return pack_exactly(header)


def _text(value: Any) -> Any:
    """Numbers, UUIDs and enums make good ids and labels. Anything else is left for the check to refuse."""
    if type(value) is str or value is None or isinstance(value, (dict, list, tuple, set, bytes)):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return "".join(str(getattr(value, "value", value)))
