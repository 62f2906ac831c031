"""The rule that every guard follows: ask before a tool runs, and again before its output is seen."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from hookbus.adapters.calls import refusal, withheld
from hookbus.adapters.plain import to_plain, with_changes
from hookbus.adapters.publisher import AnyBus, Publisher, no_verdict
from hookbus.adapters.tool_kinds import ToolKind, Tools, read_tools
from hookbus.chain.event import Event, copy_data, new_id
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result
from hookbus.errors import ConfigError, HookbusError, describe

Session = str | Callable[..., Any] | None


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
    """The options that all guards share, checked once."""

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
        self.session, self.user = _getter("session", session), _getter("user", user)
        self.kinds = read_tools(tools)
        self.source = source if isinstance(bus, HookManager) else None  # a producer names its own

    def call(
        self,
        tool: str,
        params: Mapping[str, Any],
        *,
        context: Any = None,
        session: object = None,
        kind: ToolKind | None = None,
    ) -> Call:
        """`session` and `kind` are what the framework knows. The user's own options come first."""
        return Call(self, tool, params, context, session, self.kinds.get(tool, kind))


class Call:
    """One call of a tool. Each step returns what to go on with, or raises `ToolCallError`."""

    def __init__(
        self,
        checkpoint: Checkpoint,
        tool: str,
        params: Mapping[str, Any],
        context: Any,
        session: object,
        kind: ToolKind | None,
    ) -> None:
        self._checkpoint, self._publisher = checkpoint, checkpoint.publisher
        self._tool, self._kind = tool, kind
        self._params: dict[str, Any] = dict(params)
        self._context, self._session, self._trace_id = context, session, new_id()
        self._user: Any = None
        self._facts: dict[str, Any] = {}  # the call as hooks see it
        self._ending: dict[str, Any] = {}  # its result or error as hooks see it

    def before(self) -> dict[str, Any]:
        """The arguments to run the tool with."""
        return self._take_params(self._publisher.publish(self._before_event()))

    def after(self, result: Any) -> Any:
        """The result to give the model: the same object, unless hooks changed it."""
        return self._take_result(result, self._publisher.publish(self._after_event("result", result)))

    def after_error(self, error: Exception | str) -> None:
        """Returns only if the error may reach the model as it is."""
        self._take_error(self._publisher.publish(self._after_event("error", error)))

    async def abefore(self) -> dict[str, Any]:
        return self._take_params(await self._publisher.apublish(self._before_event()))

    async def aafter(self, result: Any) -> Any:
        return self._take_result(result, await self._publisher.apublish(self._after_event("result", result)))

    async def aafter_error(self, error: Exception | str) -> None:
        self._take_error(await self._publisher.apublish(self._after_event("error", error)))

    def _before_event(self) -> Event:
        try:
            if (session := self._checkpoint.session(self._context)) is not None:
                self._session = session
            self._user = to_plain(self._checkpoint.user(self._context))
            self._facts = self._describe()
        except Exception as error:
            raise stopped(no_verdict(Event("before_tool_call"), error), ran=False) from error
        return self._event("before_tool_call")

    def _after_event(self, field: str, value: Any) -> Event:
        try:
            is_raised = field == "error" and isinstance(value, Exception)
            self._ending = {field: describe(value) if is_raised else to_plain(value)}
        except Exception as error:
            raise stopped(no_verdict(Event("after_tool_call"), error), ran=True) from None
        return self._event("after_tool_call")

    def _describe(self) -> dict[str, Any]:
        params = to_plain(self._params)
        known = self._kind.particulars(params) if self._kind else {}
        user = {} if self._user is None else {"user": self._user}
        return {"tool": self._tool, "params": params, **user, **known}

    def _event(self, name: str) -> Event:
        session = None if self._session is None else str(self._session)
        data = copy_data(self._facts | self._ending)
        return Event(name, data, source=self._checkpoint.source, session=session, trace_id=self._trace_id)

    def _take_params(self, verdict: Result) -> dict[str, Any]:
        if verdict.blocked:
            raise stopped(verdict, ran=False)
        if not isinstance(params := verdict.data.get("params"), dict):
            reason = "A hook left data.params as something other than a mapping. Mend that hook."
            raise ToolCallError(refusal({"reason": reason}), ran=False)
        changed: dict[str, Any] = with_changes(self._params, self._facts["params"], params)
        if changed is not self._params:
            self._params = changed
            self._facts = self._describe()
        return self._params

    def _take_result(self, result: Any, verdict: Result) -> Any:
        if verdict.blocked:
            raise stopped(verdict, ran=True)
        return with_changes(result, self._ending["result"], verdict.data.get("result"))

    def _take_error(self, verdict: Result) -> None:
        if verdict.blocked:
            raise stopped(verdict, ran=True) from None
        if (error := verdict.data.get("error")) != self._ending["error"]:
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
