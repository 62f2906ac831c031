"""Recorded events, read one at a time."""

from __future__ import annotations

import io
import json
import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple, Protocol, get_args

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.link import HookError
from hookbus.adapters.hosts.translation import Translation
from hookbus.archive.files import Folder, describe_gap, unseal
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.records import entry_time
from hookbus.chain.event import Event
from hookbus.chain.result import Status
from hookbus.errors import ConfigError, HookbusError
from hookbus.event_files.reading import EventFile, event_from
from hookbus.extras import needing_extra
from hookbus.policy.backtest.past_facts import PastFacts
from hookbus.policy.backtest.transcripts import FORMATS, HookCall
from hookbus.policy.digests import digest_of
from hookbus.search.results import Filters, search
from hookbus.text.times import parse_time

_MOST_GAPS = 5
_DAY = 86_400
_SHORTEST_RANDOM_ID = 20


class Period(NamedTuple):
    since: float = -math.inf
    until: float = math.inf

    def holds(self, seconds: float) -> bool:
        return self.since <= seconds <= self.until


class Item(NamedTuple):
    """An event as it was published, or why there is none. `fields` is all that is written of it."""

    place: str
    line: int | None
    event: Event | None
    problem: str | None
    fields: dict[str, Any]
    lacks_facts: bool = False  # live, its verdict would hang on what was on the agent's disk

    @property
    def is_record(self) -> bool:
        return self.fields.get("status") in get_args(Status)

    @property
    def is_decision(self) -> bool:
        """The record of a review's end, for which no hook ran. The call has a record of its own."""
        return self.is_record and bool(self.fields.get("review_id")) and not self.fields.get("steps")

    @property
    def created_at(self) -> float | None:
        is_given = self.fields.get("created_at") not in (None, "")
        return self.event.created_at.timestamp() if self.event and is_given else None

    @property
    def recorded_at(self) -> float | None:
        try:
            return entry_time(str(self.fields["position"]))
        except (KeyError, ValueError, OverflowError):
            return None


class Source(Protocol):
    """`size` and `bytes_read` are for showing progress. `notes` are complete once it has been read."""

    name: str
    size: int | None
    notes: list[str]

    @property
    def bytes_read(self) -> int: ...

    def __iter__(self) -> Iterator[Item]: ...


class FileSource:
    """Events, the output of `hookbus results --json`, or one day of an archive."""

    def __init__(self, file: EventFile, period: Period) -> None:
        self._file, self._period = file, period
        self.name, self.size, self.notes = file.name, file.size, list[str]()

    @property
    def bytes_read(self) -> int:
        return self._file.bytes_read

    def __iter__(self) -> Iterator[Item]:
        for line, event, problem, fields in self._file:
            if fields.keys() >= {"seq", "kind", "hash"} and fields["kind"] != "result":
                continue
            item = Item(f"line {line}", line, event, problem, fields)
            if (time := item.recorded_at or item.created_at) is None or self._period.holds(time):
                yield item
        if ignored := self._file.ignored_keys:
            self.notes.append(
                f"These keys are not an event's, and were left out: {', '.join(sorted(ignored))}."
            )


class ArchiveSource:
    def __init__(self, folder: Folder, period: Period) -> None:
        self._folder, self._period = folder, period
        try:
            if not (days := folder.days()):
                raise ConfigError(f"There is no archive in {folder.path}. Check the path.")
            self._days = [day for day in days if _may_hold(day, period)]
            self.size: int | None = sum(map(folder.size, self._days))
        except OSError as error:
            raise folder.unusable(error) from None
        self.name, self.bytes_read, self.notes = str(folder.path), 0, list[str]()

    def __iter__(self) -> Iterator[Item]:
        try:
            for day in self._days:
                yield from self._items_of(day)
        except OSError as error:
            raise self._folder.unusable(error) from None

    def _items_of(self, day: str) -> Iterator[Item]:
        for number, raw in enumerate(self._folder.raw_lines(day), 1):
            self.bytes_read, place = self.bytes_read + len(raw), f"{day}.jsonl:{number}"
            if (line := unseal(raw)) is None:
                if raw.endswith(b"\n"):  # else it is still being written
                    yield Item(
                        place, number, None, "The line was edited. Run `hookbus archive --verify`.", {}
                    )
            elif not self._period.holds(datetime.fromisoformat(line["at"]).timestamp()):
                continue
            elif line["kind"] == "result":
                yield _from_record(place, number, line)
            elif line["kind"] == "gap" and line["stream"] != "acts" and len(self.notes) < _MOST_GAPS:
                self.notes.append(f"The archive has a gap: {describe_gap(line)}")


class StreamSource:
    """It only reads, and joins no consumer group."""

    def __init__(self, bus: Bus, period: Period) -> None:
        self._bus, self._since, self._until = bus, period.since, min(period.until, bus.now())
        self.name, self.notes = "the result stream", list[str]()
        self.size: int | None = None  # in milliseconds, once the first result is known
        self.bytes_read = 0

    def __iter__(self) -> Iterator[Item]:
        self._note_trimming()
        first = None
        for result in search(self._bus, Filters(since=self._since, until=self._until)):
            time = entry_time(result.position or "0")
            first = first or time
            self.size, self.bytes_read = int((self._until - first) * 1000), int((time - first) * 1000)
            yield _from_record(result.id, None, result.to_dict())
        self._note_trimming()

    def _note_trimming(self) -> None:
        if not self.notes and any(
            _is_trimmed_since(self._bus, each, self._since) for each in self._bus.shards
        ):
            self.notes.append(
                "The bus has trimmed results that may be of this period. An archive keeps them."
            )


class TranscriptSource:
    """A coding agent's saved sessions. They overlap and repeat, so they go through a temporary table."""

    def __init__(self, host: str, path: str | None, period: Period) -> None:
        self._dialect, self._format, self._period = dialect_of(host), FORMATS[host], period
        home = Path(os.environ.get(self._dialect.folder_variable) or Path.home() / self._dialect.folder)
        places = [Path(path)] if path else [home / folder for folder in self._format.folders]
        files = [
            each for place in places for each in (place.rglob("*.jsonl*") if place.is_dir() else [place])
        ]
        self._files = sorted(filter(Path.is_file, files), key=os.path.getmtime)
        self.name, self.notes = path or f"{self._dialect.title}'s transcripts", list[str]()
        if not self._files:
            fix = "Name a transcript, or a folder of them, with --file."
            raise ConfigError(f"There is no transcript of {self._dialect.title}'s in {places[0]}. {fix}")
        self.size: int | None = None  # in events, once they are sorted
        self.bytes_read = self._unread = 0
        self._first_unread, self._facts = "", PastFacts()

    def __iter__(self) -> Iterator[Item]:
        with closing(sqlite3.connect("")) as table:
            table.execute(
                "CREATE TABLE calls (key TEXT UNIQUE, time REAL, file TEXT, line INT, payload BLOB)"
            )
            for file in self._files:
                table.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", self._rows_of(file))
            table.execute("CREATE INDEX by_time ON calls (time)")
            [self.size] = table.execute("SELECT count(*) FROM calls").fetchone()
            if not self.size and self._period == Period():
                raise ConfigError(
                    f"There is no session of {self._dialect.title}'s in {self.name}. Check --from."
                )
            for row in table.execute("SELECT time, file, line, payload FROM calls ORDER BY time, rowid"):
                self.bytes_read += 1
                yield from self._items_for(*row)
        if self._unread:
            self.notes.append(f"Left out as unreadable: {self._first_unread}, of {self._unread:,} in all.")

    def _rows_of(self, file: Path) -> Iterator[tuple[str, float, str, int, bytes]]:
        reader, name = self._format.reader(), os.fsencode(file.name).decode(errors="replace")
        if (time := file.stat().st_mtime) < self._period.since:
            return
        for number, line in enumerate(self._lines_of(file), 1):
            try:
                row = json.loads(line) if line.strip() else {}
                calls = list(reader.read(row))
                time = parse_time(row["timestamp"]).timestamp() if calls and "timestamp" in row else time
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError, ConfigError):
                self._note_unread(f"{name}:{number}")
                continue
            for call in calls if self._period.holds(time) else ():
                payload = json.dumps(call.payload, ensure_ascii=False).encode(errors="replace")
                yield _key_of(call, file), time, name, number, payload

    def _lines_of(self, file: Path) -> Iterator[bytes]:
        with needing_extra("server", "Reading transcripts"):
            import zstandard
        try:
            with open(file, "rb") as raw:  # Codex compresses a transcript after a week
                is_compressed = file.suffix == ".zst"
                yield from io.BufferedReader(zstandard.open(raw)) if is_compressed else raw
        except (OSError, zstandard.ZstdError):
            self._note_unread(file.name)

    def _items_for(self, time: float, file: str, line: int, payload: bytes) -> Iterator[Item]:
        try:
            body = Translation(self._dialect, None, json.loads(payload)).event()
        except HookError:
            self._note_unread(f"{file}:{line}")
            return
        who: dict[str, Any] = {"source": self._dialect.name, "session": body.get("session")}
        event = Event(body["event_name"], body["data"], datetime.fromtimestamp(time, UTC), **who)
        yield Item(f"{file}:{line}", line, event, None, {"created_at": time}, self._facts.add_to(event))

    def _note_unread(self, place: str) -> None:
        self._unread, self._first_unread = self._unread + 1, self._first_unread or place


def _key_of(call: HookCall, file: Path) -> str:
    """The same for a row and its copies. Some model servers number their calls afresh in each session."""
    is_random = len(str(call.id)) >= _SHORTEST_RANDOM_ID
    about = [call.payload.get(name) for name in ("hook_event_name", "tool_name", "prompt")]
    return digest_of([call.id, *about, None if is_random else str(file)])


def _is_trimmed_since(bus: Bus, shard: Shard, since: float) -> bool:
    if not bus.call(shard, "EXISTS", shard.results):
        return False
    about = as_dict(bus.call(shard, "XINFO", "STREAM", shard.results))
    oldest = about[b"first-entry"]
    if about[b"entries-added"] == about[b"length"]:
        return False
    return entry_time(oldest[0] if oldest else about[b"last-generated-id"]) > since


def _may_hold(day: str, period: Period) -> bool:
    """What was recorded just before midnight can be in the next day's file."""
    midnight = datetime.fromisoformat(f"{day}T00:00Z").timestamp()
    return period.since < midnight + _DAY and midnight - _DAY <= period.until


def _from_record(place: str, line: int | None, fields: dict[str, Any]) -> Item:
    try:
        return Item(place, line, event_from(fields), None, fields)
    except HookbusError as error:
        return Item(place, line, None, str(error), fields)
