"""Finds the handlers that can apply to an event name, without asking the others."""

from __future__ import annotations

import itertools
import threading
from collections import Counter
from typing import Any, NamedTuple

from hookbus.chain.event import Event
from hookbus.chain.handler import Handler, HandlerFunction
from hookbus.chain.matchers import BaseMatcher, ask

REMEMBERED_NAMES = 4096


class Link(NamedTuple):
    """A handler's place in the chain for one event name."""

    handler: Handler
    condition: BaseMatcher | None  # what the name alone does not decide


class Chain:
    """What to run, in order, for one event name. It never changes, so one event sees one set of hooks."""

    __slots__ = ("links", "plain_calls", "watchers")

    def __init__(self, links: list[Link], watchers: list[Link]) -> None:
        self.links, self.watchers = links, watchers
        needs_care = watchers or any(_needs_care(link.handler) for link in links)
        self.plain_calls = None if needs_care else [(_plain_call(link), link.handler) for link in links]


def _needs_care(handler: Handler) -> bool:
    is_plain = (handler.on_error, handler.mode, handler.timeout) == ("raise", "enforce", None)
    return not is_plain or bool(handler.owner or handler.exception) or hasattr(handler.func, "settle")


def _plain_call(link: Link) -> HandlerFunction:
    func, condition = link.handler.func, link.condition
    if condition is None:
        return func

    def call_if_matching(event: Event) -> Any:
        return func(event) if ask(condition, event) else None

    return call_if_matching


def _watched(handler: Handler) -> BaseMatcher | None:
    watches = getattr(handler.func, "watches", None)
    return watches if isinstance(watches, BaseMatcher) else None


def _name_prefixes(handler: Handler) -> frozenset[str]:
    watches = _watched(handler)
    return handler.matcher.name_prefixes() | (watches.name_prefixes() if watches else frozenset())


def _links(matchers: list[tuple[Handler, BaseMatcher | None]], name: str) -> list[Link]:
    rests = [(handler, matcher.given_name(name)) for handler, matcher in matchers if matcher is not None]
    return [Link(handler, None if rest is True else rest) for handler, rest in rests if rest is not False]


class _Entry(NamedTuple):
    """A handler as it was when it was registered. Entries sort in the order in which they run."""

    scoped: bool
    priority: float
    arrival: int
    handler: Handler
    prefixes: frozenset[str]


class HandlerIndex:
    """Handlers by the start of the names that they can match. Safe across threads."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_name: dict[str, Handler] = {}
        self.chains: dict[str, Chain] = {}
        self._entries: dict[str, _Entry] = {}
        self._arrivals = itertools.count()
        self._by_prefix: dict[str, set[str]] = {}
        self._prefix_lengths: Counter[int] = Counter()

    def add(self, handler: Handler) -> None:
        running = handler.as_it_runs()
        prefixes = _name_prefixes(running)
        with self.lock:
            self.by_name[handler.name] = handler
            self._entries[handler.name] = _Entry(
                handler.scoped, handler.priority, next(self._arrivals), running, prefixes
            )
            for prefix in prefixes:
                self._by_prefix.setdefault(prefix, set()).add(handler.name)
                self._prefix_lengths[len(prefix)] += 1
            self.chains.clear()

    def remove(self, name: str) -> bool:
        with self.lock:
            if self.by_name.pop(name, None) is None:
                return False
            for prefix in self._entries.pop(name).prefixes:
                self._by_prefix[prefix].discard(name)
                if not self._by_prefix[prefix]:
                    del self._by_prefix[prefix]
                self._prefix_lengths -= Counter([len(prefix)])
            self.chains.clear()
            return True

    def in_order(self) -> list[Handler]:
        with self.lock:
            return [self.by_name[name] for name in sorted(self.by_name, key=self._entries.__getitem__)]

    def chain_for(self, event_name: str) -> Chain:
        return self.chains.get(event_name) or self._build(event_name)

    def _build(self, event_name: str) -> Chain:
        with self.lock:
            prefixes = (event_name[:length] for length in self._prefix_lengths)
            names = {name for prefix in prefixes for name in self._by_prefix.get(prefix, ())}
            handlers = [entry.handler for entry in sorted(self._entries[name] for name in names)]
            chain = Chain(
                _links([(handler, handler.matcher) for handler in handlers], event_name),
                _links([(handler, _watched(handler)) for handler in handlers], event_name),
            )
            if len(self.chains) >= REMEMBERED_NAMES:
                self.chains.clear()
            self.chains[event_name] = chain
            return chain
