"""`@guard(bus)`, for any plain or async tool function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar, cast

from hookbus.adapters.checkpoint import AnyBus, Checkpoint, Session
from hookbus.adapters.refusals import refusal
from hookbus.adapters.tool_calls import Refusal, ToolCall, ToolCallError
from hookbus.adapters.tool_kinds import Tools
from hookbus.errors import ConfigError

Function = TypeVar("Function", bound=Callable[..., Any])

_FRAMEWORKS = ("agents", "fastmcp", "langchain", "langgraph", "mcp", "pydantic_ai")
_CONTEXTS = ("Context", "RunContext", "RunContextWrapper", "ToolRuntime")


def guard(
    bus: AnyBus,
    *,
    session: Session = None,
    user: Any = None,
    tools: Tools | None = None,
    review_wait: float = 0,
) -> Callable[[Function], Function]:
    """Ask the hooks before and after each call of a function, whose name is the tool's.

    A call that is refused, or whose output is withheld, returns a `Refusal`: text for the model to read.
    """
    checkpoint = Checkpoint(bus, session, user, tools, review_wait)

    def decorate(func: Function) -> Function:
        if not callable(func) or not hasattr(func, "__name__"):
            raise ConfigError("guard takes a function. Put @guard(bus) below a framework's own decorator.")
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise ConfigError(f"{func.__name__} yields, so its output cannot be checked. Return a list.")
        signature = inspect.signature(func)

        def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[ToolCall, _BoundArguments]:
            arguments = _BoundArguments(signature.bind(*args, **kwargs))
            return ToolCall(checkpoint, func.__name__, arguments.params, context=arguments.context), arguments

        @functools.wraps(func)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            call, arguments = begin(args, kwargs)
            try:
                run = arguments.bind(func, call.before())
                with call:
                    result = run()
                if inspect.isawaitable(result):  # an async function under somebody's plain wrapper
                    return _arun(call, lambda: result)
                return call.after(result)
            except ToolCallError as error:
                return _refusal(error)

        @functools.wraps(func)
        async def aguarded(*args: Any, **kwargs: Any) -> Any:
            call, arguments = begin(args, kwargs)
            try:
                run = arguments.bind(func, await call.abefore())
            except ToolCallError as error:
                return _refusal(error)
            return await _arun(call, run)

        return cast(Function, aguarded if inspect.iscoroutinefunction(func) else guarded)

    return decorate


async def _arun(call: ToolCall, run: Callable[[], Awaitable[Any]]) -> Any:
    try:
        async with call:
            result = await run()
        return await call.aafter(result)
    except ToolCallError as error:
        return _refusal(error)


def _refusal(error: ToolCallError) -> Refusal:
    if error.verdict and not error.verdict.blocked:  # the tool's own error, reworded: it is still raised
        raise error
    return Refusal.of(error)


class _BoundArguments:
    """A call's arguments by name, defaults included, without those that are not the model's to choose."""

    def __init__(self, bound: inspect.BoundArguments) -> None:
        bound.apply_defaults()
        self._signature = bound.signature
        self._own: dict[str, Any] = {}
        self.params: dict[str, Any] = {}
        self.context: Any = None
        for position, (name, value) in enumerate(bound.arguments.items()):
            if _is_context(value):
                self._own[name] = self.context = value
            elif position == 0 and name in ("self", "cls"):
                self._own[name] = value
            elif bound.signature.parameters[name].kind is not inspect.Parameter.VAR_KEYWORD:
                self.params[name] = value
            elif twice := value.keys() & bound.arguments.keys() - {name}:
                raise TypeError(f"{twice.pop()!r} is given both by position and by name.")
            else:
                self.params.update(value)

    def bind(self, func: Callable[..., Any], params: dict[str, Any]) -> Callable[[], Any]:
        """The call with `params`, which hooks may have changed."""
        named, args = params | self._own, []
        for name, parameter in self._signature.parameters.items():
            if parameter.kind is parameter.VAR_POSITIONAL:
                args += named.pop(name, ())
            elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
                args.append(named.pop(name, parameter.default))
                if args[-1] is parameter.empty:
                    raise _misfit(f"{name!r} is missing")
        try:
            self._signature.bind(*args, **named)
        except TypeError as error:
            raise _misfit(str(error)) from None
        return functools.partial(func, *args, **named)


def _misfit(how: str) -> ToolCallError:
    return ToolCallError(refusal({"reason": f"A hook's arguments do not fit the tool: {how}."}), ran=False)


def _is_context(value: object) -> bool:
    """A framework's own context holds clients and keys, which must stay off the bus."""
    return any(
        kind.__name__ in _CONTEXTS and kind.__module__.partition(".")[0] in _FRAMEWORKS
        for kind in type(value).__mro__
    )
