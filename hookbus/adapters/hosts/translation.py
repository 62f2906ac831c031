"""One call of a hook: the host's payload as a standard event, and the verdict as the host's answer."""

from __future__ import annotations

import json

from hookbus.adapters.attachments import Attachments
from hookbus.adapters.calls import particulars, refusal, why, withheld
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP, Dialect
from hookbus.adapters.hosts.link import HookError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from hookbus.adapters.hosts.dialect import Json

_EVENT_NAMES = {
    BEFORE: "before_tool_call",
    AFTER: "after_tool_call",
    FAILED: "after_tool_call",
    PROMPT: "message_received",
    START: "agent_start",
    STOP: "agent_stop",
}


class Translation:
    """An answer of None is no objection. It is never "allow", which would skip the host's own prompts."""

    def __init__(self, dialect: Dialect, event: str | None, payload: Json) -> None:
        self.dialect, self.payload = dialect.caller(payload), payload
        self.moment = self.dialect.moment(event, payload)
        self._data: Json = {}
        self._narration: Json = {}
        self._attachments = Attachments()

    def event(self) -> Json:
        """The body to publish."""
        if self.moment is None:
            raise HookError(
                f"The input is no {self.dialect.title} event that hookbus knows. Run `hookbus install` again."
            )
        try:
            self._data = self._read()
        except (AttributeError, KeyError, TypeError, ValueError):
            raise HookError(
                f"The input lacks what {self.dialect.title} sends with this event. "
                "Upgrade hookbus, and run `hookbus install` again."
            ) from None
        event = {"event_name": _EVENT_NAMES[self.moment], "data": self._data}
        session = self.dialect.session(self.payload)
        return {**event, "session": str(session)} if session else event

    def answer(self, verdict: Json) -> Json | None:
        if verdict["blocked"]:
            return self.objection(verdict)
        # Only these fields lead back to the tool or the model.
        field = next(name for name in ("content", "result", "error", "params") if name in self._data)
        data = verdict["data"]
        if field in data and _spelt(data[field]) == _spelt(self._data[field]):
            return None
        change = self._change(data[field]) if field in data else None
        cannot = f"A hook changed its {field} in a way that {self.dialect.title} cannot apply."
        return change or self.objection({"status": "blocked", "reason": cannot})

    def objection(self, verdict: Json) -> Json:
        if self.moment == PROMPT:
            return self.dialect.deny_prompt(f"This prompt was not sent: {why(verdict)}")
        if self.moment == AFTER:
            return self.dialect.withhold_output(self.payload, withheld(verdict))
        if self.moment == FAILED:  # no host lets a hook hide the text of a failure
            notice = f"The tool ran and failed. Do not use or repeat its output: {why(verdict)}"
            return {"decision": "block", "reason": notice}
        return self.dialect.deny_call(refusal(verdict))

    def _read(self) -> Json:
        payload, cwd = self.payload, str(self.payload.get("cwd") or ".")
        if self.moment == PROMPT:
            return {"content": payload["prompt"]}
        if self.moment in (START, STOP):
            cause: Json = {key: payload[key] for key in ("source", "reason") if key in payload}
            return {"host": self.dialect.name, "cwd": particulars("other", cwd=cwd)["cwd"], **cause}
        name, arguments = self.dialect.call(payload)
        if not name or not isinstance(name, str) or not isinstance(arguments, dict):
            raise TypeError("no tool call")
        tool, params = self.dialect.tool(name), dict(arguments)
        if tool.narrated and "description" in params:
            self._narration = {"description": params.pop("description")}
        data = {"tool": name, "params": params, **tool.describe(params, cwd)}
        if self.moment == FAILED:
            data["error"] = _sendable(payload["error"])
        elif self.moment == AFTER:
            field, output = self.dialect.output(payload)
            data[field] = _sendable(self._attachments.take_out(output))
        return data

    def _change(self, value: object) -> Json | None:
        if self.moment == BEFORE and isinstance(value, dict):
            old, new = self._narration | self._data["params"], self._narration | value
            return self.dialect.change_arguments(self.payload, old, new)
        if self.moment == AFTER:
            whole = self._attachments.put_back(value) if self.dialect.keeps_attachments else value
            return self.dialect.change_output(self.payload, whole)
        return None


def _sendable(output: object) -> object:
    """A host that shortens an output may cut an emoji in two, and the bus takes no half characters."""
    return json.loads(json.dumps(output, ensure_ascii=False).encode(errors="replace"))


def _spelt(value: object) -> str:
    """For comparing: to Python, 1 and True are equal."""
    return json.dumps(value, sort_keys=True)
