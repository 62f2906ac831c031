"""Qwen Code: Claude Code's hooks, around tools that descend from Gemini CLI's."""

from __future__ import annotations

from hookbus.adapters.hosts.dialect import for_event
from hookbus.adapters.hosts.gemini import GeminiFamily
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import (
    NARRATED,
    OTHER,
    OneOf,
    ResourceTool,
    SearchTool,
    SystemShellTool,
    Tool,
)

_MEDIA = OneOf(Tool("read", "inputPath", "outputDir"), OTHER)


class Qwen(GeminiFamily):
    name, title = "qwen", "Qwen Code"
    tools = {
        **dict.fromkeys(("run_shell_command", "monitor"), SystemShellTool("directory")),
        **dict.fromkeys(("write_file", "edit", "replace"), Tool("write", "file_path")),
        **dict.fromkeys(("read_file", "zoom_image", "display_image", "artifact"), Tool("read", "file_path")),
        **dict.fromkeys(("grep_search", "search_file_content"), SearchTool("path", glob="glob")),
        **dict.fromkeys(("record_artifact", "record_source"), OneOf(Tool("read", "workspacePath"), OTHER)),
        **dict.fromkeys(("agent", "task"), NARRATED),
        "notebook_edit": Tool("write", "notebook_path"),
        "list_directory": Tool("read", "path"),
        "glob": SearchTool("path", glob="pattern"),
        "lsp": OneOf(Tool("read", "filePath"), OTHER),
        "workflow": OneOf(Tool("read", "scriptPath"), OTHER),
        "web_fetch": Tool("fetch", "url"),
        "read_mcp_resource": ResourceTool(),
    }
    folder, folder_variable = ".qwen", "QWEN_HOME"
    user_file, project_file = "settings.json", ".qwen/settings.json"
    system_folders = "/etc/qwen-code", "/Library/Application Support/QwenCode", r"C:\ProgramData\qwen-code"
    managed_file = "settings.json"
    managed_settings = {"disableAllHooks": False}
    forgives = ("comments", "a byte-order mark")
    trust_for_project = "Qwen Code runs a project's hooks only in a folder that it trusts."
    managed_limit = (
        "Qwen Code skips even a managed hook in its bare and safe modes, which a project's .env can turn on."
    )

    def is_noise(self, payload: Json) -> bool:
        return payload.get("prompt") == ""  # one follows each tool's result

    def tool(self, name: str) -> Tool:
        return _MEDIA if name.startswith("omni_") else super().tool(name)

    def output(self, payload: Json) -> tuple[str, object]:
        return "result", payload["tool_response"]["llmContent"]

    def can_ask(self, payload: Json) -> bool:
        return "agent_id" not in payload  # an agent in the background has nobody to ask

    def withhold_output(self, payload: Json, notice: str) -> Json:
        return {"continue": False, "stopReason": notice}  # a block would leave the output in place

    def add_to_output(self, notice: str) -> Json:
        return for_event("PostToolUseFailure", additionalContext=notice)

    def handler(self, command: str, seconds: int, *, lenient: bool, managed: bool) -> Json:
        timeout = seconds if seconds < 1000 else seconds * 1000  # from 1000 on, it means milliseconds
        return {"name": "hookbus", "type": "command", "command": command, "timeout": timeout}
