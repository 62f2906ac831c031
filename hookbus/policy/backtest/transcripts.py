"""Reads the transcripts that Claude Code and Codex save, as the payloads that their hooks would have got.

Neither format is documented, and both gain kinds of rows with each release. Unknown rows are passed over.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from urllib.parse import unquote

Json = dict[str, Any]


class HookCall(NamedTuple):
    """`id` is the host's own. A resumed or forked session repeats earlier rows under the same ids."""

    id: object
    payload: Json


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
