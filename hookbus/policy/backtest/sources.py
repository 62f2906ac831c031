"""Recorded events, read one at a time: from a file, an archive or the result stream."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any, NamedTuple, get_args

from hookbus.archive.files import Folder, describe_gap, unseal
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.records import entry_time
from hookbus.chain.event import Event
from hookbus.chain.result import Status
from hookbus.errors import ConfigError, HookbusError
from hookbus.event_files.reading import EventFile, event_from
from hookbus.search.filters import Filters
from hookbus.search.results import search

_MOST_GAPS = 5
_DAY = 86_400


class TimeRange(NamedTuple):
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


class Source(Iterable[Item]):
    """`progress` goes from 0 to 1, if it is known. `notes` are complete once all has been read."""

    name: str
    progress: float | None = None
    notes: list[str]


class FileSource(Source):
    """Events, the output of `hookbus results --json`, or one day of an archive."""

    def __init__(self, file: EventFile, period: TimeRange) -> None:
        self._file, self._period = file, period
        self.name, self.notes = file.name, []

    def __iter__(self) -> Iterator[Item]:
        for line, event, problem, fields in self._file:
            self.progress = self._file.progress
            if fields.keys() >= {"seq", "kind", "hash"} and fields["kind"] != "result":
                continue
            item = Item(f"line {line}", line, event, problem, fields)
            if (time := item.recorded_at or item.created_at) is None or self._period.holds(time):
                yield item
        self.notes = self._file.notes


class ArchiveSource(Source):
    def __init__(self, folder: Folder, period: TimeRange) -> None:
        self._folder, self._period = folder, period
        try:
            if not (days := folder.days()):
                raise ConfigError(f"There is no archive in {folder.path}. Check the path.")
            self._days = [day for day in days if _may_hold(day, period)]
            self._size = sum(map(folder.size, self._days))
        except OSError as error:
            raise folder.unusable(error) from None
        self.name, self.notes, self._bytes_read = str(folder.path), [], 0

    def __iter__(self) -> Iterator[Item]:
        try:
            for day in self._days:
                yield from self._items_of(day)
        except OSError as error:
            raise self._folder.unusable(error) from None

    def _items_of(self, day: str) -> Iterator[Item]:
        for number, raw in enumerate(self._folder.raw_lines(day), 1):
            self._bytes_read, place = self._bytes_read + len(raw), f"{day}.jsonl:{number}"
            self.progress = self._bytes_read / self._size if self._size else None
            if (line := unseal(raw)) is None:
                if raw.endswith(b"\n"):  # else it is still being written
                    problem = "The line was edited. Run `hookbus archive --verify`."
                    yield Item(place, number, None, problem, {})
            elif not self._period.holds(datetime.fromisoformat(line["at"]).timestamp()):
                continue
            elif line["kind"] == "result":
                yield _from_record(place, number, line)
            elif line["kind"] == "gap" and line["stream"] != "acts" and len(self.notes) < _MOST_GAPS:
                self.notes.append(f"The archive has a gap: {describe_gap(line)}")


class StreamSource(Source):
    """It only reads, and joins no consumer group."""

    def __init__(self, bus: Bus, period: TimeRange) -> None:
        self._bus, self._since, self._until = bus, period.since, min(period.until, bus.now())
        self.name, self.notes = "the result stream", []

    def __iter__(self) -> Iterator[Item]:
        self._note_trimming()
        first = None
        for result in search(self._bus, Filters(since=self._since, until=self._until)):
            time = entry_time(result.position or "0")
            first = first or time
            self.progress = (time - first) / (self._until - first) if self._until > first else None
            yield _from_record(result.id, None, result.to_dict())
        self._note_trimming()

    def _note_trimming(self) -> None:
        if not self.notes and any(map(self._is_trimmed, self._bus.shards)):
            self.notes = ["The bus has trimmed results that may be of this period. An archive keeps them."]

    def _is_trimmed(self, shard: Shard) -> bool:
        if not self._bus.call(shard, "EXISTS", shard.results):
            return False
        about = as_dict(self._bus.call(shard, "XINFO", "STREAM", shard.results))
        if about[b"entries-added"] == about[b"length"]:
            return False
        oldest = about[b"first-entry"]
        return entry_time(oldest[0] if oldest else about[b"last-generated-id"]) > self._since


def _may_hold(day: str, period: TimeRange) -> bool:
    """What was recorded just before midnight can be in the next day's file."""
    midnight = datetime.fromisoformat(f"{day}T00:00Z").timestamp()
    return period.since < midnight + _DAY and midnight - _DAY <= period.until


def _from_record(place: str, line: int | None, fields: dict[str, Any]) -> Item:
    try:
        return Item(place, line, event_from(fields), None, fields)
    except HookbusError as error:
        return Item(place, line, None, str(error), fields)
