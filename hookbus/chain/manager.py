"""The HookManager: holds handlers and runs events through them, in this process."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from time import perf_counter
from typing import Self, TypeVar

from hookbus.chain.drivers import adrive, drive
from hookbus.chain.event import Event, new_id
from hookbus.chain.explain import Explanation, explain
from hookbus.chain.handler import Handler, HandlerFunction, Mode, OnError
from hookbus.chain.index import Chain, HandlerIndex
from hookbus.chain.matchers import BaseMatcher, EventNameMatcher
from hookbus.chain.result import Result, Step, result_of
from hookbus.chain.run import Run, Turn
from hookbus.chain.tracing import is_tracing, start_run
from hookbus.errors import ConfigError, InvalidEventError

Function = TypeVar("Function", bound=HandlerFunction)


class HookManager:
    """A set of handlers. Safe across threads.

    `policy` is the digest that results name. `keep` lists fields, such as `data.params.email`, that
    records leave unmasked, `drop` fields that they leave out, and `patterns` more things for them to
    mask, in RE2's syntax.
    """

    def __init__(
        self,
        *,
        policy: str | None = None,
        keep: Iterable[str] = (),
        patterns: Iterable[str] = (),
        drop: Iterable[str] = (),
    ) -> None:
        self.policy = policy
        self.keep = tuple(keep)
        self.drop = tuple(drop)
        self._patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        self._index = HandlerIndex()
        self._unnamed: dict[object, dict[str, HandlerFunction]] = {}  # by what they were registered for
        self._registered_for: dict[str, object] = {}
        self._suffixes = itertools.count(2)

    @property
    def handler_count(self) -> int:
        return len(self._index.by_name)

    @property
    def handlers(self) -> list[Handler]:
        """All handlers, in the order in which they run."""
        return self._index.in_order()

    @property
    def patterns(self) -> tuple[str, ...]:
        """Those that were given, and the `record_patterns` of handlers such as `redact`."""
        theirs = (getattr(handler.func, "record_patterns", ()) for handler in self.handlers)
        return tuple(dict.fromkeys(itertools.chain(self._patterns, *theirs)))

    def register(self, handler: Handler) -> Handler:
        if not isinstance(handler, Handler):
            raise ConfigError(f"register takes a Handler, not {handler!r}. For a function, use on().")
        with self._index.lock:
            if handler.name in self._index.by_name:
                raise ConfigError(
                    f"A handler named {handler.name!r} is already registered. "
                    "Choose another name, or deregister it first."
                )
            self._index.add(handler)
        return handler

    def register_simple(
        self, event_name: str, func: HandlerFunction, priority: float = 0, name: str | None = None
    ) -> Handler:
        """Register `func` for one event name."""
        with self._index.lock:
            handler = Handler(name or self._name_for(func), EventNameMatcher(event_name), func, priority)
            return self.register(handler) if name else self._register_unnamed(handler, event_name)

    def on(
        self,
        event: str | BaseMatcher,
        priority: float = 0,
        *,
        name: str | None = None,
        on_error: OnError = "raise",
        timeout: float | None = None,
        mode: Mode = "enforce",
    ) -> Callable[[Function], Function]:
        """A decorator that registers a function for an event name, a glob or a matcher."""
        if not isinstance(event, (str, BaseMatcher)):
            raise ConfigError('on() needs an event name, a glob or a matcher: @hooks.on("agent_start").')

        def decorate(func: Function) -> Function:
            with self._index.lock:
                chosen = name or self._name_for(func)
                handler = Handler(
                    chosen, event, func, priority, on_error=on_error, timeout=timeout, mode=mode
                )
                if name:
                    self.register(handler)
                else:
                    self._register_unnamed(handler, event)
            return func

        return decorate

    def deregister(self, name: str) -> bool:
        with self._index.lock:
            if (key := self._registered_for.pop(name, None)) is not None:
                del self._unnamed[key][name]
                if not self._unnamed[key]:
                    del self._unnamed[key]
            return self._index.remove(name)

    def chain_for(self, event_name: str) -> Chain:
        """The handlers that can apply to events of this name."""
        return self._index.chain_for(event_name)

    def publish(self, event: Event) -> Event:
        """Run the chain, and return the same event as the handlers left it."""
        if type(event) is not Event:
            _checked(event)
        event.begin_publishing()
        chain = self._index.chain_for(event.name)
        if chain.plain_calls is None or event.blocked or is_tracing():
            run = start_run(chain, event)
            drive(run, _to_the_end(run))
            return _event_or_error(run)
        # With only default options in play, the whole rule comes down to this loop.
        for call, handler in chain.plain_calls:
            if (returned := call(event)) is not None:
                handler.complete(returned)
            if event.blocked:
                event.blocked_by = handler.name
                break
        return event

    async def apublish(self, event: Event) -> Event:
        """Like `publish`, with async handlers awaited on the caller's loop."""
        run = self._start(event)
        await adrive(run, _to_the_end(run))
        return _event_or_error(run)

    def publish_batch(self, events: Iterable[Event]) -> list[Result]:
        """Run events in order under one `batch_id`. An error fails its own event only."""
        batch_id, results = new_id(), []
        for event in [*map(_checked, events)]:
            event.batch_id = event.batch_id or batch_id
            results.append(self._result_for(event))
        return results

    def explain(self, event: Event) -> Explanation:
        """Run a copy of the event, and report on every handler. Built-ins count nothing meanwhile."""
        return explain([handler.as_it_runs() for handler in self.handlers], _checked(event))

    def close(self) -> None:
        """Close the handlers that have a `close` method."""
        with ExitStack() as closing:
            for handler in {id(handler.func): handler for handler in self.handlers}.values():
                if close := getattr(handler.func, "close", None):
                    closing.callback(lambda h, close: h.complete(close() or None), handler, close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, event: Event) -> Run:
        _checked(event).begin_publishing()
        return start_run(self._index.chain_for(event.name), event)

    def _result_for(self, event: Event) -> Result:
        started, run = perf_counter(), self._start(event)
        drive(run, _to_the_end(run))
        if run.failure:
            event.stop(run.error)
            event.blocked_by = run.failure[0].name
        return result_of(
            event,
            run.status,
            blocked_by=event.blocked_by,
            reason=event.reason,
            retry_after=event.retry_after,
            error=run.error,
            steps=[Step(*step) for step in run.steps],
            shadowed=run.shadowed,
            notes=run.notes,
            duration_ms=round((perf_counter() - started) * 1e3, 3),
            policy=self.policy,
            **run.particulars(run.status, event.blocked_by),
        )

    def _name_for(self, func: HandlerFunction) -> str:
        name = stem = getattr(func, "__name__", type(func).__name__)
        while name in self._index.by_name:
            name = f"{stem}-{next(self._suffixes)}"
        return name

    def _register_unnamed(self, handler: Handler, event: object) -> Handler:
        key = event if isinstance(event, str) else id(event)
        siblings = self._unnamed.setdefault(key, {})
        if handler.func in siblings.values():
            raise ConfigError(
                f"{getattr(handler.func, '__name__', handler.func)} is already registered for {event!r}. "
                "Give it a name= if it should run twice."
            )
        siblings[handler.name], self._registered_for[handler.name] = handler.func, key
        return self.register(handler)


def _checked(event: object) -> Event:
    if not isinstance(event, Event):
        raise InvalidEventError(f"This takes an Event, not a {type(event).__name__}: Event(name, data).")
    return event


def _to_the_end(run: Run) -> Iterator[Turn]:
    yield from run.turns()
    run.block_for_lack_of_reviewer()
    yield from run.settling_turns(status := run.status)
    if status == "allowed" != run.status:
        yield from run.settling_turns(run.status)
    run.end(run.status, run.failure[0].name if run.failure else run.event.blocked_by)


def _event_or_error(run: Run) -> Event:
    if run.failure:
        raise run.failure[1]
    return run.event
