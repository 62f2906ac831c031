"""What hookbus must know of a coding agent. The defaults are the conventions that most hosts share."""

from __future__ import annotations

import os

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.config import saved_path, system_path
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.hosts.tools import OTHER, McpTool, Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping

ImpliedCall = tuple[str, Json | None, str | None]
"""A tool, its arguments if it is yet to run, and its output if that is known."""

# The moments at which a host calls its hooks.
BEFORE, AFTER, FAILED, PROMPT, START, STOP = "before", "after", "failed", "prompt", "start", "stop"

USUAL_MOMENTS = {
    "PreToolUse": BEFORE,
    "PostToolUse": AFTER,
    "PostToolUseFailure": FAILED,
    "UserPromptSubmit": PROMPT,
    "SessionStart": START,
    "SessionEnd": STOP,
}


class Dialect:
    name: str
    title: str
    moments: Mapping[str, str] = USUAL_MOMENTS
    """By the host's name for each event that hookbus registers for."""
    tools: Mapping[str, Tool]
    keeps_attachments = False
    """Whether a changed output can still hold images, or is only text."""
    own_variables: tuple[str, ...] = ()
    """Those of the host's environment that the dialect reads. An installed hook drops the others."""
    headless_flags: tuple[str, ...] = ()
    """For a host that can prompt: the options under which it has nobody to ask."""

    folder: str
    """Under the home folder, unless `folder_variable` names another place."""
    folder_variable = ""
    user_file: str
    project_file: str
    system_folders: tuple[str, str, str]
    """On Linux, on macOS and on Windows."""
    managed_file: str
    forgives: tuple[str, ...] = ()
    """What the host can read in its settings besides plain JSON in UTF-8; see `SettingsFile.quirks`."""
    required_settings: Mapping[str, object] = {}
    """By dotted key."""
    managed_settings: Mapping[str, object] = {}
    """Those that keep users and projects from switching a managed hook off."""
    groups_handlers = True
    trust_for_user = ""
    """What a person must do before the host runs a newly installed hook."""
    trust_for_project = ""
    managed_limit = ""
    """How even a managed hook can be switched off."""

    # Reading a payload.

    def sender(self, payload: Json) -> str:
        """The host that really sent this: some hosts also run the hooks in others' settings."""
        return self.name

    def moment(self, event: str | None, payload: Json) -> str | None:
        return self.moments.get(str(payload.get("hook_event_name", event)))

    def is_noise(self, payload: Json) -> bool:
        """Whether the host called the hook with nothing to judge."""
        return False

    def session(self, payload: Json) -> object:
        return payload.get("session_id")

    def cwd(self, payload: Json) -> str:
        return str(payload.get("cwd") or ".")

    def prompt(self, payload: Json) -> Json:
        return {"content": payload["prompt"]}

    def call(self, payload: Json) -> tuple[object, object]:
        """The tool's name and its arguments."""
        return payload.get("tool_name"), payload.get("tool_input")

    def tool(self, name: str) -> Tool:
        return self.tools.get(name) or (McpTool(name) if self.is_mcp(name) else OTHER)

    def is_mcp(self, name: str) -> bool:
        return name.startswith("mcp_")

    def output(self, payload: Json) -> tuple[str, object]:
        """`result` or `error`, and what the model is about to read."""
        return "result", payload["tool_response"]

    def failure(self, payload: Json) -> object:
        return payload["error"]

    def implied_calls(self, moment: str, payload: Json) -> list[ImpliedCall]:
        """What the host runs or reads because of this payload, with no hook of its own."""
        return []

    # Answering. None means that the host cannot do it.

    def no_objection(self, moment: str | None) -> Json | None:
        """Never "allow", which on most hosts would skip their own permission prompts."""
        return None

    def deny_call(self, reason: str) -> Json:
        return _permission("deny", reason)

    def can_ask(self, payload: Json) -> bool:
        """Whether the host prompts its user when told to, as far as the payload shows."""
        return bool(self.headless_flags)

    def ask_user(self, reason: str) -> Json:
        return _permission("ask", reason)

    def deny_prompt(self, reason: str) -> Json:
        return {"decision": "block", "reason": reason}

    def tell_user(self, notice: str) -> Json | None:
        """The answer to a prompt that may go ahead."""
        return {"systemMessage": notice}

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        return None

    def can_withhold(self, payload: Json) -> bool:
        return True

    def withhold_output(self, payload: Json, notice: str) -> Json:
        return {"decision": "block", "reason": notice}

    def add_to_output(self, notice: str) -> Json:
        """For an output that the model will read whatever the hook says."""
        return {"decision": "block", "reason": notice}

    def change_output(self, payload: Json, output: object) -> Json | None:
        return self.withhold_output(payload, as_text(output))

    # Settings.

    def user_folder(self) -> str:
        folder = os.environ.get(self.folder_variable) or os.path.expanduser(f"~/{self.folder}")
        return os.path.abspath(folder)

    def settings_path(self, project: str | None) -> str:
        folder, file = (project, self.project_file) if project else (self.user_folder(), self.user_file)
        return os.path.join(folder, *file.split("/"))

    def system_path(self, file: str) -> str:
        return system_path(self.system_folders, file)

    def saved_path(self, project: str | None) -> str:
        """Each settings file has its own, since people keep several profiles of one host."""
        path = self.settings_path(project)
        usual = os.path.abspath(os.path.expanduser(f"~/{self.folder}/{self.user_file}"))
        return saved_path(self.name, None if path == usual else path)

    def handler(self, command: str, seconds: int, *, lenient: bool, managed: bool) -> Json:
        """One entry for the host's settings."""
        closed = {} if lenient else {"onFailure": "block"}
        return {"type": "command", "command": command, "timeout": seconds, **closed}


def as_text(output: object) -> str:
    """Never empty, since some hosts ignore an answer that has no text."""
    text = output if isinstance(output, str) else quick_json.dumps(output, ensure_ascii=False)
    return text if text.strip() else "(no output)"


def for_event(event: str, **fields: object) -> Json:
    """An answer whose fields hold only for one of the host's events."""
    return {"hookSpecificOutput": {"hookEventName": event, **fields}}


def _permission(decision: str, reason: str) -> Json:
    return for_event("PreToolUse", permissionDecision=decision, permissionDecisionReason=reason)
