"""What there is to archive: every shard's results and the admin acts, as lines in order of time."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from operator import itemgetter
from typing import Any

import msgspec

from hookbus.archive.files import Line, time_text
from hookbus.archive.head import BEGINNING, Cursor
from hookbus.bus.acts import read_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Scope, Shard
from hookbus.bus.records import RECORD_VERSION, entry_time, unpack_record
from hookbus.bus.scripts import Script
from hookbus.bus.verdicts import apply_changes
from hookbus.bus.versions import refuse_newer
from hookbus.chain.result import Result
from hookbus.errors import ConfigError
from hookbus.text.printable import safe_json, to_json

_FIND_PLACE = Script(__file__, "find_place", uses=["streams"])
_UNKNOWN = -1
_FIRST_PAGE, _LARGEST_PAGE, _PAGE_BYTES = 32, 1024, 1 << 20

_BLANK = Result(id="", name="", status="invalid", blocked=True).to_dict()
_Record = msgspec.defstruct(
    "Record",
    [
        ("id", str),
        *((name, Any, default) for name, default in _BLANK.items() if name != "id"),
        ("undo", Any, msgspec.UNSET),
    ],
    gc=False,
)
_decode = msgspec.msgpack.Decoder(_Record).decode
_MAY_NOT_BE_FINITE = re.compile(b"\xcb[\x7f\xff]")  # how msgpack starts NaN and the infinities


Reader = Callable[[str, dict[bytes, bytes]], Line]


class Streams:
    """Reads ahead of what was archived. So after any error, make a new one from the archive's cursors."""

    def __init__(self, bus: Bus, cursors: Mapping[str, Cursor]) -> None:
        self._streams = [
            _Stream(bus, f"results/{shard.number}", shard, shard.results, partial(_result, shard), cursors)
            for shard in bus.shards
        ]
        self._streams.append(_Stream(bus, "acts", bus.keys, bus.keys.acts, _act, cursors))
        self.is_behind = True

    def take(self) -> list[Line]:
        """The next lines. It does not wait."""
        unfinished = [stream for stream in self._streams if stream.fill()]
        # What is later than the end of some stream's page has to wait for that stream's next page.
        horizon = min((stream.waiting[-1]["at"] for stream in unfinished), default=None)
        lines = []
        for stream in self._streams:
            while stream.waiting and (horizon is None or stream.waiting[0]["at"] <= horizon):
                lines.append(stream.waiting.popleft())
        self.is_behind = bool(unfinished)
        return sorted(lines, key=itemgetter("at"))


class _Stream:
    def __init__(
        self, bus: Bus, name: str, scope: Scope, key: str, read: Reader, cursors: Mapping[str, Cursor]
    ) -> None:
        self._bus, self._name, self._scope, self._read = bus, name, scope, read
        self._key, self._cursor, self._page = key, cursors.get(name, BEGINNING), _FIRST_PAGE
        self.waiting: deque[Line] = deque()

    def fill(self) -> bool:
        """Read a page, if the last one is used up. True if the stream may hold more than is waiting."""
        if self.waiting:
            return True
        after, passed = self._cursor
        # The page starts with the last entry that was read. If that is still there, nothing was lost.
        entries = self._bus.call(self._scope, "XRANGE", self._key, after, "+", "COUNT", self._page + 1)
        if entries and entries[0][0].decode() == after:
            has_more, entries = len(entries) > self._page, entries[1:]
        else:
            name = self._key.removeprefix(self._scope.prefix)
            lost, found, passed, entries = self._bus.run(
                _FIND_PLACE, self._scope, name, after, passed, _FIRST_PAGE
            )
            has_more, after = len(entries) == _FIRST_PAGE, found.decode()
            if lost:
                until = entry_time(entries[0][0]) if entries else self._bus.now()
                self.waiting.append(self._gap(lost, (after, passed), until))
        self.waiting.extend([self._line(entry_id.decode(), fields) for entry_id, fields in entries])
        self._cursor = entries[-1][0].decode() if entries else after, passed + len(entries)
        self._page = _next_page(entries)
        return has_more

    def _gap(self, lost: int, cursor: Cursor, until: float) -> Line:
        since = entry_time(self._cursor[0])
        return {
            "kind": "gap",
            "at": time_text(until),
            "stream": self._name,
            "lost": None if lost == _UNKNOWN else lost,
            "since": time_text(since) if since else None,
            "cursor": cursor,
        }

    def _line(self, entry_id: str, fields: Any) -> Line:
        at = time_text(entry_time(entry_id))
        line = {"kind": "unreadable", "at": at, "stream": self._name, "entry": entry_id}
        try:
            line |= self._read(entry_id, as_dict(fields))
        except ConfigError:
            raise
        except Exception:  # not written by hookbus, so not masked either: only its place is noted
            pass
        return line


def _next_page(entries: list[Any]) -> int:
    """Pages grow while entries are small, so that none holds up the server."""
    size = sum(len(fields[-1]) for _, fields in entries) + 1
    return max(_FIRST_PAGE, min(2 * len(entries), _LARGEST_PAGE, len(entries) * _PAGE_BYTES // size))


def _result(shard: Shard, entry_id: str, fields: dict[bytes, bytes]) -> Line:
    refuse_newer("A result", fields[b"v"], RECORD_VERSION)
    return {"kind": "result", "record": record_json(fields[b"result"], f"{entry_id}/{shard.number}")}


def record_json(packed: bytes, position: str) -> bytes:
    """A stored record as the JSON of `hookbus results --json`.

    One archiver follows all workers, so this builds no `Result`. That makes it four times as fast.
    """
    if _MAY_NOT_BE_FINITE.search(packed):  # which msgspec would write as null
        return to_json(unpack_record(packed).to_dict() | {"position": position}).encode()
    record: Any = _decode(packed)
    record.position = position
    record.steps = [{"name": name, "outcome": how, "milliseconds": ms} for name, how, ms in record.steps]
    if record.created_at is not None:
        record.created_at = datetime.fromtimestamp(record.created_at, UTC).isoformat()
    if record.undo is not msgspec.UNSET:
        record.original, record.undo = apply_changes(dict(record.data), record.undo), msgspec.UNSET
    text = msgspec.json.format(msgspec.json.encode(record), indent=0)
    return text if text.isascii() and b"\x7f" not in text else safe_json(text.decode()).encode()


def _act(entry_id: str, fields: dict[bytes, bytes]) -> Line:
    return {"kind": "act", **read_act(fields)}
