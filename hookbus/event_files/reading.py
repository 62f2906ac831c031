"""A file of events, read as a stream. A bad line is reported by its number and costs only itself."""

from __future__ import annotations

import dataclasses
import os
import stat
import sys
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, BinaryIO, NamedTuple, Self

from hookbus.bus.message import check_header, header_of
from hookbus.chain.event import Event
from hookbus.chain.result import Result
from hookbus.errors import ConfigError, HookbusError, InvalidEventError
from hookbus.event_files.json_values import JsonValues
from hookbus.text.files import stream_text
from hookbus.text.times import parse_time

_TEXTS = ("id", "trace_id", "source", "session", "batch_id", "order_key")
_OF_AN_EVENT = ("name", "event_name", "data", "created_at", "blocked", "labels", *_TEXTS)
_KNOWN = frozenset({*_OF_AN_EVENT, *(each.name for each in dataclasses.fields(Result)), "line"})
_MOST_IGNORED_KEYS = 20
_EXAMPLE = '{"name": "agent_start", "data": {}}'


class EventLine(NamedTuple):
    """An event, or why there is none. `fields` is the line as written, a recorded verdict included."""

    line: int
    event: Event | None
    problem: str | None
    fields: dict[str, Any]


class EventFile:
    """JSON Lines or a JSON array, in UTF-8 or UTF-16. The path `-` means standard input."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name = "standard input" if path == "-" else os.fspath(path)
        self.ignored_keys: set[str] = set()
        try:
            source = sys.stdin.fileno() if path == "-" else path
            self._file: BinaryIO = open(source, "rb", buffering=0, closefd=path != "-")  # noqa: SIM115
            about = os.fstat(self._file.fileno())
            self._text = stream_text(self._file)
        except OSError as error:
            raise self._unreadable(error) from None
        self._size = about.st_size if stat.S_ISREG(about.st_mode) else None

    @property
    def progress(self) -> float | None:
        """How much has been read, from 0 to 1. None for a pipe."""
        return self._file.tell() / self._size if self._size else None

    @property
    def notes(self) -> list[str]:
        keys = ", ".join(sorted(self.ignored_keys))
        return [f"These keys are not an event's, and were left out: {keys}."] if keys else []

    def __iter__(self) -> Iterator[EventLine]:
        try:
            for line, value, problem in JsonValues(self._text):
                yield EventLine(line, None, problem, {}) if problem else self._entry(line, value)
        except (OSError, UnicodeError) as error:
            raise self._unreadable(error) from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._text.close()

    def _entry(self, line: int, value: Any) -> EventLine:
        if not isinstance(value, dict):
            return EventLine(line, None, f"An event is a JSON object, such as {_EXAMPLE}.", {})
        try:
            event = event_from(value)
        except HookbusError as error:
            return EventLine(line, None, str(error), value)
        if len(self.ignored_keys) < _MOST_IGNORED_KEYS and "status" not in value:
            self.ignored_keys |= value.keys() - _KNOWN
        return EventLine(line, event, None, value)

    def _unreadable(self, error: Exception) -> ConfigError:
        if isinstance(error, OSError):
            return ConfigError(f"Cannot read {self.name}: {error.strerror}. Check the path and its rights.")
        return ConfigError(f"{self.name} is not UTF-8 or UTF-16 to its end. Save the file as UTF-8.")


def event_from(fields: dict[str, Any]) -> Event:
    """A line of `hookbus results --json` will do too: it gives the event as it was published."""
    is_result = "status" in fields
    if not is_result:
        _refuse_misplaced_keys(fields)
    name = fields.get("name") or fields.get("event_name")
    if name is None:
        raise InvalidEventError(f"The event has no name. Write it as {_EXAMPLE}.")
    if fields.get("event_name") not in (None, name):
        raise InvalidEventError("The event has a name and a different event_name. Keep one.")
    if isinstance(name, str) and not is_result and (name != name.strip() or not name.isprintable()):
        raise InvalidEventError(
            f"The name {name[:60]!r} has a stray space or control character. Take it out."
        )
    blocked = None if is_result else fields.get("blocked")
    if not isinstance(blocked, bool | None):
        raise InvalidEventError("An event's blocked must be true or false.")
    try:
        created_at = None if fields.get("created_at") in (None, "") else parse_time(fields["created_at"])
    except ConfigError as error:
        raise InvalidEventError(f"created_at: {error}") from None
    data = fields["original"] if is_result and fields.get("original") is not None else fields.get("data")
    texts = {key: str(fields[key]) if type(fields.get(key)) is int else fields.get(key) for key in _TEXTS}
    texts = {key: text for key, text in texts.items() if text != ""}
    event = Event(name, data, created_at, bool(blocked), labels=fields.get("labels"), **texts)
    check_header(header := header_of(event, None, {}))
    event.labels = header.get("labels", {})
    return event


def _refuse_misplaced_keys(fields: dict[str, Any]) -> None:
    """Hooks would judge such an event without what its author meant them to see."""
    for key in sorted(fields.keys() - _KNOWN):
        close = get_close_matches(key[:40].lower().strip(), _OF_AN_EVENT, 1, 0.75)
        if close and close[0] not in fields:
            raise InvalidEventError(f"An event has no key {key[:40]!r}. Did you mean {close[0]!r}?")
        if "data" not in fields and fields.keys() & {"name", "event_name"}:
            raise InvalidEventError(f"An event has no key {key[:40]!r}. Put it inside 'data'.")
