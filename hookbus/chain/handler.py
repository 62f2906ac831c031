"""A handler: a named function with a matcher and a priority."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, Literal, get_args

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher, CallableMatcher, as_matcher, ask
from hookbus.errors import ConfigError, HandlerError

OnError = Literal["raise", "block", "continue"]
Mode = Literal["enforce", "review", "ask", "shadow"]
HandlerFunction = Callable[[Event], Any]

_OPTIONS = ("on_error", "timeout", "mode", "owner", "description", "reviewers", "exception", "scoped")
_SETTINGS = frozenset({"matcher", "func", "priority", *_OPTIONS})


class Handler:
    """Runs `func(event)` for the events that `matcher` matches, lowest `priority` first.

    Whoever it stops is told its `owner` and `description`. `reviewers` says whose tokens may decide its
    reviews, in the shape of a policy's `match`. `exception(event)` returns why an event is an exception, or
    None: the handler still runs, but what it does to that event is dropped, and the result says so.
    A `scoped` handler is a team's. It runs after all others, whose `settle` and `watch` miss its changes.

    When `func` is an object that keeps state, it may also have:

    - `settle(event, status)`: called once an event that it may have counted has ended. With
      `settles_allowed = False` it is spared the call for allowed events, which saves a round trip.
    - `watches`, a matcher, and `watch(event, status)`: called once such an event has ended, whether
      or not the handler's own matcher matched it, and whatever its status. If `watch` fails, the event
      fails too, unless `watch_may_fail = True`: then the verdict stands and a worker calls it again.
    - `close()`: called by `HookManager.close()`.

    `settle` and `watch` run before the verdict is sent. After a crash they can run again, and `settle`
    can meet an event that it never counted, so key what they do on `event.occurrence`.

    A subclass may override `should_handle` and `handle`. Its own `should_handle` is asked about every
    event, whatever its matcher says.
    """

    edits = 0  # how often any handler's settings were changed, so that managers know to sort them anew
    may_be_overruled: bool  # then it runs on a draft of the event, whose changes can be dropped

    def __init__(
        self,
        name: str,
        matcher: BaseMatcher | str,
        func: HandlerFunction,
        priority: float = 0,
        *,
        on_error: OnError = "raise",
        timeout: float | None = None,
        mode: Mode = "enforce",
        owner: str | None = None,
        description: str | None = None,
        reviewers: Mapping[str, Any] | None = None,
        exception: Callable[[Event], str | None] | None = None,
        scoped: bool = False,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise ConfigError(f"A handler's name must be text, not {name!r}.")
        self.name = name
        self.matcher = as_matcher(matcher)
        self.func = func
        self.priority = priority
        self.on_error = on_error
        self.timeout = timeout
        self.mode = mode
        self.owner = owner
        self.description = description
        self.reviewers = reviewers
        self.exception = exception
        self.scoped = scoped
        self._take_settings()

    def __setattr__(self, name: str, value: object) -> None:
        if name not in _SETTINGS or not hasattr(self, "may_be_overruled"):
            return super().__setattr__(name, value)
        before = getattr(self, name)
        super().__setattr__(name, as_matcher(value) if name == "matcher" else value)  # type: ignore[arg-type]
        try:
            self._take_settings()
        except ConfigError:
            super().__setattr__(name, before)
            raise
        Handler.edits += 1
        return None

    def should_handle(self, event: Event) -> bool:
        return ask(self.matcher, event)

    def handle(self, event: Event) -> Any:
        """Call the function, and wait for it if it is async. Matcher, mode and `on_error` play no part."""
        self.complete(self.func(event))

    def __repr__(self) -> str:
        return f"Handler({self.name!r}, priority={self.priority})"

    def as_it_runs(self) -> Handler:
        """Chains use `matcher` and `func` directly, for speed, so overrides must stand in those places."""
        asks, handles = self._overrides("should_handle"), self._overrides("handle")
        if not (asks or handles):
            return self
        matcher = CallableMatcher(self.should_handle) if asks else self.matcher
        options = {name: getattr(self, name) for name in _OPTIONS}
        return Handler(
            self.name, matcher, _OwnHandle(self) if handles else self.func, self.priority, **options
        )

    def _overrides(self, method: str) -> bool:
        return getattr(getattr(self, method), "__func__", None) is not getattr(Handler, method)

    def complete(self, returned: Any, timeout: float | None = None) -> None:
        """Deal with what the function returned."""
        if hasattr(returned, "__await__"):
            from hookbus.chain.awaiting import wait_for  # asyncio is slow to import

            self.complete(wait_for(returned, timeout), timeout)
        elif returned is False:
            raise HandlerError(
                f"Handler {self.name!r} returned False, which blocks nothing. Call event.stop() to block."
            )

    def _take_settings(self) -> None:
        if mistake := self._mistake():
            raise ConfigError(f"Handler {self.name!r}: {mistake}.")
        self.may_be_overruled = self.mode == "shadow" or self.on_error == "continue" or bool(self.timeout)

    def _mistake(self) -> str | None:
        if not callable(self.func):
            return f"func must be a function of the event, not {self.func!r}"
        for body in (self.func, type(self.func).__call__, self.handle):
            if inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body):
                return "it is a generator, so its body would never run; remove the yield"
        if not isinstance(self.priority, (int, float)) or self.priority != self.priority:
            return f"priority must be a number, not {self.priority!r}"
        if self.timeout is not None and not (isinstance(self.timeout, (int, float)) and self.timeout > 0):
            return f"timeout must be a number of seconds above 0, not {self.timeout!r}"
        for option, choices in (("on_error", get_args(OnError)), ("mode", get_args(Mode))):
            if getattr(self, option) not in choices:
                return f"{option} must be one of {', '.join(choices)}, not {getattr(self, option)!r}"
        return None


class _OwnHandle:
    """A subclass's `handle` in the place of `func`, whose `settle`, `watch` and the like still count."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    def __call__(self, event: Event) -> Any:
        return self._handler.handle(event)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handler.func, name)
