"""Claude Code."""

from __future__ import annotations

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP, Dialect, as_text
from hookbus.adapters.hosts.tools import Search, Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hookbus.adapters.hosts.dialect import Json

_SHAPE_KEYS = ("type", "mode", "status", "operation", "action")  # they say which form an output has
_TEXT_KEYS = ("stdout", "content", "result")


class ClaudeCode(Dialect):
    name, title = "claude-code", "Claude Code"
    moments = {
        "PreToolUse": BEFORE,
        "PostToolUse": AFTER,
        "PostToolUseFailure": FAILED,
        "UserPromptSubmit": PROMPT,
        "SessionStart": START,
        "SessionEnd": STOP,
    }
    tools = {
        **dict.fromkeys(("Bash", "PowerShell", "Monitor"), Tool("shell", "command", narrated=True)),
        **dict.fromkeys(("Write", "Edit", "MultiEdit"), Tool("write", "file_path")),
        **dict.fromkeys(("Agent", "Task"), Tool("other", narrated=True)),
        "NotebookEdit": Tool("write", "notebook_path"),
        "Read": Tool("read", "file_path"),
        "Grep": Search("path", "glob"),
        "Glob": Search("path", "pattern"),
        "WebFetch": Tool("fetch", "url"),
    }
    keeps_attachments = True
    folder, folder_variable = ".claude", "CLAUDE_CONFIG_DIR"
    user_file, project_file = "settings.json", ".claude/settings.local.json"
    other_project_files = (".claude/settings.json",)
    forgives = ("a byte-order mark", "UTF-16")
    trust_for_project = "Claude Code runs a project's hooks once you have told it that you trust the folder."

    def caller(self, payload: Json) -> Dialect:
        by_copilot = "timestamp" in payload and "transcript_path" not in payload
        return dialect_of("copilot") if by_copilot else self

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": new}}

    def withhold_output(self, payload: Json, notice: str) -> Json:
        # A block alone leaves the output in front of the model.
        return {**super().withhold_output(payload, notice), **_replaced(_holding(notice, payload))}

    def change_output(self, payload: Json, output: Any) -> Json | None:
        # Claude Code shows the original in place of an output that lacks the tool's own shape.
        if _same_shape(output, payload["tool_response"]):
            return _replaced(output)
        if _is_mcp(payload):
            return _replaced(as_text(output))
        if isinstance(output, str) and payload["tool_name"] in ("Bash", "Read", "WebFetch"):
            return _replaced(_holding(output, payload))
        return None


def _replaced(output: Any) -> Json:
    return {"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": output}}


def _is_mcp(payload: Json) -> bool:
    return str(payload.get("tool_name")).startswith("mcp__")


def _holding(text: str, payload: Json) -> Any:
    """An output of this tool's shape with nothing in it but the text."""
    output = payload.get("tool_response")
    if _is_mcp(payload) or not isinstance(output, (dict, list)):
        return text
    if payload.get("tool_name") == "Read":  # an image cannot be emptied, so it becomes a text file
        lines = {"numLines": 1, "startLine": 1, "totalLines": 1}
        return {"type": "text", "file": {"filePath": "", "content": text, **lines}}
    return _emptied(output, text)


def _emptied(value: Any, text: str, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _emptied(item, text, name) for name, item in value.items()}
    if isinstance(value, str):
        return value if key in _SHAPE_KEYS else text if key in _TEXT_KEYS else ""
    return type(value)()


def _same_shape(new: Any, old: Any, key: str = "") -> bool:
    if type(new) is not type(old):
        return False
    if isinstance(old, dict):
        return new.keys() == old.keys() and all(_same_shape(new[name], old[name], name) for name in old)
    if isinstance(old, list):
        return all(any(_same_shape(item, model) for model in old) for item in new)
    return key not in _SHAPE_KEYS or bool(new == old)
