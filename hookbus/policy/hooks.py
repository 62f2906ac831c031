"""Checks one hook as it is written, part by part, so that each mistake gets its own line.

The options that a hook takes under `with` are read off the signature and the docstring of its code.
"""

from __future__ import annotations

import functools
import inspect
import keyword
import operator
import os
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from hookbus.errors import ConfigError
from hookbus.extras import needing_extra
from hookbus.handlers import BUILT_INS
from hookbus.handlers.conditions.cel import CelMatcher
from hookbus.handlers.conditions.matching import FieldMatcher, name_matcher
from hookbus.handlers.toolkit.fields import ROOTS
from hookbus.policy.format import HOOK, RIGHTS, missing_right
from hookbus.policy.problems import Place, Report
from hookbus.policy.shapes import Key, Shape
from hookbus.policy.uses import Use, find_use, package_names
from hookbus.text.durations import parse_duration

with needing_extra("server", "A policy file"):
    from pydantic import PydanticUserError, TypeAdapter

MAX_NAME_LENGTH = 128
MAX_DESCRIPTION_LENGTH = 2000


@dataclass
class Hook:
    """`keys` has what is right about the hook. It has a `use` only if its options are fit to build with."""

    place: Place
    keys: dict[str, Any]
    use: Use | None = None
    word_list: Path | None = None  # a file that its built-in reads, which makes that a part of the policy
    is_sound: bool = False
    crashed: bool = False  # the constructor of its class raised

    @property
    def options(self) -> dict[str, Any]:
        return self.keys.get("with") or {}

    @property
    def conditions(self) -> dict[str, Any]:
        return {key: self.keys[key] for key in ("event", "match", "unless", "when") if key in self.keys}


def check_hook(
    written: Any, place: Place, report: Report, folder: Path, rights: Collection[str] = RIGHTS
) -> Hook:
    use, errors_before = None, report.error_count
    if isinstance(written, dict) and isinstance(written.get("use"), str):
        with report.at((*place, "use")):
            if (right := _right_for(written, folder)) and right not in rights:  # before any code is imported
                raise ConfigError(missing_right(right, Path(report.file).stem))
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
            hook.word_list = _file_in(good, folder) if use.is_built_in else None
    hook.is_sound = report.error_count == errors_before
    return hook


def _right_for(written: dict[str, Any], folder: Path) -> str | None:
    """What a team needs from the company to have this hook."""
    use, file = written["use"], _file_in(written.get("with"), folder)
    is_code = ":" in use or use == "webhook" or (use not in BUILT_INS and use in package_names())
    reads_elsewhere = file and not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder))
    return "code" if is_code or reads_elsewhere else "set" if use == "set" else None


def _file_in(options: object, folder: Path) -> Path | None:
    file = options.get("file") if isinstance(options, dict) else None
    return folder / os.path.expanduser(file) if isinstance(file, str) and "\0" not in file else None


def _is_sound(key: str, value: Any, place: Place, report: Report) -> bool:
    before = report.error_count
    if key in ("match", "unless"):
        check_fields(value, place, report)
    elif key == "reviewers":
        check_who(value, place, report)
    with report.at(place):
        if key in ("name", "owner"):
            check_name(f"A hook's {key}", value)
        if key == "description" and len(value) > MAX_DESCRIPTION_LENGTH:
            raise ConfigError(f"A description is up to {MAX_DESCRIPTION_LENGTH:,} characters. Shorten it.")
        if key == "priority" and value != value:
            raise ConfigError("'priority' must be a number.")
        if check := {"event": name_matcher, "when": CelMatcher, "timeout": parse_duration}.get(key):
            check(value)
    return report.error_count == before


def check_fields(fields: dict[str, Any], place: Place, report: Report) -> None:
    for path, wanted in fields.items():
        with report.at((*place, path)):
            FieldMatcher(path, wanted)


def check_who(fields: dict[str, Any], place: Place, report: Report) -> bool:
    """For `scope` and `reviewers`, which go by what a token vouches for. Whether they are sound."""
    before, key = report.error_count, place[-1]
    if not fields:
        report.error(place, f"{key!r} is empty. Say whom it means, such as {{labels.team: payments}}.")
    for path, wanted in fields.items():
        if path == "source" or path.startswith("labels."):
            check_fields({path: wanted}, place, report)
        else:
            meant = f" Did you mean 'labels.{path}'?" if "." not in path and path not in ROOTS else ""
            report.error((*place, path), f"{key!r} goes by source and labels.… only, not {path!r}.{meant}")
    return report.error_count == before


def check_name(what: str, name: str) -> None:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise ConfigError(f"{what} is 1 to {MAX_NAME_LENGTH} printable characters.")


def options_of(use: Use) -> Shape:
    """What `with` may hold: the parameters after the first. Only built-ins are held to their annotations."""
    return _typed_options(*use) if use.is_built_in else _options(*use, annotations={})


@functools.cache
def _typed_options(use: str, target: Callable[..., Any]) -> Shape:
    return _options(use, target, _annotations(target))


def _options(use: str, target: Callable[..., Any], annotations: Mapping[str, Any]) -> Shape:
    try:
        parameters = list(inspect.signature(target).parameters.values())[1:]
    except (TypeError, ValueError):
        return Shape(use, {}, is_open=True)
    keys = {
        name: Key(annotations.get(each.name, Any), _described(name, target), each.default is each.empty)
        for each in parameters
        for name in [_key_for(each.name) if ":" not in use else each.name]
        if each.kind in (each.KEYWORD_ONLY, each.POSITIONAL_OR_KEYWORD)
    }
    return Shape(use, keys, is_open=any(each.kind is each.VAR_KEYWORD for each in parameters))


def _key_for(parameter: str) -> str:
    """The option `except` is the parameter `except_`, as Python keeps that word for itself."""
    return parameter[:-1] if parameter.endswith("_") and keyword.iskeyword(parameter[:-1]) else parameter


def _annotations(target: Any) -> dict[str, Any]:
    """Each is resolved by itself, as that of `context` is often imported only for type checkers."""
    function = target.__init__ if inspect.isclass(target) else target
    resolved: dict[str, Any] = {}
    for name, annotation in getattr(function, "__annotations__", {}).items():
        holder = type("Holder", (), {"__annotations__": {name: annotation}})
        try:
            resolved |= typing.get_type_hints(holder, function.__globals__, {}, include_extras=True)
        except (NameError, AttributeError, TypeError):
            continue
    return {name: _writable(annotation) or Any for name, annotation in resolved.items()}


def _writable(annotation: Any) -> Any:
    """The part of a type that YAML can give, or None. From Python, an option may take objects too."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        # Not null: an `allow:` whose items were all commented out must not mean "no list, so allow all".
        members = [member for each in arguments if each is not types.NoneType and (member := _writable(each))]
        return functools.reduce(operator.or_, members) if members else None
    if origin in (Iterable, Collection, Sequence, list) and arguments:
        return types.GenericAlias(list, (_writable(arguments[0]) or Any,))
    if typing.is_typeddict(annotation):
        return dict[str, Any]
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return None
    return annotation


def _described(option: str, target: object) -> str:
    """The docstring's entry "`option`: text", with the indented lines under it."""
    entry = rf"^( *)(?:- )?(?:`?\w+`?, )*`?{option}`?(?:, `?\w+`?)*: (.+(?:\n\1 +\S.*)*)"
    found = re.search(entry, inspect.getdoc(target) or "", re.MULTILINE)
    text = " ".join(found[2].split()) if found else ""
    return text[:1].upper() + text[1:]
