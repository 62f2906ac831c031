"""hookbus's own entries in a host's settings: what they say, and how to tell them from anyone else's."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import hookbus
from hookbus.adapters.hosts.dialect import START, STOP, Dialect
from hookbus.adapters.hosts.verdicts import longest_run

if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json

_SLOW_START = 10  # seconds, for Python on a busy machine
_LONGEST_AT_STOP = 3  # Codex allows no more


def this_program() -> list[str]:
    """Python, isolated from a project's variables and files and without `site`, which is slow to start."""
    return [sys.executable, "-I", "-S", str(Path(hookbus.__file__).with_name("__main__.py"))]


def host_timeout(saved: Json) -> int:
    """The seconds that a host must allow, so that the hook always answers first."""
    seconds = longest_run(saved["timeout"], saved["review_wait"], bool(saved.get("fallback")))
    return math.ceil(seconds) + _SLOW_START


def entry_for(dialect: Dialect, event: str, saved: Json, saved_path: str) -> Json:
    moment = dialect.moments[event]
    lenient = saved["fail_open"] or moment in (START, STOP)
    seconds = _LONGEST_AT_STOP if moment == STOP else host_timeout(saved)
    command = command_line(dialect, saved, ["--event", event, "--settings", saved_path], lenient)
    handler = dialect.handler(command, seconds, lenient=lenient, managed=bool(saved.get("managed")))
    return {"hooks": [handler]} if dialect.groups_handlers else handler


def command_line(dialect: Dialect, saved: Json, options: list[str], lenient: bool) -> str:
    """If hookbus cannot even start, the shell denies in its place: status 2, with text, stops every host."""
    words = [*saved["program"], "hook", dialect.name, *options]
    scope = " --managed" if saved.get("managed") else ""
    failed = f"hookbus could not run. Run hookbus install {dialect.name}{scope} again."
    if os.name == "nt" and dialect.name in ("gemini", "qwen", "copilot"):  # they use PowerShell there
        call = "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)
        denial = f"if (-not $?) {{ [Console]::Error.WriteLine('{failed}'); exit 2 }}"
        return f"{call}; {'exit 0' if lenient else denial}"
    if os.name == "nt":  # the others are told to deny when a hook fails
        return " ".join(f'"{word}"' if " " in word else word for word in words).replace("\\", "/")
    denial = f"{{ echo '{failed}' >&2; exit 2; }}"
    return f"{shlex.join(words)} || {'true' if lenient else denial}"


def _command_of(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    return str(entry.get("command") or entry.get("bash") or entry.get("powershell") or "")


def find_ours(dialect: Dialect, entries: Any) -> list[tuple[int, ...]]:
    """Where they are in one event's list: an entry's place, then a handler's if it shares the entry."""
    ours = re.compile(
        rf"""(^|[\s/\\'"])hookbus(\.exe|[/\\]__main__\.py)?['"]? '?hook'? '?{dialect.name}'?(\s|$)"""
    )
    found: list[tuple[int, ...]] = []
    for place, entry in enumerate(entries if isinstance(entries, list) else ()):
        grouped = isinstance(entry, dict) and isinstance(entry.get("hooks"), list)
        handlers = entry["hooks"] if grouped else [entry]
        inner = [(place, n) for n, handler in enumerate(handlers) if ours.search(_command_of(handler))]
        found += [(place,)] if inner and len(inner) == len(handlers) else inner
    return found
