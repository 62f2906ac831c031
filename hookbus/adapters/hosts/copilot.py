"""GitHub's Copilot CLI. It also runs the hooks in Claude Code's project settings, with other names."""

from __future__ import annotations

import os

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP, Dialect, as_text
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import NARRATED, OTHER, OneOf, PatchTool, SearchTool, ShellTool, Tool

# A payload does not name its event, but the first of these keys that it has gives it away.
_SIGNS = {
    **dict.fromkeys(("toolResult", "tool_result"), AFTER),
    "error": FAILED,
    **dict.fromkeys(("toolName", "tool_name"), BEFORE),
    "prompt": PROMPT,
    "source": START,
    "reason": STOP,
}


class Editor(Tool):
    """One tool for reading and writing, which its `command` tells apart."""

    def describe(self, params: Json, cwd: str) -> Json:
        return super().describe(params, cwd) | ({"kind": "read"} if params.get("command") == "view" else {})


class Copilot(Dialect):
    name, title = "copilot", "Copilot CLI"
    moments = {
        "preToolUse": BEFORE,
        "postToolUse": AFTER,
        "postToolUseFailure": FAILED,
        "userPromptSubmitted": PROMPT,
        "sessionStart": START,
        "sessionEnd": STOP,
    }
    tools = {
        **dict.fromkeys(("bash", "Bash", "powershell", "shell", "local_shell"), ShellTool()),
        **dict.fromkeys(("view", "Read"), Tool("read", "path")),
        **dict.fromkeys(("create", "Write", "edit", "Edit", "str_replace"), Tool("write", "path")),
        **dict.fromkeys(("grep", "rg", "Grep"), SearchTool("paths", "path", glob="glob")),
        **dict.fromkeys(("glob", "Glob"), SearchTool("paths", "path", glob="pattern")),
        **dict.fromkeys(("web_fetch", "WebFetch"), Tool("fetch", "url")),
        **dict.fromkeys(("task", "Agent", "sql", "session_store_sql"), NARRATED),
        "str_replace_editor": Editor("write", "path"),
        "apply_patch": PatchTool("command"),
        "lsp": OneOf(Tool("read", "file"), OTHER),
    }
    headless_flags = ("-p", "--prompt", "--autopilot", "--acp")
    folder, folder_variable = ".copilot", "COPILOT_HOME"
    user_file, project_file = "hooks/hookbus.json", ".github/hooks/hookbus.json"
    system_folders = "/etc/github-copilot", "/etc/github-copilot", r"C:\ProgramData\GitHub\Copilot"
    managed_file = "policy.d/hookbus.json"
    required_settings = {"version": 1}
    groups_handlers = False
    trust_for_project = (
        "Copilot CLI skips a project's hooks until you trust the folder. "
        "With -p, set GITHUB_COPILOT_PROMPT_MODE_REPO_HOOKS=true."
    )

    def moment(self, event: str | None, payload: Json) -> str | None:
        return self.moments.get(event or "") or next((_SIGNS[key] for key in _SIGNS if key in payload), None)

    def session(self, payload: Json) -> object:
        return payload.get("sessionId", payload.get("session_id"))

    def call(self, payload: Json) -> tuple[object, object]:
        name, arguments = payload.get("toolName", payload.get("tool_name")), _arguments(payload)
        if _is_patch(arguments):
            return "apply_patch", {"command": arguments}  # as Codex has it
        return name, quick_json.loads(arguments) if isinstance(arguments, str) else arguments

    def is_mcp(self, name: str) -> bool:
        return "-" in name

    def output(self, payload: Json) -> tuple[str, object]:
        result = payload.get("toolResult") or payload["tool_result"]
        failed = result.get("resultType", result.get("result_type", "success")) != "success"
        text = result["textResultForLlm" if "textResultForLlm" in result else "text_result_for_llm"]
        return "error" if failed else "result", text

    def deny_call(self, reason: str) -> Json:
        return {"permissionDecision": "deny", "permissionDecisionReason": reason}

    def ask_user(self, reason: str) -> Json:
        return {"permissionDecision": "ask", "permissionDecisionReason": reason}

    def tell_user(self, notice: str) -> None:
        return None

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if not _is_patch(_arguments(payload)):
            return {"modifiedArgs": new}
        is_still_a_patch = [*new] == ["command"] and _is_patch(new["command"])
        return {"modifiedArgs": new["command"]} if is_still_a_patch else None

    def change_output(self, payload: Json, output: object) -> Json:
        outcome = "failure" if self.output(payload)[0] == "error" else "success"
        return {"modifiedResult": {"resultType": outcome, "textResultForLlm": as_text(output)}}

    def handler(self, command: str, seconds: int, *, lenient: bool, managed: bool) -> Json:
        shell = "powershell" if os.name == "nt" else "bash"
        return {"type": "command", shell: command, "timeoutSec": seconds}


def _arguments(payload: Json) -> object:
    return payload.get("toolArgs", payload.get("tool_input"))


def _is_patch(arguments: object) -> bool:
    """A patch comes as bare text. Older versions send other arguments as JSON inside a string."""
    return isinstance(arguments, str) and "*** Begin Patch" in arguments and arguments.lstrip()[0] != "{"
