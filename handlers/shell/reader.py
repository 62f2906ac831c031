"""Reads a shell line, without running it, into the commands that it would run."""

from __future__ import annotations

import shlex
from collections.abc import Mapping
from functools import lru_cache

from hookbus.handlers.shell.reading import Reading
from hookbus.handlers.shell.scope import Scope
from hookbus.handlers.shell.syntax import MAX_CHARACTERS, TooLarge
from hookbus.handlers.shell.walker import Walker
from hookbus.handlers.shell.words import MARKS


def is_powershell(data: Mapping[str, object]) -> bool:
    """Whether an event's `shell`, or else its `tool`, says so."""
    shell = data.get("shell") or data.get("tool")
    return isinstance(shell, str) and shell.lower() in ("powershell", "pwsh")


def read(line: str, in_powershell: bool = False) -> Reading:
    """Never raises: what cannot be read is told in `unreadable`."""
    if len(line) > MAX_CHARACTERS:
        return Reading(unreadable=f"it is longer than {MAX_CHARACTERS:,} characters; split it")
    return _read(line, in_powershell)


def read_field(value: object, in_powershell: bool = False) -> list[Reading]:
    """Read an event's command: a line, a list of lines, or a program and its arguments as a list."""
    if isinstance(value, str):
        return [read(value, in_powershell)]
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        return [Reading(unreadable=f"it is {type(value).__name__} and not text; send the line as a string")]
    as_arguments = read(shlex.join(value))
    if any(item.startswith("-") for item in value):  # no line starts so
        return [as_arguments]
    as_lines = read("\n".join(value), in_powershell)
    return [as_lines] if value and " " in value[0] else [as_lines, as_arguments]


@lru_cache(maxsize=16)  # enough for the hooks of the events in progress to share one reading
def _read(line: str, in_powershell: bool) -> Reading:
    walker = Walker()
    if "\0" in line or (not line.isascii() and MARKS.search(line)):
        walker.cannot_read("it holds a NUL or another character that is not text; remove that")
        line = MARKS.sub("", line).replace("\0", "")
    try:
        walker.walk_script(line, Scope(), None, in_powershell)
    except TooLarge as why:
        walker.cannot_read(why)
    return walker.reading
