"""What there is to archive: every shard's results and the admin acts, as lines in order of time."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from functools import partial
from operator import itemgetter
from typing import Any

from hookbus.archive.head import BEGINNING, Cursor
from hookbus.archive.lines import Line, time_text
from hookbus.bus.acts import read_act
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Scope, Shard
from hookbus.bus.link import as_dict
from hookbus.bus.records import entry_time, read_record
from hookbus.bus.scripts import Script
from hookbus.errors import ConfigError

_READ = Script(__file__, "read_stream", uses=["streams"])
_UNKNOWN = -1

Reader = Callable[[bytes, dict[bytes, bytes]], tuple[str, Line]]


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
        self._key, self._cursor = key.removeprefix(scope.prefix), cursors.get(name, BEGINNING)
        self.waiting: deque[Line] = deque()

    def fill(self) -> bool:
        """Read a page, if the last one is used up. True if the stream may hold more than is waiting."""
        if self.waiting:
            return True
        lost, after, passed, entries, has_more = self._bus.run(_READ, self._scope, self._key, *self._cursor)
        if lost:
            until = entry_time(entries[0][0]) if entries else self._bus.now()
            self.waiting.append(self._gap(lost, (after.decode(), passed), until))
        self.waiting.extend(self._line(*entry) for entry in entries)
        self._cursor = (entries[-1][0] if entries else after).decode(), passed + len(entries)
        return bool(has_more)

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

    def _line(self, entry_id: bytes, fields: Any) -> Line:
        try:
            kind, content = self._read(entry_id, as_dict(fields))
        except ConfigError:
            raise
        except Exception:  # not written by hookbus, so not masked either: only its place is noted
            kind, content = "unreadable", {}
        at = time_text(entry_time(entry_id))
        return {"kind": kind, "at": at, "stream": self._name, "entry": entry_id.decode(), **content}


def _result(shard: Shard, entry_id: bytes, fields: dict[bytes, bytes]) -> tuple[str, Line]:
    return "result", read_record(shard, entry_id, fields).to_dict()


def _act(entry_id: bytes, fields: dict[bytes, bytes]) -> tuple[str, Line]:
    return "act", read_act(fields)
