"""hookbus's own entries in a host's settings: what they say, and how to tell them from anyone else's."""

from __future__ import annotations

import math
import os
import re
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hookbus.adapters.hosts.dialect import START, STOP, Dialect
from hookbus.adapters.hosts.hook import longest_run

if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json

_SLOW_START = 10  # seconds, for Python on a busy machine
_LONGEST_AT_STOP = 3  # Codex allows no more


def this_program() -> list[str]:
    """By absolute path: the host's PATH may lack hookbus, or lead to it through a slow shim."""
    script = Path(sys.argv[0]).absolute()
    if script.stem == "hookbus" and script.is_file() and os.access(script, os.X_OK):
        return [str(script)]
    return [sys.executable, "-P", "-m", "hookbus"]  # -P: never a `hookbus` folder in the agent's project


def entry_for(dialect: Dialect, event: str, saved: Json, saved_path: str) -> Json:
    moment = dialect.moments[event]
    lenient = saved["fail_open"] or moment in (START, STOP)
    seconds = math.ceil(longest_run(saved["timeout"], saved["review_wait"])) + _SLOW_START
    command = command_line(dialect, saved, ["--event", event, "--settings", saved_path], lenient)
    handler = dialect.handler(command, _LONGEST_AT_STOP if moment == STOP else seconds, lenient)
    return {"hooks": [handler]} if dialect.groups_handlers else handler


def command_line(dialect: Dialect, saved: Json, options: list[str], lenient: bool) -> str:
    """If hookbus cannot even start, the shell denies in its place: status 2, with text, stops every host."""
    words = [*saved["program"], "hook", dialect.name, *options]
    failed = f"hookbus could not run. Run hookbus install {dialect.name} again."
    if os.name == "nt" and dialect.name in ("gemini", "copilot"):  # they use PowerShell there
        call = "& " + " ".join("'" + word.replace("'", "''") + "'" for word in words)
        denial = f"if (-not $?) {{ [Console]::Error.WriteLine('{failed}'); exit 2 }}"
        return f"{call}; {'exit 0' if lenient else denial}"
    if os.name == "nt":  # the other two deny by `onFailure`
        return " ".join(f'"{word}"' if " " in word else word for word in words).replace("\\", "/")
    denial = f"{{ echo '{failed}' >&2; exit 2; }}"
    return f"{shlex.join(words)} || {'true' if lenient else denial}"


def _command_of(entry: Any) -> str:
    if not isinstance(entry, dict):
        return ""
    return str(entry.get("command") or entry.get("bash") or entry.get("powershell") or "")


def find_ours(dialect: Dialect, entries: Any) -> list[tuple[int, ...]]:
    """Where they are in one event's list: an entry's place, then a handler's if it shares the entry."""
    ours = re.compile(rf"""(^|[\s/\\'"])hookbus(\.exe)?['"]? '?hook'? '?{dialect.name}'?(\s|$)""")
    found: list[tuple[int, ...]] = []
    for place, entry in enumerate(entries if isinstance(entries, list) else ()):
        grouped = isinstance(entry, dict) and isinstance(entry.get("hooks"), list)
        handlers = entry["hooks"] if grouped else [entry]
        inner = [(place, n) for n, handler in enumerate(handlers) if ours.search(_command_of(handler))]
        found += [(place,)] if inner and len(inner) == len(handlers) else inner
    return found
