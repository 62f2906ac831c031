"""One entry of a lane, as a worker holds it: where it came from, who waits for it, and its past."""

from __future__ import annotations

import math
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from msgpack import unpackb

from hookbus.bus.limits import Limits
from hookbus.bus.message import FINGERPRINT_BYTES, Header, check_size, read_header, seen_name
from hookbus.bus.scripts import Argument
from hookbus.bus.values import pack, unpack_data
from hookbus.chain.event import Event, new_id
from hookbus.errors import InvalidEventError
from hookbus.worker.ending import Ending

PROGRESS_VERSION = 1
_LONGEST_REPLY_NAME = 8192
_NO_DATA = pack({})


class Entry:
    __slots__ = (
        "attempts",
        "data",
        "deadline_ms",
        "deliveries",
        "fields",
        "header",
        "held",
        "id",
        "progress_version",
        "time_ms",
    )

    def __init__(
        self, entry_id: bytes, fields: list[bytes], deliveries: int = 1, progress: bytes = b""
    ) -> None:
        self.id, self.deliveries = entry_id, deliveries
        self.time_ms = int(entry_id.partition(b"-")[0])
        pairs = iter(fields)
        self.fields = dict(zip(pairs, pairs, strict=False))
        self.data = self.fields.get(b"data", _NO_DATA)
        self.header: Header = {}
        self.deadline_ms: float = math.inf  # on the server's clock
        self.attempts: list[dict[str, Any]] = []  # those that failed
        self.held: Ending | None = None  # the ending that is on record while state is being settled
        saved = unpackb(progress) if progress else None
        self.progress_version: int = saved["v"] if saved else PROGRESS_VERSION
        if saved and self.progress_version <= PROGRESS_VERSION:
            self.attempts, self.held = saved["attempts"], saved["ending"] and Ending(*saved["ending"])

    @property
    def has_run_before(self) -> bool:
        return self.deliveries > 1 or bool(self.attempts or self.held)

    def open(self, limits: Limits) -> dict[str, Any]:
        """Check the entry and read its header. Returns its data, or raises `InvalidEventError`."""
        if (size := self.fields.get(b"oversized")) is not None:  # tend.lua has left its data out
            with suppress(InvalidEventError):
                self.header = read_header(self.fields)
            check_size(int(size) if size.isdigit() and len(size) < 20 else 0, limits)
            raise InvalidEventError("The entry was too large to be read.")
        self.header = read_header(self.fields)
        if (version := self.progress_version) > PROGRESS_VERSION:
            raise InvalidEventError(f"The entry's progress has format {version}. Upgrade hookbus to use it.")
        if "trace_id" not in self.header:
            self.header["trace_id"] = new_id()
        self.header.setdefault("created_at", self.time_ms / 1000)
        # An entry's id can be ahead of the server's clock, so only a deadline is exact.
        if (deadline := self.fields.get(b"deadline")) is not None:
            self.deadline_ms = _milliseconds("deadline", deadline)
        elif (timeout := self.fields.get(b"timeout")) is not None:
            self.deadline_ms = self.time_ms + _milliseconds("timeout", timeout)
        check_size(len(self.fields[b"event"]) + len(self.data), limits)
        return unpack_data(self.data, limits.event_depth)

    def write_off(self) -> None:
        """Make it fit to be recorded as a dead letter, whatever it holds and however late it is."""
        fallback = {"id": self.id.decode(), "name": "(unreadable)", "created_at": self.time_ms / 1000}
        self.header = fallback | self.header
        self.data, self.deadline_ms, self.held = _NO_DATA, math.inf, None

    def as_event(self, data: dict[str, Any], occurrence: str) -> Event:
        header = self.header.get
        event = Event(
            self.header["name"],
            data,
            None,
            bool(header("blocked")),
            id=header("id"),
            trace_id=header("trace_id"),
            source=header("source"),
            session=header("session"),
            batch_id=header("batch_id"),
            labels=dict(header("labels", ())),
        )
        event.timestamp, event.occurrence = self.header["created_at"], occurrence
        event.order_key = header("order_key")
        event.retries = len(self.attempts)
        return event

    def note_failure(self, handler: str | None, error: str) -> None:
        self.attempts.append({"at": datetime.now(UTC).isoformat(), "handler": handler, "error": error})

    def progress(self, ending: Ending | None) -> bytes:
        return pack({"v": PROGRESS_VERSION, "attempts": self.attempts, "ending": ending})

    def deadline_for(self, ending: Ending | None) -> Argument:
        """The time past which the server must turn an ending away, if there is one."""
        is_exempt = ending is not None and (self.held is not None or ending.status == "expired")
        return "" if is_exempt or self.deadline_ms == math.inf else self.deadline_ms

    def finish_arguments(self, ending: Ending) -> tuple[Argument, ...]:
        """This entry's part of the arguments to finish.lua."""
        fields, fingerprint = self.fields, self.fields.get(b"fingerprint", b"")
        size = len(fields.get(b"event", b"")) + len(fields.get(b"data", b""))
        if len(fingerprint) == FINGERPRINT_BYTES:
            seen, ticket = seen_name(self.header), fingerprint
        else:  # a bare client's, which was neither counted nor remembered
            seen, ticket = "", self.header["id"].encode()
        reply = fields.get(b"reply", b"")[:_LONGEST_REPLY_NAME]
        status, retries, record, attempts, verdict = ending
        return (
            self.id,
            self.deadline_for(ending),
            size,
            status,
            retries,
            record,
            attempts,
            seen,
            ticket,
            reply,
            verdict,
        )


def _milliseconds(name: str, text: bytes) -> int:
    if not text.isdigit() or len(text) > 14:
        raise InvalidEventError(f"The entry's {name} must be a whole number of milliseconds.")
    return int(text)
