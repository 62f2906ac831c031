"""Cursor, from its documentation and its users' reports. No test drives the real program."""

from __future__ import annotations

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP, Dialect, ImpliedCall
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import NARRATED, OTHER, OneOf, PatchTool, SearchTool, SystemShellTool, Tool

_FILE = ("file_path", "path", "target_file", "target_notebook")  # undocumented, and reports differ
_BY_HAND = ("beforeShellExecution", "beforeMCPExecution")  # `preToolUse` covers both, so neither is installed


class Cursor(Dialect):
    name, title = "cursor", "Cursor"
    moments = {
        "preToolUse": BEFORE,
        "beforeReadFile": BEFORE,  # some reads come with no `preToolUse`
        "postToolUse": AFTER,
        "postToolUseFailure": FAILED,
        "beforeSubmitPrompt": PROMPT,
        "sessionStart": START,
        "sessionEnd": STOP,
    }
    tools = {
        "Shell": SystemShellTool("working_directory", "cwd"),
        **dict.fromkeys(("Read", "ReadFile"), Tool("read", *_FILE)),
        **dict.fromkeys(("Write", "Edit", "StrReplace", "EditNotebook", "Delete"), Tool("write", *_FILE)),
        "ApplyPatch": OneOf(PatchTool("patch", "command"), Tool("write", *_FILE)),
        "Grep": SearchTool(*_FILE, glob="glob"),
        "Glob": SearchTool("target_directory", *_FILE, glob="glob_pattern"),
        "WebFetch": OneOf(Tool("fetch", "url"), OTHER),
        "Task": NARRATED,
    }
    folder = ".cursor"
    user_file, project_file = "hooks.json", ".cursor/hooks.json"
    system_folders = "/etc/cursor", "/Library/Application Support/Cursor", r"C:\ProgramData\Cursor"
    managed_file = "hooks.json"
    required_settings = {"version": 1}
    groups_handlers = False
    trust_for_user = trust_for_project = (
        "This hook follows Cursor's documentation, and is not tested on Cursor itself. Try a forbidden call."
    )

    def moment(self, event: str | None, payload: Json) -> str | None:
        return BEFORE if payload.get("hook_event_name", event) in _BY_HAND else super().moment(event, payload)

    def session(self, payload: Json) -> object:
        return payload.get("conversation_id")

    def cwd(self, payload: Json) -> str:
        return str(payload.get("cwd") or next(iter(payload.get("workspace_roots") or ()), "."))

    def call(self, payload: Json) -> tuple[object, object]:
        event, name, arguments = payload.get("hook_event_name"), *super().call(payload)
        if event == "beforeShellExecution":
            return "Shell", {"command": payload["command"]}
        if event == "beforeReadFile":
            return "ReadFile", {"file_path": payload["file_path"]}
        if isinstance(arguments, str):
            arguments = {"patch": arguments} if name == "ApplyPatch" else quick_json.loads(arguments)
        return f"MCP:{name}" if event == "beforeMCPExecution" else name, arguments

    def is_mcp(self, name: str) -> bool:
        return name.startswith("MCP:")

    def output(self, payload: Json) -> tuple[str, object]:
        try:
            return "result", quick_json.loads(payload["tool_output"])
        except (TypeError, ValueError):
            return "result", payload["tool_output"]

    def failure(self, payload: Json) -> object:
        return payload["error_message"]

    def implied_calls(self, moment: str, payload: Json) -> list[ImpliedCall]:
        if payload.get("hook_event_name") == "beforeReadFile":  # the only chance to keep the text back
            return [("ReadFile", None, payload.get("content"))]
        if moment != PROMPT or not payload.get("attachments"):
            return []
        from hookbus.adapters.hosts import implied

        paths = [each.get("file_path") or each.get("filePath") for each in payload["attachments"]]
        return implied.reads("Read", "file_path", filter(None, paths), self.cwd(payload))

    def no_objection(self, moment: str | None) -> Json:
        """Under `failClosed`, Cursor takes silence for a failure."""
        return {"permission": "allow"} if moment == BEFORE else {"continue": True} if moment == PROMPT else {}

    def deny_call(self, reason: str) -> Json:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}

    def deny_prompt(self, reason: str) -> Json:
        return {"continue": False, "user_message": reason}

    def tell_user(self, notice: str) -> None:
        return None

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if payload.get("hook_event_name") != "preToolUse" or not isinstance(payload["tool_input"], dict):
            return None
        return {"permission": "allow", "updated_input": new}

    def can_withhold(self, payload: Json) -> bool:
        return self.is_mcp(str(payload.get("tool_name")))

    def withhold_output(self, payload: Json, notice: str) -> Json:
        return {"updated_mcp_tool_output": {"content": [{"type": "text", "text": notice}]}}

    def add_to_output(self, notice: str) -> Json:
        return {"additional_context": notice}

    def change_output(self, payload: Json, output: object) -> Json | None:
        return {"updated_mcp_tool_output": output} if self.can_withhold(payload) else None

    def handler(self, command: str, seconds: int, *, lenient: bool, managed: bool) -> Json:
        return {"command": command, "timeout": seconds, "failClosed": not lenient}
