"""Checks one hook as it is written, part by part, so that each mistake gets its own line."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hookbus.errors import ConfigError
from hookbus.extras import MissingExtraError
from hookbus.handlers.conditions.cel import CelMatcher
from hookbus.handlers.conditions.matching import FieldMatcher, name_matcher
from hookbus.policy.format import HOOK
from hookbus.policy.options import options_of
from hookbus.policy.problems import Place, Report
from hookbus.policy.shapes import Shape
from hookbus.policy.uses import Use, find_use
from hookbus.text.durations import parse_duration

MAX_NAME_LENGTH = 128


@dataclass
class Hook:
    """`keys` has what is right about the hook. It has a `use` only if its options are fit to build with."""

    place: Place
    keys: dict[str, Any]
    use: Use | None = None
    is_sound: bool = False
    crashed: bool = False  # the constructor of its class raised

    @property
    def options(self) -> dict[str, Any]:
        return self.keys.get("with") or {}

    @property
    def conditions(self) -> dict[str, Any]:
        return {key: self.keys[key] for key in ("event", "match", "unless", "when") if key in self.keys}


@contextmanager
def reporting(report: Report, place: Place) -> Iterator[None]:
    """A `ConfigError` inside becomes a mistake at this place."""
    try:
        yield
    except MissingExtraError:
        raise
    except ConfigError as error:
        report.error(place, str(error))


def check_hook(written: Any, place: Place, report: Report, folder: Path) -> Hook:
    use, errors_before = None, report.error_count
    if isinstance(written, dict) and isinstance(written.get("use"), str):
        with reporting(report, (*place, "use")):
            use = find_use(written["use"], folder)
    options = options_of(use) if use else Shape("", {}, is_open=True)

    stray_options = {name: f"It is an option, so write with: {{{name}: …}}." for name in options.keys}
    keys = replace(HOOK, hints={**stray_options, **HOOK.hints}).check(written, place, report)
    if isinstance(keys.get("when"), bool):
        keys["when"] = str(keys["when"]).lower()
    for key, value in list(keys.items()):
        if not _is_sound(key, value, (*place, key), report):
            del keys[key]

    hook = Hook(place, keys)
    if use and ("with" in keys) == ("with" in written):
        options = replace(options, hints=dict.fromkeys(HOOK.keys, "It is the hook's: move it out of 'with'."))
        strays = {name: written[name] for name in options.keys if name in written and name not in HOOK.keys}
        given = strays | hook.options  # what is only misplaced is not missing as well
        good = options.check(given, (*place, "with"), report)
        if good.keys() == hook.options.keys() == given.keys() and options.is_complete(good):
            hook.use = use
    hook.is_sound = report.error_count == errors_before
    return hook


def _is_sound(key: str, value: Any, place: Place, report: Report) -> bool:
    before = report.error_count
    if key in ("match", "unless"):
        check_fields(value, place, report)
    with reporting(report, place):
        if key == "name" and not (value.strip() and value.isprintable() and len(value) <= MAX_NAME_LENGTH):
            raise ConfigError(f"A hook's name is 1 to {MAX_NAME_LENGTH} printable characters.")
        if key == "priority" and value != value:
            raise ConfigError("'priority' must be a number.")
        if check := {"event": name_matcher, "when": CelMatcher, "timeout": parse_duration}.get(key):
            check(value)
    return report.error_count == before


def check_fields(fields: dict[str, Any], place: Place, report: Report) -> None:
    for path, wanted in fields.items():
        with reporting(report, (*place, path)):
            FieldMatcher(path, wanted)


def place_of(hook: Hook, message: str) -> Place:
    """The option that a constructor's complaint is about, as far as its words tell."""
    if not hook.options:
        return (*hook.place, "use")
    named = [name for name in hook.options if message.lstrip("`'").startswith(name)]
    options = {name: hook.options[name] for name in named} or hook.options
    values = list(_values(options, ()))
    places = [place for place, value in values if repr(value) in message]
    places += [place for place, value in values if f"{value}:" in message]  # a file, with what ails it
    return (*hook.place, "with", *(places[0] if places else named[:1]))


def _values(value: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if isinstance(value, str):
        yield place, value
    elif isinstance(value, (dict, list)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _values(item, (*place, key))
            if place and isinstance(key, str):
                yield (*place, key), key
