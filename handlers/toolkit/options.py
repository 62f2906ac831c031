"""Checks of the options that several built-ins share. Each error starts with the option's name."""

from __future__ import annotations

from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.fields import Field
from hookbus.text.durations import parse_duration

_LONGEST_DAYS = 3660  # times are microseconds in Lua's doubles, and must stay exact


def field_option(option: str, path: str) -> Field:
    try:
        return Field(path)
    except ConfigError as error:
        raise ConfigError(f"{option}: {error}") from None


def fields_option(option: str, paths: str | list[str]) -> list[Field]:
    """One field, or a list of them."""
    return [field_option(option, path) for path in (paths if isinstance(paths, (list, tuple)) else [paths])]


def microseconds_option(option: str, duration: str | float) -> int:
    try:
        seconds = parse_duration(duration)
    except ConfigError as error:
        raise ConfigError(f"{option}: {error}") from None
    if not 0.001 <= seconds <= _LONGEST_DAYS * 86400:
        raise ConfigError(f"{option} must be between 1ms and {_LONGEST_DAYS}d, not {duration!r}.")
    return round(seconds * 1e6)
