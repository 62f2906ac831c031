"""Compiles a hook's `event`, `match`, `unless` and `when` into the chain's own matchers."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

import re2

from hookbus.chain.event import Event
from hookbus.chain.matchers import AllMatchMatcher, AnyMatchMatcher, BaseMatcher, NotMatcher, as_matcher
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.cel import CelMatcher
from hookbus.handlers.toolkit.fields import Field
from hookbus.text.globs import compile_glob, is_glob
from hookbus.text.printable import brief

_COLLECTIONS = (list, tuple, set, frozenset)
_SCALARS = (int, float, Decimal, bytes)
_SHAPE = "Give a value, a glob, {regex: …} or a list of these."


def compile_matcher(
    event: object = None, match: object = None, unless: object = None, when: object = None
) -> BaseMatcher:
    """One matcher for all the parts that are given. `when` comes last, so `match` can guard what it reads."""
    parts: list[BaseMatcher] = []
    if event is not None:
        parts.append(name_matcher(event))
    if match is not None:
        parts += _field_matchers("match", match)
    if unless is not None and (exemptions := _field_matchers("unless", unless)):
        parts.append(Unless(exemptions))
    if when is not None:
        parts.append(CelMatcher(when))
    return parts[0] if len(parts) == 1 else AllMatchMatcher(parts)


def within(scopes: Sequence[Mapping[str, Any]], *matchers: BaseMatcher) -> BaseMatcher:
    """The matchers, asked only about the events that are in every scope."""
    parts = [*(compile_matcher(match=scope) for scope in scopes), *matchers]
    return parts[0] if len(parts) == 1 else AllMatchMatcher(parts)


def name_matcher(event: object) -> BaseMatcher:
    """A matcher for a name, a glob, or a list of them."""
    names: list[Any] = list(event) if isinstance(event, (list, tuple)) else [event]
    if not names or not all(isinstance(name, str) and name for name in names):
        raise ConfigError(f"event must be a name, a glob or a list of them, not {event!r}.")
    return as_matcher(names[0]) if len(names) == 1 else AnyName(names)


class AnyName(AnyMatchMatcher):
    """Matches any of several names and globs."""

    def __init__(self, names: list[str]) -> None:
        super().__init__(map(as_matcher, names))
        self.names = names

    def why_not(self, event: Event) -> str:
        return f"the name is {event.name!r}, not {' or '.join(map(repr, self.names))}"


class Unless(NotMatcher):
    """Matches unless all of its fields do. A missing field matches nothing, so it never exempts."""

    def __init__(self, exemptions: list[FieldMatcher]) -> None:
        super().__init__(AllMatchMatcher(exemptions))
        self.exemptions = exemptions

    def match(self, event: Event) -> bool:
        for exemption in self.exemptions:  # noqa: SIM110 - a generator would double the cost
            if not exemption.match(event):
                return True
        return False

    def why_not(self, event: Event) -> str:
        return "exempt, as " + " and ".join(exemption.found(event) for exemption in self.exemptions)

    def __repr__(self) -> str:
        return f"not ({self.matcher!r})"


class FieldMatcher(BaseMatcher):
    """Matches when a field, or any item of a list in it, fits any of the wanted values."""

    def __init__(self, path: str, wanted: object, *, exempts: bool = False) -> None:
        """A tool may well take "500" for 500, so the two are alike, except where that would exempt."""
        self.field = Field(path)
        self._is_lenient = not exempts or self.field.root != "data"  # labels and the like are always text
        self.wanted = list(wanted) if isinstance(wanted, (list, tuple)) else [wanted]
        self._texts: set[str] = set()
        self._others: set[tuple[bool, object]] = set()  # tagged, because Python takes True for 1
        self._patterns: list[Callable[[str], object]] = []
        if not self.wanted:
            raise ConfigError(f"{path} has an empty list, which nothing matches. {_SHAPE}")
        for choice in self.wanted:
            self._accept(choice)

    def match(self, event: Event) -> bool:
        return self.fits(self.field.get(event))

    def fits(self, value: Any) -> bool:
        if isinstance(value, str):
            if value in self._texts:
                return True
        elif value is None:
            return False
        elif isinstance(value, _COLLECTIONS):
            return any(map(self.fits, value))
        elif isinstance(value, _SCALARS) and self._equals(value):
            return True
        elif self._patterns:
            value = _as_text(value)
        for pattern in self._patterns:  # noqa: SIM110
            if pattern(value):
                return True
        return False

    def found(self, event: Event) -> str:
        value = self.field.get(event)
        return f"{self.field} is {'missing' if value is None else brief(value)}"

    def why_not(self, event: Event) -> str:
        if self.field.get(event) is None:
            return self.found(event)
        return f"{self.found(event)}, not {' or '.join(map(brief, self.wanted))}"

    def __repr__(self) -> str:
        if len(self.wanted) == 1:
            return f"{self.field} is {brief(self.wanted[0])}"
        return f"{self.field} in {brief(self.wanted)}"

    def _equals(self, value: object) -> bool:
        if (isinstance(value, bool), value) in self._others:
            return True
        return self._is_lenient and _as_text(value) in self._texts

    def _accept(self, choice: object) -> None:
        if isinstance(choice, str) and is_glob(choice):
            self._patterns.append(compile_glob(choice))
        elif isinstance(choice, str):
            self._texts.add(choice)
        elif isinstance(choice, (int, float)):
            self._others.add((isinstance(choice, bool), choice))
            if self._is_lenient:
                self._texts |= {_as_text(choice), str(choice)}
        elif isinstance(choice, Mapping) and list(choice) == ["regex"]:
            self._patterns.append(_compile_regex(choice["regex"]))
        else:
            raise ConfigError(f"{self.field} {_why_refused(choice, self.field.path)}")


class KindMatcher(FieldMatcher):
    """An MCP tool that has been given a closer kind, such as `read`, is still of the kind `mcp`."""

    def match(self, event: Event) -> bool:
        return super().match(event) or (event.data.get("mcp") is True and self.fits("mcp"))

    why_not, __repr__ = FieldMatcher.why_not, FieldMatcher.__repr__


def _field_matchers(key: str, fields: object) -> list[FieldMatcher]:
    if not isinstance(fields, Mapping):
        raise ConfigError(f"{key} must map fields to values, such as {{data.tool: pay_*}}, not {fields!r}.")
    return [
        (KindMatcher if path == "data.kind" else FieldMatcher)(path, wanted, exempts=key == "unless")
        for path, wanted in fields.items()
    ]


def _as_text(value: object) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _compile_regex(pattern: object) -> Callable[[str], object]:
    if not isinstance(pattern, str):
        raise ConfigError(f"A regex must be text, not {pattern!r}. Put it in single quotes.")
    options = re2.Options()
    options.log_errors = False
    try:
        search = re2.compile(pattern.encode(errors="replace"), options).search
    except re2.error as error:
        cause = _as_text(error.args[0])
        raise ConfigError(
            f"{pattern!r} is not a valid regex: {cause}. "
            "The syntax is RE2's, which has no lookaround and no backreferences."
        ) from None
    return lambda text: search(text.encode(errors="replace"))  # RE2 refuses lone surrogates


def _why_refused(choice: object, path: str) -> str:
    if choice is None:
        return (
            f"has no value, and a missing field never matches. To test for that, write when: '!has({path})'."
        )
    if isinstance(choice, Mapping) and choice:
        key = next((key for key in choice if key != "regex"), "")
        return f"has the unknown key {key!r}. Did you mean {{regex: …}}, or the field '{path}.{key}'?"
    return f"cannot be matched against {choice!r}. {_SHAPE}"
