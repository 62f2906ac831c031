"""Reads the transcripts that Claude Code and Codex save, as the payloads that their hooks would have got.

Neither format is documented, and both gain kinds of rows with each release. Unknown rows are passed over.
"""

from __future__ import annotations

import io
import json
import os
import re
import shlex
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.config import HookError
from hookbus.adapters.hosts.translation import Translation
from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.extras import needing_extra
from hookbus.policy.backtest.past_facts import PastFacts
from hookbus.policy.backtest.sources import Item, Source, TimeRange
from hookbus.policy.digests import digest_of
from hookbus.text.times import parse_time

Json = dict[str, Any]


_SHORTEST_RANDOM_ID = 20


class HookCall(NamedTuple):
    """`id` is the host's own. A resumed or forked session repeats earlier rows under the same ids."""

    id: object
    payload: Json


class TranscriptSource(Source):
    """A coding agent's saved sessions. They overlap and repeat, so they go through a temporary table."""

    def __init__(self, host: str, path: str | None, period: TimeRange) -> None:
        self._dialect, self._format, self._period = dialect_of(host), FORMATS[host], period
        home = Path(os.environ.get(self._dialect.folder_variable) or Path.home() / self._dialect.folder)
        places = [Path(path)] if path else [home / folder for folder in self._format.folders]
        files = [
            each for place in places for each in (place.rglob("*.jsonl*") if place.is_dir() else [place])
        ]
        self._files = sorted(filter(Path.is_file, files), key=os.path.getmtime)
        self.name, self.notes = path or f"{self._dialect.title}'s transcripts", []
        if not self._files:
            fix = "Name a transcript, or a folder of them, with --file."
            raise ConfigError(f"There is no transcript of {self._dialect.title}'s in {places[0]}. {fix}")
        self._unread, self._first_unread, self._facts = 0, "", PastFacts()

    def __iter__(self) -> Iterator[Item]:
        with closing(sqlite3.connect("")) as table:
            table.execute(
                "CREATE TABLE calls (key TEXT UNIQUE, time REAL, file TEXT, line INT, payload BLOB)"
            )
            for file in self._files:
                table.executemany("INSERT OR IGNORE INTO calls VALUES (?, ?, ?, ?, ?)", self._rows_of(file))
            table.execute("CREATE INDEX by_time ON calls (time)")
            [count] = table.execute("SELECT count(*) FROM calls").fetchone()
            if not count and self._period == TimeRange():
                raise ConfigError(
                    f"There is no session of {self._dialect.title}'s in {self.name}. Check --from."
                )
            rows = table.execute("SELECT time, file, line, payload FROM calls ORDER BY time, rowid")
            for number, row in enumerate(rows, 1):
                self.progress = number / count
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


class _Transcript:
    """Give `read` one file's rows, in order."""

    def __init__(self) -> None:
        self._session: object = None
        self._cwd = "."
        self._calls: dict[object, Json] = {}  # by id, those that have no result yet

    def read(self, row: Json) -> Iterator[HookCall]:
        raise NotImplementedError

    def _hook(self, id: object, event: str, **payload: Any) -> HookCall:
        return HookCall(
            id, {"hook_event_name": event, "session_id": self._session, "cwd": self._cwd} | payload
        )

    def _call(self, id: object, tool: str, arguments: Any, cwd: str = "") -> HookCall:
        self._calls[id] = {"tool_name": tool, "tool_input": arguments, "cwd": os.path.join(self._cwd, cwd)}
        return self._hook(id, "PreToolUse", **self._calls[id])

    def _result(self, id: object, event: str = "PostToolUse", **output: Any) -> Iterator[HookCall]:
        if call := self._calls.pop(id, None):
            yield self._hook(id, event, **call, **output)


class _ClaudeCode(_Transcript):
    _NOT_TYPED = re.compile(r"<(command-|local-command-|bash-|task-notification)|\[Request interrupted")

    def read(self, row: Json) -> Iterator[HookCall]:
        if row.get("type") not in ("user", "assistant"):
            return
        self._cwd = row.get("cwd") or self._cwd
        if (session := row.get("sessionId")) != self._session:
            self._session = session
            yield self._hook(session, "SessionStart", source="startup")
        content = row["message"]["content"]
        for block in content if isinstance(content, list) else ():
            if block["type"] == "tool_use":
                yield self._call(block["id"], block["name"], block["input"])
            elif block["type"] == "tool_result":
                yield from self._outcome(row, block)
        is_by_claude = any(map(row.get, ("isMeta", "isSidechain", "isCompactSummary")))
        prompt = _text_in(content) if row["type"] == "user" and not is_by_claude else ""
        if prompt and not self._NOT_TYPED.match(prompt):
            yield self._hook(row.get("uuid"), "UserPromptSubmit", prompt=prompt)

    def _outcome(self, row: Json, block: Json) -> Iterator[HookCall]:
        id, seen = block["tool_use_id"], block.get("content", "")
        if row.get("toolDenialKind"):  # it never ran
            self._calls.pop(id, None)
        elif block.get("is_error"):
            yield from self._result(id, "PostToolUseFailure", error=_text_in(seen))
        else:
            yield from self._result(id, tool_response=row.get("toolUseResult", seen))


class _Codex(_Transcript):
    _SHELLS = ("exec_command", "shell_command", "shell", "container.exec")
    _OUTPUT_HEADING = re.compile(r"\A(?:[A-Z][\w ]+[: ].*\n)+?Output:\n")

    def read(self, row: Json) -> Iterator[HookCall]:
        item = row.get("payload", row)  # the first releases wrapped nothing
        kind = item.get("type")
        if row.get("type") in ("session_meta", "turn_context"):
            self._cwd = item.get("cwd") or self._cwd
        if self._session is None and kind is None and "id" in item:
            self._session = item["id"]
            yield self._hook(self._session, "SessionStart", source="startup")
        elif kind == "user_message":
            yield self._hook(row.get("timestamp"), "UserPromptSubmit", prompt=item["message"])
        elif kind == "item_completed":
            yield from self._completed(item["item"])
        elif kind == "function_call":
            yield self._function_call(item, json.loads(item["arguments"] or "{}"))
        elif kind == "local_shell_call":
            yield self._shell(item["call_id"], item["action"])
        elif kind == "custom_tool_call":
            yield self._call(item["call_id"], item["name"], {"command": item["input"]})
        elif kind in ("function_call_output", "custom_tool_call_output"):
            output = item["output"]
            if isinstance(output, str) and self._calls.get(item["call_id"], {}).get("tool_name") == "Bash":
                output = self._OUTPUT_HEADING.sub("", output)
            yield from self._result(item["call_id"], tool_response=output)

    def _completed(self, item: Json) -> Iterator[HookCall]:
        if item["type"] == "UserMessage":
            yield self._hook(item["id"], "UserPromptSubmit", prompt=_text_in(item["content"]))
        elif item["type"] == "CommandExecution" and item["id"] not in self._calls:
            # Run by a script of the model's, or ending long after its call: then the id tells the repeat.
            folder = unquote(item.get("cwd", "").removeprefix("file://"))
            yield self._shell(item["id"], {"command": item["command"], "workdir": folder})
            yield from self._result(item["id"], tool_response=item.get("aggregated_output") or "")

    def _function_call(self, item: Json, arguments: Json) -> HookCall:
        id, name, namespace = item["call_id"], item["name"], item.get("namespace") or ""
        if namespace.startswith("mcp__") and not name.startswith(namespace):
            return self._call(id, f"{namespace.rstrip('_')}__{name.lstrip('_')}", arguments)
        if name in self._SHELLS:
            return self._shell(id, arguments)
        return self._call(id, name, {"command": arguments["input"]} if name == "apply_patch" else arguments)

    def _shell(self, id: object, arguments: Json) -> HookCall:
        folder = arguments.get("workdir") or arguments.get("working_directory") or ""
        match arguments.get("cmd") or arguments["command"]:
            case ["apply_patch", patch]:
                return self._call(id, "apply_patch", {"command": patch}, folder)
            case [_, "-c" | "-lc", line] as words if words[0].endswith("sh"):
                pass
            case words:
                line = shlex.join(words) if isinstance(words, list) else words
        return self._call(id, "Bash", {"command": line}, folder)


class Format(NamedTuple):
    folders: tuple[str, ...]  # under the host's own
    reader: Callable[[], _Transcript]


FORMATS = {
    "claude-code": Format(("projects",), _ClaudeCode),
    "codex": Format(("sessions", "archived_sessions"), _Codex),
}


def _text_in(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content if block.get("type") == "text")
