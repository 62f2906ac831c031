"""Matchers decide whether a handler applies to an event."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Coroutine, Iterable, Mapping
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import ConfigError, HandlerError
from hookbus.text.globs import compile_glob, is_glob, literal_prefix
from hookbus.text.printable import brief

ANY_NAME = frozenset({""})


class BaseMatcher(ABC):
    """Subclass this and write `match`."""

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        # A subclass with a `match` of its own must not inherit its parent's shortcuts around it.
        for shortcut in ("name_prefixes", "given_name", "why_not", "__repr__"):
            nearest = next(vars(base) for base in cls.__mro__ if {"match", shortcut} & vars(base).keys())
            if shortcut not in nearest:
                setattr(cls, shortcut, getattr(BaseMatcher, shortcut))

    @abstractmethod
    def match(self, event: Event) -> bool: ...

    def why_not(self, event: Event) -> str:
        """For `explain`: why this event did not match."""
        return f"{type(self).__name__} did not match"

    def __repr__(self) -> str:
        """For `status` and the like: what it matches, in words that are the same in every process."""
        return type(self).__name__

    def name_prefixes(self) -> frozenset[str]:
        """For the index: the name of every event that can match starts with one of these."""
        return ANY_NAME

    def given_name(self, name: str) -> BaseMatcher | bool:
        """For the index: the answer if the name alone decides, else what is left to ask."""
        return self


def ask(matcher: BaseMatcher, event: Event) -> bool:
    """Call a matcher that a user may have written."""
    return _as_answer(matcher.match(event))


def _as_answer(answer: object) -> bool:
    if answer is True or answer is False:
        return answer
    if hasattr(answer, "__await__"):  # truthy, so it would match everything, or nothing under NotMatcher
        if isinstance(answer, Coroutine):
            answer.close()
        raise HandlerError("A matcher cannot be async. Move the waiting into the handler.")
    return bool(answer)


def _checked(matcher: object) -> BaseMatcher:
    if not isinstance(matcher, BaseMatcher):
        raise ConfigError(
            f"{matcher!r} is not a matcher. Use EventNameMatcher(name), CallableMatcher(func) "
            "or a subclass of BaseMatcher."
        )
    return matcher


def as_matcher(what: str | BaseMatcher) -> BaseMatcher:
    """A name, a glob or a matcher, as a matcher."""
    if isinstance(what, str):
        return EventNamePatternMatcher(what) if is_glob(what) else EventNameMatcher(what)
    return _checked(what)


class EventNameMatcher(BaseMatcher):
    """Matches one event name exactly."""

    def __init__(self, event_name: str) -> None:
        if not isinstance(event_name, str) or not event_name:
            raise ConfigError(f"An event name must be text, such as 'agent_start', not {event_name!r}.")
        self.event_name = event_name

    def match(self, event: Event) -> bool:
        return event.name == self.event_name

    def why_not(self, event: Event) -> str:
        return f"the name is {event.name!r}, not {self.event_name!r}"

    def __repr__(self) -> str:
        return self.event_name

    def name_prefixes(self) -> frozenset[str]:
        return frozenset({self.event_name})

    def given_name(self, name: str) -> bool:
        return name == self.event_name


class EventNamePatternMatcher(BaseMatcher):
    """Matches event names by a case-sensitive glob with `*` and `?`."""

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str) or not pattern:
            raise ConfigError(f"A pattern must be text, such as 'stage_*', not {pattern!r}.")
        self.pattern = pattern
        self._fits = compile_glob(pattern)

    def match(self, event: Event) -> bool:
        return bool(self._fits(event.name))

    def why_not(self, event: Event) -> str:
        return f"the name {event.name!r} does not fit {self.pattern!r}"

    def __repr__(self) -> str:
        return self.pattern

    def name_prefixes(self) -> frozenset[str]:
        return frozenset({literal_prefix(self.pattern)})

    def given_name(self, name: str) -> bool:
        return bool(self._fits(name))


def look_up(value: Any, path: str) -> Any:
    """The value under the key `path` itself, else under its dotted parts. `None` when there is none."""
    if isinstance(value, (dict, Mapping)):
        if path in value:
            return value[path]
        head, dot, rest = path.partition(".")
        return look_up(value.get(head), rest) if dot else None
    if isinstance(value, (list, tuple)):
        head, dot, rest = path.partition(".")
        if head.isdecimal() and int(head) < len(value):
            return look_up(value[int(head)], rest) if dot else value[int(head)]
    return None


class AttributeMatcher(BaseMatcher):
    """Matches a value in the data, by key or dotted path. A missing or `None` value never matches."""

    def __init__(self, key: str, expected: Any, use_regex: bool = False) -> None:
        if not isinstance(key, str):
            raise ConfigError(f"A key must be text, such as 'params.amount', not {key!r}.")
        self.key, self.expected, self.use_regex = key, expected, use_regex
        try:
            self._regex = re.compile(expected) if use_regex else None
        except (re.error, TypeError) as error:
            raise ConfigError(f"{expected!r} for {key!r} is not a valid regex: {error}.") from None

    def match(self, event: Event) -> bool:
        value = look_up(event.data, self.key)
        if value is None:
            return False
        return bool(self._regex.search(str(value)) if self._regex else value == self.expected)

    def why_not(self, event: Event) -> str:
        value = look_up(event.data, self.key)
        if value is None:
            return f"data.{self.key} is missing"
        wanted = "which does not fit" if self.use_regex else "not"
        return f"data.{self.key} is {value!r}, {wanted} {self.expected!r}"

    def __repr__(self) -> str:
        return f"data.{self.key} {'fits' if self.use_regex else 'is'} {brief(self.expected)}"


class CallableMatcher(BaseMatcher):
    """Matches when `func(event)` is true."""

    def __init__(self, func: Callable[[Event], object]) -> None:
        if not callable(func):
            raise ConfigError(f"CallableMatcher needs a function of the event, not {func!r}.")
        self.func = func

    def match(self, event: Event) -> bool:
        return _as_answer(self.func(event))

    def why_not(self, event: Event) -> str:
        return f"{getattr(self.func, '__name__', 'the function')} returned false"

    def __repr__(self) -> str:
        return f"{getattr(self.func, '__name__', type(self.func).__name__)}(event)"


class AllMatchMatcher(BaseMatcher):
    """Matches when all of its matchers do."""

    def __init__(self, matchers: Iterable[BaseMatcher]) -> None:
        self.matchers = tuple(map(_checked, matchers))

    def match(self, event: Event) -> bool:
        for matcher in self.matchers:  # noqa: SIM110 - a generator would double the cost
            if not ask(matcher, event):
                return False
        return True

    def why_not(self, event: Event) -> str:
        return next((m.why_not(event) for m in self.matchers if not ask(m, event)), "it did not match")

    def __repr__(self) -> str:
        return " and ".join(map(repr, self.matchers)) or "always"

    def name_prefixes(self) -> frozenset[str]:
        narrowing = [prefixes for m in self.matchers if "" not in (prefixes := m.name_prefixes())]
        return min(narrowing, key=len, default=ANY_NAME)

    def given_name(self, name: str) -> BaseMatcher | bool:
        return _narrowed(self.matchers, name, AllMatchMatcher, decisive=False)


class AnyMatchMatcher(BaseMatcher):
    """Matches when at least one of its matchers does."""

    def __init__(self, matchers: Iterable[BaseMatcher]) -> None:
        self.matchers = tuple(map(_checked, matchers))

    def match(self, event: Event) -> bool:
        return any(ask(matcher, event) for matcher in self.matchers)

    def why_not(self, event: Event) -> str:
        return "; ".join(matcher.why_not(event) for matcher in self.matchers) or "it has no matchers"

    def __repr__(self) -> str:
        return f"({' or '.join(map(repr, self.matchers))})" if self.matchers else "never"

    def name_prefixes(self) -> frozenset[str]:
        return frozenset().union(*(matcher.name_prefixes() for matcher in self.matchers))

    def given_name(self, name: str) -> BaseMatcher | bool:
        return _narrowed(self.matchers, name, AnyMatchMatcher, decisive=True)


class NotMatcher(BaseMatcher):
    """Matches when its matcher does not."""

    def __init__(self, matcher: BaseMatcher) -> None:
        self.matcher = _checked(matcher)

    def match(self, event: Event) -> bool:
        return not ask(self.matcher, event)

    def why_not(self, event: Event) -> str:
        return "the event is one that it excludes"

    def __repr__(self) -> str:
        return f"not ({self.matcher!r})"

    def given_name(self, name: str) -> BaseMatcher | bool:
        rest = self.matcher.given_name(name)
        return not rest if isinstance(rest, bool) else NotMatcher(rest)


def _narrowed(
    matchers: Iterable[BaseMatcher],
    name: str,
    combine: Callable[[list[BaseMatcher]], BaseMatcher],
    *,
    decisive: bool,
) -> BaseMatcher | bool:
    """A combination without the parts that the name decides. One `decisive` answer decides it all."""
    parts = [matcher.given_name(name) for matcher in matchers]
    if any(part is decisive for part in parts):
        return decisive
    undecided = [part for part in parts if not isinstance(part, bool)]
    if not undecided:
        return not decisive
    return undecided[0] if len(undecided) == 1 else combine(undecided)
