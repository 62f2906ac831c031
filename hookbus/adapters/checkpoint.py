"""The rule that every guard follows: ask before a tool runs, and again before its output is seen."""

from __future__ import annotations

import inspect
import threading
import time
from collections.abc import Callable, Mapping
from hashlib import blake2b
from typing import Any

from hookbus.adapters.attachments import Attachments
from hookbus.adapters.calls import refusal, withheld
from hookbus.adapters.changes import with_changes
from hookbus.adapters.known_tools import known_kind, mcp_particulars
from hookbus.adapters.publisher import AnyBus, Publisher, no_verdict
from hookbus.adapters.schemas import ArgumentReader, Schema
from hookbus.adapters.tool_kinds import Tools, read_tools
from hookbus.bus.values import tool_value
from hookbus.chain.event import Event, copy_data, new_id
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result
from hookbus.errors import ConfigError, HookbusError, describe

Session = str | Callable[..., Any] | None
Particulars = Callable[[dict[str, Any]], dict[str, Any]]
"""Gives a call's `kind`, `command`, `paths` and so on, from its arguments."""

_MOST_PAUSED_CALLS = 1000
_PAUSE_SECONDS = 3600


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


class Checkpoint:
    """What all of one guard's calls share: its options, checked once, and the calls that are paused."""

    def __init__(
        self,
        bus: AnyBus,
        session: Session,
        user: Any,
        tools: Tools | None,
        review_wait: float,
        source: str | None = None,
    ) -> None:
        self.publisher = Publisher(bus, review_wait)
        self.kinds = read_tools(tools)
        self._session, self._user = _getter("session", session), _getter("user", user)
        self._source = source if isinstance(bus, HookManager) else None  # a producer names its own
        self._paused: dict[bytes, tuple[Result, float]] = {}
        self._pausing = threading.Lock()

    def caller(self, context: Any, session: object) -> Caller:
        """`session` is what the framework knows. The user's own option comes first."""
        if (given := self._session(context)) is not None:
            session = given
        return Caller(
            self._source, None if session is None else str(session), tool_value(self._user(context))
        )

    def keep_approval(self, key: bytes, verdict: Result) -> None:
        with self._pausing:
            self._paused[key] = verdict, time.monotonic() + _PAUSE_SECONDS
            if len(self._paused) > _MOST_PAUSED_CALLS:
                del self._paused[next(iter(self._paused))]

    def take_approval(self, key: bytes) -> Result | None:
        with self._pausing:
            verdict, lapses_at = self._paused.pop(key, (None, 0))
        return verdict if time.monotonic() < lapses_at else None


class Caller:
    """Who makes one call. The call's events share its trace."""

    def __init__(self, source: str | None, session: str | None, user: Any) -> None:
        self.source, self.session, self.user = source, session, user
        self._trace_id = new_id()

    def event(self, name: str, data: dict[str, Any]) -> Event:
        data = copy_data(data if self.user is None else data | {"user": self.user})
        return Event(name, data, source=self.source, session=self.session, trace_id=self._trace_id)


class Call:
    """One call of a tool. Each step returns what to go on with, or raises `ToolCallError`.

    The keywords are what the framework knows: the tool's `schema` if the arguments are yet to be validated,
    its `particulars` if it is the framework's own, and in `resumes` the token of a call that was paused.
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
        particulars: Particulars | None = None,
        is_mcp: bool = False,
        resumes: object = None,
    ) -> None:
        self.cancelled = threading.Event()  # ends the wait for a review, and leaves its approval unspent
        self._checkpoint, self._publisher = checkpoint, checkpoint.publisher
        self._tool, self._context, self._session, self._resumes = tool, context, session, resumes
        self._reader = ArgumentReader(schema, is_mcp=is_mcp) if schema else None
        self._particulars, self._is_mcp = particulars, is_mcp
        self._params = self._with_defaults = dict(params)
        self._facts: dict[str, Any] = {}  # the call as hooks see it
        self._asked: dict[str, Any] = {}  # the same, before they changed it
        self._output: Any = None  # its result or error, as plain data
        self._attachments = Attachments()
        self._approval: Result | None = None

    def before(self) -> dict[str, Any]:
        """The arguments to run the tool with."""
        event = self._before_event()
        return self._take_params(self._kept_approval() or self._publisher.publish(event, self.cancelled))

    def after(self, result: Any) -> Any:
        """The result to give the model: the same object, unless hooks changed it."""
        return self._take_result(result, self._publisher.publish(self._after_event("result", result)))

    def after_error(self, error: Exception | str) -> None:
        """Returns only if the error may reach the model as it is."""
        self._take_error(self._publisher.publish(self._after_event("error", error)))

    async def abefore(self) -> dict[str, Any]:
        event = self._before_event()
        return self._take_params(self._kept_approval() or await self._publisher.apublish(event))

    async def aafter(self, result: Any) -> Any:
        return self._take_result(result, await self._publisher.apublish(self._after_event("result", result)))

    async def aafter_error(self, error: Exception | str) -> None:
        self._take_error(await self._publisher.apublish(self._after_event("error", error)))

    def pause(self, token: object) -> None:
        """The tool stopped to ask for input, and will be called again. One approval covers both rounds."""
        if self._approval:
            self._checkpoint.keep_approval(self._key(token), self._approval)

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
            self._facts = self._asked = self._describe()
        except Exception as error:
            raise stopped(no_verdict(Event("before_tool_call"), error), ran=False) from error
        return self._caller.event("before_tool_call", self._facts)

    def _after_event(self, field: str, value: Any) -> Event:
        try:
            is_raised = field == "error" and isinstance(value, Exception)
            self._output = tool_value(describe(value) if is_raised else value)
            shown = self._attachments.take_out(self._output) if field == "result" else self._output
        except Exception as error:
            raise stopped(no_verdict(Event("after_tool_call"), error), ran=True) from None
        return self._caller.event("after_tool_call", self._facts | {field: shown})

    def _describe(self) -> dict[str, Any]:
        tool, params = tool_value(self._tool), tool_value(self._with_defaults)
        if kind := self._checkpoint.kinds.get(tool):
            known = kind.particulars(params)
        elif self._particulars:
            known = self._particulars(params)
        elif self._is_mcp:
            known = mcp_particulars(tool, params)
        else:
            known = kind.particulars(params) if (kind := known_kind(tool, params)) else {}
        return {"tool": tool, "params": params, **tool_value(known)}

    def _take_params(self, verdict: Result) -> dict[str, Any]:
        if verdict.blocked:
            raise stopped(verdict, ran=False)
        if not isinstance(params := verdict.data.get("params"), dict):
            reason = "A hook left data.params as something other than a mapping. Mend that hook."
            raise ToolCallError(refusal({"reason": reason}), ran=False)
        self._approval = verdict if verdict.review == "approved" else None
        changed: dict[str, Any] = with_changes(self._with_defaults, self._facts["params"], params)
        if changed is not self._with_defaults:
            self._params = self._with_defaults = changed
            self._facts = self._describe()
        return self._params

    def _take_result(self, result: Any, verdict: Result) -> Any:
        if verdict.blocked:
            raise stopped(verdict, ran=True)
        return with_changes(result, self._output, self._attachments.put_back(verdict.data.get("result")))

    def _take_error(self, verdict: Result) -> None:
        if verdict.blocked:
            raise stopped(verdict, ran=True) from None
        if (error := verdict.data.get("error")) != self._output:
            raise ToolCallError(str(error or "The tool failed."), verdict) from None


def stopped(verdict: Result, *, ran: bool) -> ToolCallError:
    return ToolCallError((withheld if ran else refusal)(verdict.to_dict()), verdict, ran)


def _getter(option: str, given: Any) -> Callable[[Any], Any]:
    """A value, a function of nothing or a function of the framework's context, as the last of these."""
    if not callable(given):
        return lambda context: given
    if inspect.iscoroutinefunction(given):
        raise ConfigError(f"{option} cannot be async. Give a value or a plain function.")
    try:
        inspect.signature(given).bind()
    except TypeError:
        return lambda context: given(context)
    except ValueError:  # written in C with no signature, such as ContextVar.get
        pass
    return lambda context: given()
