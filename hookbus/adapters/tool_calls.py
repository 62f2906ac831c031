"""The rule that every guard follows: ask before a tool runs, and again before its output is seen."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from hashlib import blake2b
from typing import Any

from hookbus.adapters.attachments import Attachments
from hookbus.adapters.changes import with_changes
from hookbus.adapters.checkpoint import Caller, Checkpoint, no_verdict
from hookbus.adapters.refusals import refusal, withheld
from hookbus.adapters.schemas import ArgumentReader, Schema
from hookbus.adapters.tool_kinds import describe_mcp_tool, known_kind
from hookbus.bus.values import tool_value
from hookbus.chain.event import Event
from hookbus.chain.result import Result
from hookbus.errors import HookbusError, describe

Describe = Callable[[dict[str, Any]], dict[str, Any]]
"""Gives a call's `kind`, `command`, `paths` and so on, from its arguments."""

in_tool = ContextVar("in_tool", default=False)
"""An agent that a tool starts gets its prompt from a model, which must not pass for the user's word."""


class ToolCallError(HookbusError):
    """What the model must be told instead: a refusal, or a tool's error as the hooks reworded it."""

    def __init__(self, text: str, verdict: Result | None = None, ran: bool = True) -> None:
        super().__init__(text)
        self.verdict, self.ran = verdict, ran


class Refusal(str):
    """Words for the model in place of a tool's output. `ran` says whether the tool ran nevertheless."""

    verdict: Result | None
    ran: bool

    @classmethod
    def of(cls, error: ToolCallError) -> Refusal:
        text = cls(error)
        text.verdict, text.ran = error.verdict, error.ran
        return text


class ToolCall:
    """One call of a tool. Each step returns what to go on with, or raises `ToolCallError`.

        params = call.before()
        with call:  # publishes the tool's error, if it raises one
            result = tool(**params)
        return call.after(result)

    The keywords are what the framework knows: the tool's `schema` if the arguments are yet to be validated,
    how to `describe` the tool if it is the framework's own, the exceptions by which a tool `pauses`, and in
    `resumes` the token of a call that was paused.
    """

    _caller: Caller

    def __init__(
        self,
        checkpoint: Checkpoint,
        tool: str,
        params: Mapping[str, Any],
        *,
        context: Any = None,
        session: object = None,
        schema: Schema | None = None,
        describe: Describe | None = None,
        is_mcp: bool = False,
        pauses: tuple[type[Exception], ...] = (),
        resumes: object = None,
    ) -> None:
        self.cancelled = threading.Event()  # ends the wait for a review, and leaves its approval unspent
        self._checkpoint, self._tool, self._context, self._session = checkpoint, tool, context, session
        self._pauses, self._resumes = pauses, resumes
        self._reader = ArgumentReader(schema, is_mcp=is_mcp) if schema else None
        self._describe, self._is_mcp = describe, is_mcp
        self._params = self._with_defaults = dict(params)
        self._data: dict[str, Any] = {}  # the call as hooks see it
        self._asked: dict[str, Any] = {}  # the same, before they changed it
        self._output: Any = None  # its result or error, as plain data
        self._attachments = Attachments()
        self._approval: Result | None = None

    def before(self) -> dict[str, Any]:
        """The arguments to run the tool with."""
        event = self._before_event()
        return self._take_params(self._kept_approval() or self._checkpoint.publish(event, self.cancelled))

    def after(self, result: Any) -> Any:
        """The result to give the model: the same object, unless hooks changed it."""
        return self._take_result(result, self._checkpoint.publish(self._after_event("result", result)))

    def after_error(self, error: Exception | str) -> None:
        """Returns only if the error may reach the model as it is."""
        self._take_error(self._checkpoint.publish(self._after_event("error", error)))

    async def abefore(self) -> dict[str, Any]:
        event = self._before_event()
        return self._take_params(self._kept_approval() or await self._checkpoint.apublish(event))

    async def aafter(self, result: Any) -> Any:
        return self._take_result(result, await self._checkpoint.apublish(self._after_event("result", result)))

    async def aafter_error(self, error: Exception | str) -> None:
        self._take_error(await self._checkpoint.apublish(self._after_event("error", error)))

    def __enter__(self) -> None:
        self._running = in_tool.set(True)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if (failure := self._leave(error)) is not None:
            self.after_error(failure)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if (failure := self._leave(error)) is not None:
            await self.aafter_error(failure)

    def pause(self, token: object) -> None:
        """The tool stopped to ask for input, and will be called again. One approval covers both rounds."""
        if self._approval:
            self._checkpoint.keep_approval(self._key(token), self._approval)

    def _leave(self, error: BaseException | None) -> Exception | None:
        """The error that hooks must see. A pause or a cancellation is none."""
        in_tool.reset(self._running)
        if isinstance(error, self._pauses):
            self.pause(self._resumes)
            return None
        return error if isinstance(error, Exception) else None

    def _kept_approval(self) -> Result | None:
        return None if self._resumes is None else self._checkpoint.take_approval(self._key(self._resumes))

    def _key(self, token: object) -> bytes:
        return blake2b(ascii([token, self._caller.session, self._caller.user, self._asked]).encode()).digest()

    def _before_event(self) -> Event:
        try:
            self._caller = self._checkpoint.caller(self._context, self._session)
            if self._reader:
                self._params = self._reader.read(self._params, with_defaults=False)
                self._with_defaults = self._reader.read(self._params, with_defaults=True)
            self._data = self._asked = self._data_for_hooks()
        except Exception as error:
            raise _stopped(no_verdict(Event("before_tool_call"), error), ran=False) from error
        return self._caller.event("before_tool_call", self._data)

    def _after_event(self, field: str, value: Any) -> Event:
        try:
            is_raised = field == "error" and isinstance(value, Exception)
            self._output = tool_value(describe(value) if is_raised else value)
            shown = self._attachments.take_out(self._output) if field == "result" else self._output
        except Exception as error:
            raise _stopped(no_verdict(Event("after_tool_call"), error), ran=True) from None
        return self._caller.event("after_tool_call", self._data | {field: shown})

    def _data_for_hooks(self) -> dict[str, Any]:
        tool, params = tool_value(self._tool), tool_value(self._with_defaults)
        if kind := self._checkpoint.kinds.get(tool):
            known = kind.describe(params)
        elif self._describe:
            known = self._describe(params)
        elif self._is_mcp:
            known = describe_mcp_tool(tool, params)
        else:
            known = kind.describe(params) if (kind := known_kind(tool, params)) else {}
        return {"tool": tool, "params": params, **tool_value(known)}

    def _take_params(self, verdict: Result) -> dict[str, Any]:
        if verdict.blocked:
            raise _stopped(verdict, ran=False)
        if not isinstance(params := verdict.data.get("params"), dict):
            reason = "A hook left data.params as something other than a mapping. Mend that hook."
            raise ToolCallError(refusal({"reason": reason}), ran=False)
        self._approval = verdict if verdict.review == "approved" else None
        changed: dict[str, Any] = with_changes(self._with_defaults, self._data["params"], params)
        if changed is not self._with_defaults:
            self._params = self._with_defaults = changed
            self._data = self._data_for_hooks()
        return self._params

    def _take_result(self, result: Any, verdict: Result) -> Any:
        if verdict.blocked:
            raise _stopped(verdict, ran=True)
        return with_changes(result, self._output, self._attachments.put_back(verdict.data.get("result")))

    def _take_error(self, verdict: Result) -> None:
        if verdict.blocked:
            raise _stopped(verdict, ran=True) from None
        if (error := verdict.data.get("error")) != self._output:
            raise ToolCallError(str(error or "The tool failed."), verdict) from None


def _stopped(verdict: Result, *, ran: bool) -> ToolCallError:
    return ToolCallError((withheld if ran else refusal)(verdict.to_dict()), verdict, ran)
