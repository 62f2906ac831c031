"""OpenCode. It has plugins and no command hooks, so templates/opencode.js runs the hook for it."""

from __future__ import annotations

import os

from hookbus.adapters.hosts.dialect import FAILED, PROMPT, USUAL_MOMENTS, Dialect, ImpliedCall
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import (
    NARRATED,
    OTHER,
    PatchTool,
    ResourceTool,
    SearchTool,
    SystemShellTool,
    Tool,
)


class OpenCode(Dialect):
    name, title = "opencode", "OpenCode"
    moments = {event: moment for event, moment in USUAL_MOMENTS.items() if moment != FAILED}
    tools = {
        "bash": SystemShellTool("workdir"),
        **dict.fromkeys(("read", "lsp"), Tool("read", "filePath")),
        **dict.fromkeys(("write", "edit"), Tool("write", "filePath")),
        "apply_patch": PatchTool("patchText"),
        "grep": SearchTool("path", glob="include"),
        "glob": SearchTool("path", glob="pattern"),
        "webfetch": Tool("fetch", "url"),
        "read_mcp_resource": ResourceTool(),
        "task": NARRATED,
        # Their names would pass for those of MCP tools.
        **dict.fromkeys(("plan_exit", "list_mcp_resources", "list_mcp_resource_templates"), OTHER),
    }
    keeps_attachments = True
    folder = ".config/opencode"
    user_file, project_file = "plugins/hookbus.js", ".opencode/plugins/hookbus.js"
    system_folders = "/etc/opencode", "/Library/Application Support/opencode", r"C:\ProgramData\opencode"
    managed_file = "hookbus.js"
    managed_limit = "OpenCode skips even a managed plugin under --pure or OPENCODE_PURE."

    def is_mcp(self, name: str) -> bool:
        return "_" in name

    def implied_calls(self, moment: str, payload: Json) -> list[ImpliedCall]:
        if moment != PROMPT or not payload.get("files"):
            return []
        from hookbus.adapters.hosts import implied

        return implied.reads("read", "filePath", payload["files"], self.cwd(payload))

    def deny_call(self, reason: str) -> Json:
        return {"decision": "block", "reason": reason}

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json:
        return {"tool_input": new}

    def change_output(self, payload: Json, output: object) -> Json | None:
        is_mcp_content = isinstance(output, list) and isinstance(payload["tool_response"], list)
        return {"tool_response": output} if is_mcp_content else super().change_output(payload, output)

    def user_folder(self) -> str:
        config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        return os.path.abspath(os.path.join(config, "opencode"))
