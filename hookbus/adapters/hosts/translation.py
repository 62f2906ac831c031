"""One call of a hook: the host's payload as a standard event, and the verdict as the host's answer."""

from __future__ import annotations

from hookbus.adapters.attachments import Attachments
from hookbus.adapters.hosts import dialect_of, quick_json
from hookbus.adapters.hosts.config import HookError
from hookbus.adapters.hosts.dialect import AFTER, BEFORE, FAILED, PROMPT, START, STOP, Dialect
from hookbus.adapters.hosts.quick_json import Json
from hookbus.adapters.refusals import refusal, why, withheld
from hookbus.adapters.tool_kinds import real_path

MOST_IMPLIED_CALLS = 100

_EVENT_NAMES = {
    BEFORE: "before_tool_call",
    AFTER: "after_tool_call",
    FAILED: "after_tool_call",
    PROMPT: "message_received",
    START: "agent_start",
    STOP: "agent_stop",
}


class Translation:
    """An answer of None is no objection."""

    def __init__(self, dialect: Dialect, event: str | None, payload: Json) -> None:
        sender = dialect.sender(payload)
        self.dialect, self.payload = dialect if sender == dialect.name else dialect_of(sender), payload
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
            event = self._event(self.moment, self._read())
        except (AttributeError, KeyError, TypeError, ValueError):
            raise HookError(
                f"The input lacks what {self.dialect.title} sends with this event. "
                "Upgrade hookbus, and run `hookbus install` again."
            ) from None
        self._data = event["data"]
        return event

    def implied_events(self) -> list[Json]:
        """The events of what the host will run or read, with no further hook, if this one is allowed."""
        calls, events = self.dialect.implied_calls(self.moment or "", self.payload), []
        if len(calls) > MOST_IMPLIED_CALLS:
            raise HookError(f"It brings in over {MOST_IMPLIED_CALLS} files or commands. Name fewer.")
        for tool, params, output in calls:
            if params is not None:
                call = self._call(tool, params)
                events.append(self._event(BEFORE, call))
            else:  # the output is of this very call, or of one that ran earlier
                call = self._data if self.moment == BEFORE else {"tool": tool, "params": {}, "kind": "other"}
            if output:
                events.append(self._event(AFTER, {**call, "result": output}))
        return events

    def answer(self, verdict: Json) -> Json | None:
        if verdict["blocked"]:
            return self.objection(verdict)
        if not (field := _changed_field(self._data, verdict)):
            return None
        change = self._change(verdict["data"][field]) if field in verdict["data"] else None
        cannot = f"A hook changed its {field} in a way that {self.dialect.title} cannot apply."
        return change or self.objection({"status": "blocked", "reason": cannot})

    def answer_to_implied(self, event: Json, verdict: Json) -> Json | None:
        """The host takes no change to an implied call, so a change is an objection too."""
        data = event["data"]
        subject = data.get("command") or next(iter(data.get("paths", ())), "a background task's output")
        if verdict["blocked"]:
            reason = f"It brings in {subject}. {verdict.get('reason') or verdict.get('error') or ''}"
            return self.objection(verdict | {"reason": reason})
        if not _changed_field(data, verdict):
            return None
        reason = f"It brings in {subject}, which a hook would mask or change, and here that cannot be done."
        remedy = " Leave out the @, and the agent will read it with a tool." if data["kind"] == "read" else ""
        return self.objection({"status": "blocked", "reason": reason + remedy * (self.moment == PROMPT)})

    def question(self, verdict: Json) -> Json | None:
        """The host's own prompt in place of a review, if its user is there and no hook changed the call."""
        if _changed_field(self._data, verdict):
            return None
        if self.dialect.headless_flags:
            from hookbus.adapters.hosts.terminal import is_attended

            if not is_attended(self.dialect.name, self.dialect.headless_flags):
                return None
        reason = verdict.get("reason") or "This call needs your consent."
        return self.dialect.ask_user(f"hookbus asks ({verdict.get('blocked_by')}): {reason}")

    def objection(self, verdict: Json) -> Json:
        if self.moment == PROMPT:
            return self.dialect.deny_prompt(f"This prompt was not sent: {why(verdict)}")
        if self.moment == AFTER and self.dialect.can_withhold(self.payload):
            return self.dialect.withhold_output(self.payload, withheld(verdict))
        if self.moment in (AFTER, FAILED):  # no host lets a hook hide the text of a failure
            ran = "ran and failed" if self.moment == FAILED else "did run"
            notice = f"The tool {ran}. Do not use or repeat its output: {why(verdict)}"
            return self.dialect.add_to_output(notice)
        return self.dialect.deny_call(refusal(verdict))

    def _event(self, moment: str, data: Json) -> Json:
        event = {"event_name": _EVENT_NAMES[moment], "data": data}
        if session := self.dialect.session(self.payload):
            event["session"] = str(session)
        return _in_whole_characters(event)

    def _read(self) -> Json:
        dialect, payload = self.dialect, self.payload
        if self.moment == PROMPT:
            return dialect.prompt(payload)
        if self.moment in (START, STOP):
            cause: Json = {key: payload[key] for key in ("source", "reason") if key in payload}
            return {"host": dialect.name, "cwd": real_path(dialect.cwd(payload)), **cause}
        name, arguments = dialect.call(payload)
        if not name or not isinstance(name, str) or not isinstance(arguments, dict):
            raise TypeError("no tool call")
        params = dict(arguments)
        if dialect.tool(name).narrated and "description" in params:
            self._narration = {"description": params.pop("description")}
        data = self._call(name, params)
        if self.moment == FAILED:
            data["error"] = dialect.failure(payload)
        elif self.moment == AFTER:
            field, output = dialect.output(payload)
            data[field] = self._attachments.take_out(output)
        return data

    def _call(self, tool: str, params: Json) -> Json:
        fields = self.dialect.tool(tool).describe(params, self.dialect.cwd(self.payload))
        return {"tool": tool, "params": params, **fields}

    def _change(self, value: object) -> Json | None:
        if self.moment == BEFORE and isinstance(value, dict):
            old, new = self._narration | self._data["params"], self._narration | value
            return self.dialect.change_arguments(self.payload, old, new)
        if self.moment == AFTER:
            whole = self._attachments.put_back(value) if self.dialect.keeps_attachments else value
            return self.dialect.change_output(self.payload, whole)
        return None


def _changed_field(sent: Json, verdict: Json) -> str | None:
    """Only one field of an event leads back to the tool or the model. Its name, if handlers changed it."""
    field = next(name for name in ("content", "result", "error", "params") if name in sent)
    data = verdict["data"]
    return None if field in data and _canonical(data[field]) == _canonical(sent[field]) else field


def _canonical(value: object) -> str:
    """For comparing: to Python, 1 and True are equal."""
    return quick_json.dumps(value, sort_keys=True)


def _in_whole_characters(event: Json) -> Json:
    """A host that shortens a text may cut an emoji in two. The half becomes a replacement character."""
    if (text := quick_json.dumps(event, ensure_ascii=False)).isascii():
        return event
    whole: Json = quick_json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
    return whole
