"""Reads the options that a `use` takes off its signature and its docstring."""

from __future__ import annotations

import functools
import inspect
import keyword
import operator
import re
import types
import typing
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from hookbus.extras import needing_extra
from hookbus.policy.shapes import Key, Shape
from hookbus.policy.uses import Use

with needing_extra("server", "A policy file"):
    from pydantic import PydanticUserError, TypeAdapter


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
