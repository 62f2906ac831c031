"""Checks of the options that several built-ins share. Each error starts with the option's name."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

from hookbus.errors import ConfigError
from hookbus.extras import MissingExtraError
from hookbus.handlers.toolkit.fields import Field
from hookbus.text.durations import parse_duration

Rules = str | list[str] | None
T = TypeVar("T")
_LONGEST_DAYS = 3660  # times are microseconds in Lua's doubles, and must stay exact


class OptionError(ConfigError):
    """`place` is the option, then any keys and indexes within it. By that, a policy names the line."""

    def __init__(self, message: str, *place: str | int) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def in_option(*place: str | int, named: bool = True) -> Iterator[None]:
    """A mistake inside is one at this place. Unless `named` is false, its text gets the option's name."""
    try:
        yield
    except MissingExtraError:
        raise
    except ValueError as error:
        further = error.place if isinstance(error, OptionError) else ()
        raise OptionError(f"{place[0]}: {error}" if named else str(error), *place, *further) from None


def listed(value: Any) -> list[Any]:
    """An option that takes one value, or a list of them."""
    is_many = isinstance(value, Iterable) and not isinstance(value, (str, bytes, Mapping))
    return list(value) if is_many else [value]


def field_option(option: str, path: str, *within: str | int) -> Field:
    with in_option(option, *within):
        return Field(path)


def fields_option(option: str, paths: str | Iterable[str]) -> list[Field]:
    return [field_option(option, path, index) for index, path in enumerate(listed(paths))]


def searched_fields_option(paths: str | Iterable[str]) -> list[Field]:
    """The `field` of a built-in that searches text."""
    if fields := fields_option("field", paths):
        return fields
    raise OptionError("field is an empty list. Name a field, or leave it out to mean all of data.", "field")


def microseconds_option(option: str, duration: str | float) -> int:
    with in_option(option):
        seconds = parse_duration(duration)
    if not 0.001 <= seconds <= _LONGEST_DAYS * 86400:
        raise OptionError(f"{option} must be between 1ms and {_LONGEST_DAYS}d, not {duration!r}.", option)
    return round(seconds * 1e6)


def choice_option(option: str, value: T, *choices: T) -> T:
    if value not in choices:
        *others, last = map(str, choices)
        raise OptionError(f"{option} must be {', '.join(others)} or {last}, not {value!r}.", option)
    return value


def rules_option(option: str, rules: Rules, compile_rule: Callable[[str], Iterable[T]]) -> list[T]:
    """Compile one rule, or a list of them."""
    compiled: list[T] = []
    for index, rule in enumerate([] if rules is None else listed(rules)):
        if not isinstance(rule, str) or not rule.strip():
            raise OptionError(f"{option} takes rules as text, not {rule!r}.", option, index)
        with in_option(option, index):
            compiled += compile_rule(rule.strip())
    return compiled


def whole_number_option(option: str, value: object, least: int, most: int) -> None:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise OptionError(f"{option} must be a whole number from {least} to {most}, not {value!r}.", option)
