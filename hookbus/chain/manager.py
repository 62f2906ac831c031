"""The HookManager: holds handlers and runs events through them, in this process."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from time import perf_counter
from typing import NamedTuple, Self, TypeVar

from hookbus.chain.drivers import adrive, drive
from hookbus.chain.event import Event, new_id
from hookbus.chain.explain import Explanation, explain
from hookbus.chain.handler import Handler, HandlerFunction, Mode, OnError
from hookbus.chain.matchers import BaseMatcher, EventNameMatcher
from hookbus.chain.result import Result
from hookbus.chain.run import Chain, Link, Run, is_tracing
from hookbus.errors import ConfigError, InvalidEventError

REMEMBERED_NAMES = 4096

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
        self._index = _Index()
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
            self._index.add(handler.name, handler)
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
        if not chain.is_plain or event.blocked or is_tracing():
            run = _new_run(chain, event)
            drive(run, run.calls())
            return _event_or_error(run)
        # With only default options in play, the whole rule comes down to this loop, at a fifth of the cost.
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
        await adrive(run, run.calls())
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
        return _new_run(self._index.chain_for(event.name), event)

    def _result_for(self, event: Event) -> Result:
        started, run = perf_counter(), self._start(event)
        drive(run, run.calls())
        _end_tracing(run)
        if run.failure:
            run.block(run.failure[0].name, run.error)
        return run.result(duration_ms=round((perf_counter() - started) * 1e3, 3), policy=self.policy)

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


def _new_run(chain: Chain, event: Event) -> Run:
    run = Run(chain, event)
    if is_tracing():
        run.start_tracing()
    return run


def _end_tracing(run: Run) -> None:
    if run.spans:
        run.spans.end(run.verdict["status"], run.verdict.get("blocked_by"))


def _event_or_error(run: Run) -> Event:
    _end_tracing(run)
    if run.failure:
        raise run.failure[1]
    return run.event


class _Place(NamedTuple):
    """Where a handler stands. Places sort in the order in which handlers run."""

    scoped: bool
    priority: float
    arrival: int
    handler: Handler
    prefixes: frozenset[str]


class _Index:
    """Finds the handlers that can apply to an event name, by its start, without asking the others."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_name: dict[str, Handler] = {}
        self._chains: dict[str, Chain] = {}
        self._places: dict[str, _Place] = {}
        self._arrivals = itertools.count()
        self._by_prefix: dict[str, set[str]] = {}
        self._prefix_lengths: Counter[int] = Counter()
        self._edits = Handler.edits

    def add(self, name: str, handler: Handler) -> None:
        running = handler.as_it_runs()
        watches = _watched(running)
        prefixes = running.matcher.name_prefixes() | (watches.name_prefixes() if watches else frozenset())
        with self.lock:
            self.by_name[name] = handler
            self._places[name] = _Place(
                handler.scoped, handler.priority, next(self._arrivals), running, prefixes
            )
            for prefix in prefixes:
                self._by_prefix.setdefault(prefix, set()).add(name)
                self._prefix_lengths[len(prefix)] += 1
            self._chains.clear()

    def remove(self, name: str) -> bool:
        with self.lock:
            if self.by_name.pop(name, None) is None:
                return False
            for prefix in self._places.pop(name).prefixes:
                self._by_prefix[prefix].discard(name)
                if not self._by_prefix[prefix]:
                    del self._by_prefix[prefix]
                self._prefix_lengths -= Counter([len(prefix)])
            self._chains.clear()
            return True

    def in_order(self) -> list[Handler]:
        with self.lock:
            self._take_in_edits()
            return [self.by_name[name] for name in sorted(self.by_name, key=self._places.__getitem__)]

    def chain_for(self, event_name: str) -> Chain:
        return (self._edits == Handler.edits and self._chains.get(event_name)) or self._build(event_name)

    def _build(self, event_name: str) -> Chain:
        with self.lock:
            self._take_in_edits()
            prefixes = (event_name[:length] for length in self._prefix_lengths)
            names = {name for prefix in prefixes for name in self._by_prefix.get(prefix, ())}
            handlers = [place.handler for place in sorted(self._places[name] for name in names)]
            if len(self._chains) >= REMEMBERED_NAMES:
                self._chains.clear()
            chain = self._chains[event_name] = Chain(
                _links([(handler, handler.matcher) for handler in handlers], event_name),
                _links([(handler, _watched(handler)) for handler in handlers], event_name),
            )
            return chain

    def _take_in_edits(self) -> None:
        if self._edits != (edits := Handler.edits):
            for name, handler in list(self.by_name.items()):
                self.remove(name)
                self.add(name, handler)
            self._edits = edits


def _watched(handler: Handler) -> BaseMatcher | None:
    watches = getattr(handler.func, "watches", None)
    return watches if isinstance(watches, BaseMatcher) else None


def _links(matchers: list[tuple[Handler, BaseMatcher | None]], name: str) -> list[Link]:
    rests = [(handler, matcher.given_name(name)) for handler, matcher in matchers if matcher is not None]
    return [(handler, None if rest is True else rest) for handler, rest in rests if rest is not False]
