"""What hookbus must know of a coding agent. The defaults are the conventions that most hosts share."""

from __future__ import annotations

import json
import os

from hookbus.adapters.hosts.link import saved_path
from hookbus.adapters.hosts.tools import Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, TypeAlias

    Json: TypeAlias = dict[str, Any]

# The moments at which a host calls its hooks.
BEFORE, AFTER, FAILED, PROMPT, START, STOP = "before", "after", "failed", "prompt", "start", "stop"


class Dialect:
    name: str
    title: str
    moments: Mapping[str, str]
    """By the host's name for each event that hookbus registers for."""
    tools: Mapping[str, Tool]
    keeps_attachments = False
    """Whether a changed output can still hold images, or is only text."""

    folder: str
    """Under the home folder, unless `folder_variable` names another place."""
    folder_variable: str
    user_file: str
    project_file: str
    other_project_files: tuple[str, ...] = ()
    """They hold none of hookbus's entries, but can switch all hooks off."""
    forgives: tuple[str, ...] = ()
    """What the host can read in its settings besides plain JSON in UTF-8; see `SettingsFile.quirks`."""
    required_settings: tuple[tuple[str, Any], ...] = ()
    groups_handlers = True
    trust_for_user = ""
    """What a person must do before the host runs a newly installed hook."""
    trust_for_project = ""
    shows_trust = False
    """Whether `obstacles` can tell if that has been done."""

    # Reading a payload.

    def caller(self, payload: Json) -> Dialect:
        """The host that really sent this: some hosts also run the hooks in others' settings."""
        return self

    def moment(self, event: str | None, payload: Json) -> str | None:
        return self.moments.get(str(payload.get("hook_event_name", event)))

    def session(self, payload: Json) -> object:
        return payload.get("session_id")

    def call(self, payload: Json) -> tuple[object, object]:
        """The tool's name and its arguments."""
        return payload.get("tool_name"), payload.get("tool_input")

    def tool(self, name: str) -> Tool:
        return self.tools.get(name) or Tool("mcp" if name.startswith("mcp_") else "other")

    def output(self, payload: Json) -> tuple[str, Any]:
        """`result` or `error`, and what the model is about to read."""
        return "result", payload["tool_response"]

    # Answering. None means that the host cannot do it.

    def deny_call(self, reason: str) -> Json:
        decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}

    def deny_prompt(self, reason: str) -> Json:
        return {"decision": "block", "reason": reason}

    def change_arguments(self, payload: Json, old: Json, new: Json) -> Json | None:
        raise NotImplementedError

    def withhold_output(self, payload: Json, notice: str) -> Json:
        return {"decision": "block", "reason": notice}

    def change_output(self, payload: Json, output: Any) -> Json | None:
        return self.withhold_output(payload, as_text(output))

    # Settings.

    def settings_path(self, project: str | None) -> str:
        if project:
            return os.path.join(project, *self.project_file.split("/"))
        folder = os.environ.get(self.folder_variable) or os.path.expanduser(f"~/{self.folder}")
        return os.path.abspath(os.path.join(folder, self.user_file))

    def saved_path(self, project: str | None) -> str:
        """Each settings file has its own, since people keep several profiles of one host."""
        path = self.settings_path(project)
        usual = os.path.abspath(os.path.expanduser(f"~/{self.folder}/{self.user_file}"))
        return saved_path(self.name, None if path == usual else path)

    def handler(self, command: str, seconds: int, fail_open: bool) -> Json:
        """One entry for the host's settings."""
        closed = {} if fail_open else {"onFailure": "block"}
        return {"type": "command", "command": command, "timeout": seconds, **closed}

    def obstacles(self, settings: Json, path: str, project: str | None) -> list[str]:
        """Why the host would skip the hooks in these settings, each with its remedy."""
        if settings.get("disableAllHooks") is True:
            return [f"disableAllHooks is set in {path}, so no hook runs. Remove it."]
        return []


def as_text(output: Any) -> str:
    """Never empty, since some hosts ignore an answer that has no text."""
    text = output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
    return text if text.strip() else "(no output)"
