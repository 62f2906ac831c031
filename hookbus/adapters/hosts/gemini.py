"""Google's Gemini CLI."""

from __future__ import annotations

import os

from hookbus.adapters.hosts.config import HookError
from hookbus.adapters.hosts.dialect import (
    AFTER,
    BEFORE,
    PROMPT,
    START,
    STOP,
    Dialect,
    ImpliedCall,
    as_text,
    for_event,
)
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import ResourceTool, SearchTool, SystemShellTool, Tool

MOST_FOLDERS_SEARCHED = 20_000


class File(Tool):
    """Gemini opens `@a`, `file:///a` and `%61` as `a`, so the event names both."""

    def targets(self, params: Json, cwd: str) -> list[str]:
        return [form for path in super().targets(params, cwd) for form in (path, _as_opened(path))]


class Find(File, SearchTool):
    pass


class Replace(File):
    """For a relative path that leads nowhere, Gemini edits the file in the workspace whose path ends so."""

    def targets(self, params: Json, cwd: str) -> list[str]:
        named = super().targets(params, cwd)
        if params.get("old_string") == "":  # it makes a new file
            return named
        endings = {path.replace("\0", "") for path in named if not os.path.isabs(path)}
        lost = [path for path in endings if not os.path.exists(os.path.join(cwd, path))]
        return named + (_files_ending_in(lost, cwd) if lost else [])


class Fetch(Tool):
    """The URLs stand inside a prompt, where Gemini takes every word with `://` for one."""

    def targets(self, params: Json, cwd: str) -> list[str]:
        prompt = " ".join(self.given(params)).replace("\ufeff", " ")  # a space to JavaScript
        return Tool("fetch", "url").targets(params, cwd) + [word for word in prompt.split() if "://" in word]


class GeminiFamily(Dialect):
    """What Gemini CLI shares with Qwen Code, which descends from it."""

    headless_flags = ("-p", "--prompt", "--acp", "--experimental-acp")

    def implied_calls(self, moment: str, payload: Json) -> list[ImpliedCall]:
        """The files that the host has added to a prompt for its @ mentions, each under a heading."""
        if moment != PROMPT or "\nContent from " not in payload["prompt"]:
            return []
        from hookbus.adapters.hosts import implied

        headings = [line for line in payload["prompt"].split("\n") if line.startswith("Content from ")]
        names = [line.removeprefix("Content from ").removesuffix(":") for line in headings]
        paths = [form for name in names for form in (name, name.removeprefix("@"))]
        return implied.reads("read_file", "file_path", paths, self.cwd(payload))

    def change_output(self, payload: Json, output: object) -> Json:
        """The model gets an edited output as an error, and would try the call again if it were not told."""
        notice = f"The tool ran. Its output, edited by hookbus:\n{as_text(output)}"
        return self.withhold_output(payload, notice)


class Gemini(GeminiFamily):
    name, title = "gemini", "Gemini CLI"
    moments = {
        "BeforeTool": BEFORE,
        "AfterTool": AFTER,
        "BeforeAgent": PROMPT,
        "SessionStart": START,
        "SessionEnd": STOP,
    }
    tools = {
        "run_shell_command": SystemShellTool("dir_path"),
        "write_file": File("write", "file_path"),
        "replace": Replace("write", "file_path"),
        "read_file": File("read", "file_path"),
        "read_many_files": File("read", "include"),
        "list_directory": File("read", "dir_path"),
        **dict.fromkeys(("grep_search", "search_file_content"), Find("dir_path", glob="include_pattern")),
        "glob": Find("dir_path", glob="pattern"),
        "web_fetch": Fetch("fetch", "prompt"),
        "read_mcp_resource": ResourceTool(),
    }
    folder, folder_variable = ".gemini", "GEMINI_CLI_HOME"
    user_file, project_file = "settings.json", ".gemini/settings.json"
    system_folders = "/etc/gemini-cli", "/Library/Application Support/GeminiCli", r"C:\ProgramData\gemini-cli"
    managed_file = "settings.json"
    managed_settings = {"hooksConfig.enabled": True}
    forgives = ("comments",)
    trust_for_user = trust_for_project = (
        "Gemini CLI runs hooks only in folders that you have told it to trust."
    )
    managed_limit = (
        "Gemini CLI skips even a managed hook in a folder that is not trusted, or if hooksConfig.disabled "
        "names it."
    )

    def output(self, payload: Json) -> tuple[str, object]:
        response = payload["tool_response"]
        if error := response.get("error"):
            return "error", error.get("message", error) if isinstance(error, dict) else error
        return "result", response["llmContent"]

    def deny_call(self, reason: str) -> Json:
        return {"decision": "deny", "reason": reason}

    def ask_user(self, reason: str) -> Json:
        return {"decision": "ask", "reason": reason, "systemMessage": reason}  # only the last is shown

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        if old.keys() - new.keys():
            return None  # Gemini lays the new arguments over the old, so none can be removed
        return for_event("BeforeTool", tool_input=new)

    def user_folder(self) -> str:
        home = os.environ.get(self.folder_variable) or os.path.expanduser("~")  # it stands for HOME itself
        return os.path.abspath(os.path.join(home, self.folder))

    def handler(self, command: str, seconds: int, *, lenient: bool, managed: bool) -> Json:
        name = "hookbus-managed" if managed else "hookbus"  # people switch a hook off by its name
        return {"name": name, "type": "command", "command": command, "timeout": seconds * 1000}


def _files_ending_in(paths: list[str], workspace: str) -> list[str]:
    """Gemini looks in fewer folders, but which ones depends on ignore files that only it reads."""
    endings = tuple(path.replace("\\", "/") for path in paths)
    names, found = {os.path.basename(path) for path in paths}, []
    for count, (folder, inner, files) in enumerate(os.walk(workspace)):
        if count == MOST_FOLDERS_SEARCHED:
            raise HookError("No file has that path in the working folder. Give the file's absolute path.")
        inner[:] = [name for name in inner if name != "node_modules"]  # Gemini edits nothing there
        found += [os.path.join(folder, name) for name in names.intersection(files)]
    return sorted(path for path in found if path.replace("\\", "/").endswith(endings))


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
