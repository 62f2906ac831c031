"""OpenAI's Codex CLI. It takes an answer with an unknown key, or with no reason, for a failed hook."""

from __future__ import annotations

from hookbus.adapters.hosts.dialect import FAILED, USUAL_MOMENTS, Dialect, for_event
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import PatchTool, ResourceTool, SystemShellTool, Tool


class Codex(Dialect):
    name, title = "codex", "Codex"
    moments = {event: moment for event, moment in USUAL_MOMENTS.items() if moment != FAILED}
    tools = {
        "Bash": SystemShellTool(),
        "apply_patch": PatchTool("command"),
        "view_image": Tool("read", "path"),
        "read_mcp_resource": ResourceTool(),
    }
    folder, folder_variable = ".codex", "CODEX_HOME"
    user_file, project_file = "hooks.json", ".codex/hooks.json"
    system_folders = "/etc/codex", "/etc/codex", r"C:\ProgramData\OpenAI\Codex"
    managed_file = "hooks.json"

    def output(self, payload: Json) -> tuple[str, object]:
        output = payload["tool_response"]
        return "error" if isinstance(output, dict) and output.get("isError") else "result", output

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if payload["tool_name"] in ("Bash", "apply_patch"):
            command = new.get("command")
            if not isinstance(command, str) or new != {**old, "command": command}:
                return None  # of these two tools' arguments, Codex takes only a new command
        # Codex ignores new arguments that do not come with this decision.
        return for_event("PreToolUse", permissionDecision="allow", updatedInput=new)
