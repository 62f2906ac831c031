"""Claude Code."""

from __future__ import annotations

import os

from hookbus.adapters.hosts.dialect import BEFORE, PROMPT, Dialect, ImpliedCall, as_text, for_event
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import NARRATED, OTHER, OneOf, ResourceTool, SearchTool, ShellTool, Tool

_SHAPE_KEYS = ("type", "mode", "status", "operation", "action")  # they say which form an output has
_TEXT_KEYS = ("stdout", "content", "result")
_MODES_THAT_PROMPT = ("default", "acceptEdits", "plan", "auto", "bypassPermissions")
_NOTIFICATION = "<task-notification>"  # how a background task's output, such as a Monitor's, begins


class Artifact(OneOf):
    """Publishes local files, or saves a published one into a folder."""

    def __init__(self) -> None:
        super().__init__(Tool("read", "file_path", "file_paths"), Tool("write", "out_dir"), OTHER)

    def describe(self, params: Json, cwd: str) -> Json:
        saves = params.get("action") == "read_asset" and params.get("out_dir")
        return self.uses[1].describe(params, cwd) if saves else super().describe(params, cwd)


class ClaudeCode(Dialect):
    name, title = "claude-code", "Claude Code"
    tools = {
        **dict.fromkeys(("Bash", "PowerShell"), ShellTool()),
        **dict.fromkeys(("Write", "Edit", "MultiEdit"), Tool("write", "file_path")),
        **dict.fromkeys(("Agent", "Task"), NARRATED),
        **dict.fromkeys(("ReadMcpResourceTool", "ReadMcpResourceDirTool"), ResourceTool()),
        "NotebookEdit": Tool("write", "notebook_path"),
        "Read": Tool("read", "file_path"),
        "Grep": SearchTool("path", glob="glob"),
        "Glob": SearchTool("path", glob="pattern"),
        "LSP": OneOf(Tool("read", "filePath"), OTHER),
        "WebFetch": Tool("fetch", "url"),
        "Monitor": OneOf(ShellTool(), Tool("fetch", "ws.url"), ShellTool()),
        # These send a local file away, or run it.
        "Artifact": Artifact(),
        "Projects": OneOf(Tool("read", "local_path"), OTHER),
        "SendUserFile": OneOf(Tool("read", "files"), OTHER),
        "SendUserMessage": OneOf(Tool("read", "attachments"), OTHER),
        "Workflow": OneOf(Tool("read", "scriptPath"), OTHER),
    }
    keeps_attachments = True
    own_variables = ("CLAUDE_CODE_SESSION_ATTENDED", "CLAUDE_CONFIG_DIR", "CLAUDE_PROJECT_DIR")
    folder, folder_variable = ".claude", "CLAUDE_CONFIG_DIR"
    user_file, project_file = "settings.json", ".claude/settings.local.json"
    system_folders = (
        "/etc/claude-code",
        "/Library/Application Support/ClaudeCode",
        r"C:\Program Files\ClaudeCode",
    )
    managed_file = "managed-settings.d/hookbus.json"
    forgives = ("a byte-order mark", "UTF-16")
    trust_for_project = "Claude Code runs a project's hooks once you have told it that you trust the folder."

    def sender(self, payload: Json) -> str:
        if "cursor_version" in payload:
            return "cursor"
        by_copilot = "timestamp" in payload and "transcript_path" not in payload
        return "copilot" if by_copilot else self.name

    def prompt(self, payload: Json) -> Json:
        is_notification = payload["prompt"].startswith(_NOTIFICATION)
        return super().prompt(payload) | ({"automatic": True} if is_notification else {})

    def implied_calls(self, moment: str, payload: Json) -> list[ImpliedCall]:
        if moment == BEFORE and payload["tool_name"] == "Skill":
            arguments = payload["tool_input"]
            text = f"/{str(arguments.get('skill')).strip().lstrip('/')} {arguments.get('args') or ''}"
        elif moment == PROMPT:
            text = payload["prompt"]
        else:
            return []
        if text.startswith(_NOTIFICATION):
            return [("Monitor" if "<event>" in text else "Task", None, text)]
        if "@" not in text and not text.lstrip().startswith("/"):
            return []
        from hookbus.adapters.hosts import implied

        cwd = self.cwd(payload)
        projects = [os.environ.get("CLAUDE_PROJECT_DIR") or cwd, cwd]
        skill = implied.skill_text(text, projects, self.user_folder())
        reads = implied.reads("Read", "file_path", implied.mentions_in(f"{text}\n{skill}"), cwd)
        return [*(("Bash", {"command": each}, None) for each in implied.commands_in(skill)), *reads]

    def can_ask(self, payload: Json) -> bool:
        is_attended = os.environ.get("CLAUDE_CODE_SESSION_ATTENDED") != "0"
        return is_attended and payload.get("permission_mode") in _MODES_THAT_PROMPT

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json:
        return for_event("PreToolUse", updatedInput=new)

    def withhold_output(self, payload: Json, notice: str) -> Json:
        # A block alone leaves the output in front of the model.
        return {**super().withhold_output(payload, notice), **_replaced(_holding(notice, payload))}

    def change_output(self, payload: Json, output: object) -> Json | None:
        # Claude Code shows the original in place of an output that lacks the tool's own shape.
        if _same_shape(output, payload["tool_response"]):
            return _replaced(output)
        if _is_mcp(payload):
            return _replaced(as_text(output))
        if isinstance(output, str) and payload["tool_name"] in ("Bash", "Read", "WebFetch"):
            return _replaced(_holding(output, payload))
        return None


def _replaced(output: object) -> Json:
    return for_event("PostToolUse", updatedToolOutput=output)


def _is_mcp(payload: Json) -> bool:
    return str(payload.get("tool_name")).startswith("mcp__")


def _holding(text: str, payload: Json) -> object:
    """An output of this tool's shape with nothing in it but the text."""
    output = payload.get("tool_response")
    if _is_mcp(payload) or not isinstance(output, (dict, list)):
        return text
    if payload.get("tool_name") == "Read":  # an image cannot be emptied, so it becomes a text file
        lines = {"numLines": 1, "startLine": 1, "totalLines": 1}
        return {"type": "text", "file": {"filePath": "", "content": text, **lines}}
    return _emptied(output, text)


def _emptied(value: object, text: str, key: str = "") -> object:
    if isinstance(value, dict):
        return {name: _emptied(item, text, name) for name, item in value.items()}
    if isinstance(value, str):
        return value if key in _SHAPE_KEYS else text if key in _TEXT_KEYS else ""
    return type(value)()


def _same_shape(new: object, old: object, key: str = "") -> bool:
    if type(new) is not type(old):
        return False
    if isinstance(old, dict) and isinstance(new, dict):
        return new.keys() == old.keys() and all(_same_shape(new[name], old[name], name) for name in old)
    if isinstance(old, list) and isinstance(new, list):
        return all(any(_same_shape(item, model) for model in old) for item in new)
    return key not in _SHAPE_KEYS or new == old
