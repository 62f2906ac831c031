"""OpenAI's Codex CLI. It takes an answer with an unknown key, or with no reason, for a failed hook."""

from __future__ import annotations

from hookbus.adapters.hosts.dialect import AFTER, BEFORE, PROMPT, START, STOP, Dialect
from hookbus.adapters.hosts.tools import Patch, SystemShell, Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from hookbus.adapters.hosts.dialect import Json


class Codex(Dialect):
    name, title = "codex", "Codex"
    moments = {
        "PreToolUse": BEFORE,
        "PostToolUse": AFTER,
        "UserPromptSubmit": PROMPT,
        "SessionStart": START,
        "SessionEnd": STOP,
    }
    tools = {
        "Bash": SystemShell(),
        "apply_patch": Patch(),
        "view_image": Tool("read", "path"),
    }
    folder, folder_variable = ".codex", "CODEX_HOME"
    user_file, project_file = "hooks.json", ".codex/hooks.json"
    trust_for_user = "Codex skips a hook until you trust it: start codex, type /hooks and trust hookbus's."
    trust_for_project = f"{trust_for_user} It must trust the project's folder too."
    shows_trust = True

    def output(self, payload: Json) -> tuple[str, Any]:
        output = payload["tool_response"]
        return "error" if isinstance(output, dict) and output.get("isError") else "result", output

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if payload["tool_name"] in ("Bash", "apply_patch"):
            command = new.get("command")
            if not isinstance(command, str) or new != {**old, "command": command}:
                return None  # of these two tools' arguments, Codex takes only a new command
        # Codex ignores new arguments that do not come with this decision.
        change = {"permissionDecision": "allow", "updatedInput": new}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **change}}

    def obstacles(self, settings: Json, path: str, project: str | None) -> list[str]:
        from hookbus.adapters.hosts.codex_trust import distrust

        return distrust(self, settings, path, project)
