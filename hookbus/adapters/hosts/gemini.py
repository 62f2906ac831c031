"""Google's Gemini CLI."""

from __future__ import annotations

import os

from hookbus.adapters.hosts.dialect import AFTER, BEFORE, PROMPT, START, STOP, Dialect, as_text
from hookbus.adapters.hosts.tools import Search, SystemShell, Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hookbus.adapters.hosts.dialect import Json


class File(Tool):
    """Gemini opens `@a`, `file:///a` and `%61` as `a`, so the event names both."""

    def targets(self, params: Json) -> list[str]:
        return [form for path in super().targets(params) for form in (path, _as_opened(path))]


class Find(File, Search):
    pass


class Fetch(Tool):
    """The URLs stand inside a prompt, where Gemini takes every word with `://` for one."""

    def targets(self, params: Json) -> list[str]:
        prompt = " ".join(super().targets(params)).replace("\ufeff", " ")  # a space to JavaScript
        return Tool("fetch", "url").targets(params) + [word for word in prompt.split() if "://" in word]


class Gemini(Dialect):
    name, title = "gemini", "Gemini CLI"
    moments = {
        "BeforeTool": BEFORE,
        "AfterTool": AFTER,
        "BeforeAgent": PROMPT,
        "SessionStart": START,
        "SessionEnd": STOP,
    }
    tools = {
        "run_shell_command": SystemShell(folder="dir_path"),
        **dict.fromkeys(("write_file", "replace"), File("write", "file_path")),
        "read_file": File("read", "file_path"),
        "read_many_files": File("read", "include"),
        "list_directory": File("read", "dir_path"),
        "grep_search": Find("dir_path", "include_pattern"),
        "glob": Find("dir_path", "pattern"),
        "web_fetch": Fetch("fetch", "prompt"),
    }
    folder, folder_variable = ".gemini", "GEMINI_CLI_HOME"
    user_file, project_file = "settings.json", ".gemini/settings.json"
    forgives = ("comments",)
    trust_for_user = trust_for_project = (
        "Gemini CLI runs hooks only in folders that you have told it to trust."
    )

    def output(self, payload: Json) -> tuple[str, Any]:
        response = payload["tool_response"]
        if error := response.get("error"):
            return "error", error.get("message", error) if isinstance(error, dict) else error
        return "result", response["llmContent"]

    def deny_call(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if old.keys() - new.keys():
            return None  # Gemini lays the new arguments over the old, so none can be removed
        return {"hookSpecificOutput": {"hookEventName": "BeforeTool", "tool_input": new}}

    def change_output(self, payload: Json, output: Any) -> Json:
        # The model gets this as an error, and would try the call again if it were not told.
        return self.withhold_output(
            payload, f"The tool ran. Its output, edited by hookbus:\n{as_text(output)}"
        )

    def settings_path(self, project: str | None) -> str:
        home = os.environ.get(self.folder_variable) or os.path.expanduser("~")  # it stands for HOME itself
        return super().settings_path(project or os.path.abspath(home))

    def handler(self, command: str, seconds: int, fail_open: bool) -> Json:
        return {"name": "hookbus", "type": "command", "command": command, "timeout": seconds * 1000}

    def obstacles(self, settings: Json, path: str, project: str | None) -> list[str]:
        match settings.get("hooksConfig"):
            case {"enabled": False}:
                return [f"hooksConfig.enabled is false in {path}, so no hook runs. Remove it."]
            case {"disabled": list(names)} if "hookbus" in names:
                return [f"hooksConfig.disabled in {path} lists hookbus. Take it off the list."]
        return []


def _as_opened(path: str) -> str:
    path = path.replace("\0", "")
    if path.startswith("@"):
        path = path[1:].lstrip("/\\")
    if path.startswith("file://"):
        path = "/" + path.removeprefix("file://").partition("/")[2]
    if "%" not in path:
        return path
    from urllib.parse import unquote

    return unquote(path)
