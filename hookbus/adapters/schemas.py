"""Reads a tool's arguments as its JSON Schema will have them read.

Frameworks and MCP servers are lenient: they take 1 or "yes" for true, "5" for 5 and the text '["a"]' for a
list, and they fill in defaults. Hooks must judge what the tool will get, and not how the model spelled it.
"""

from __future__ import annotations

import json
import math
from contextlib import suppress
from decimal import Decimal
from typing import Any

from hookbus.chain.matchers import look_up

Schema = dict[str, Any]

_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", int: "integer", float: "number"}
_TRUTHS = dict.fromkeys(("1", "on", "t", "true", "y", "yes"), True)
_TRUTHS |= dict.fromkeys(("0", "off", "f", "false", "n", "no"), False)
_MOST_BRANCHES = 1000  # a server's schema may refer to itself without end


class ArgumentReader:
    """MCP servers are the most lenient, and `is_mcp` adds two habits of theirs.

    The Python SDK reads text as JSON even where text would do too, and Go matches names in any case.
    """

    def __init__(self, schema: Schema, *, is_mcp: bool = False) -> None:
        self._root, self._is_mcp = schema, is_mcp

    def read(self, arguments: dict[str, Any], *, with_defaults: bool) -> dict[str, Any]:
        """A value that fits no type of its schema is left for the tool to refuse."""
        read: dict[str, Any] = self._read(arguments, self._root, with_defaults)
        return read

    def _read(self, value: Any, schema: object, with_defaults: bool) -> Any:
        branches = self._branches(schema)
        if types := {name for branch in branches for name in _types_of(branch)}:
            value = self._converted(value, types)
        if isinstance(value, list):
            return [self._read(item, _item(branches, at), with_defaults) for at, item in enumerate(value)]
        if not isinstance(value, dict):
            return value
        if self._is_mcp:
            value = _with_own_names(value, branches)
        shapes = [branch for branch in branches if _may_describe(branch, value)] or branches
        read = {key: self._read(item, _member(shapes, key), with_defaults) for key, item in value.items()}
        return read | _defaults(shapes, read) if with_defaults else read

    def _converted(self, value: Any, types: set[str]) -> Any:
        if isinstance(value, str) and ("string" not in types or self._is_mcp):
            with suppress(ValueError, RecursionError):
                parsed = json.loads(value)
                if isinstance(parsed, (list, dict)) and _type_of(parsed) in types:
                    return parsed
                if parsed is None and "null" in types and "string" not in types:
                    return None
        if _type_of(value) in types or (type(value) is int and "number" in types):
            return value
        if not isinstance(value, (str, int, float)):
            return value
        if (number := _as_number(value)) is not None:
            if number == int(number) and types & {"integer", "number"}:
                return int(number)
            if "number" in types:
                return float(number)
        return _TRUTHS.get(str(value).lower().removesuffix(".0"), value) if "boolean" in types else value

    def _branches(self, schema: object) -> list[Schema]:
        """The schema with all that it refers to or offers as a choice, as a flat list."""
        found: dict[int, Schema] = {}
        waiting = [schema]
        while waiting and len(found) < _MOST_BRANCHES:
            if isinstance(branch := waiting.pop(0), dict) and id(branch) not in found:
                found[id(branch)] = branch
                waiting += [each for key in ("anyOf", "oneOf", "allOf") for each in _listed(branch.get(key))]
                waiting.append(self._referred_to(branch.get("$ref")))
        return list(found.values())

    def _referred_to(self, reference: object) -> object:
        if not isinstance(reference, str) or not reference.startswith("#"):
            return None
        target: Any = self._root
        for step in reference.split("/")[1:]:
            target = look_up(target, step.replace("~1", "/").replace("~0", "~"))
        return target


def _type_of(value: object) -> str:
    return "null" if value is None else _TYPES.get(type(value), "")


def _types_of(branch: Schema) -> list[str]:
    if "type" in branch:
        return [name for name in _listed(branch["type"]) if isinstance(name, str)]
    choices = [branch["const"]] if "const" in branch else _listed(branch.get("enum"))
    return [_type_of(choice) for choice in choices]


def _as_number(value: str | float) -> Decimal | None:
    try:
        number = Decimal(value)
    except ArithmeticError:
        return None
    return number if number.is_finite() and math.isfinite(number) else None


def _may_describe(branch: Schema, value: dict[str, Any]) -> bool:
    """Tells apart the objects of a union: by what each requires, and by a tag such as `type`."""
    tags = {key: each["const"] for key, each in _properties(branch).items() if "const" in each}
    if any(isinstance(tag, str) and value.get(key, tag) != tag for key, tag in tags.items()):
        return False
    return all(key in value for key in _listed(branch.get("required")) if isinstance(key, str))


def _with_own_names(value: dict[str, Any], branches: list[Schema]) -> dict[str, Any]:
    if any(branch.get("additionalProperties") not in (None, False) for branch in branches):
        return value  # any name is one of its own
    names = {name for branch in branches for name in _properties(branch)}
    by_folded = {name.casefold(): name for name in sorted(names)}
    return {key if key in names else by_folded.get(key.casefold(), key): item for key, item in value.items()}


def _member(shapes: list[Schema], key: str) -> Schema:
    return {"anyOf": [_properties(shape).get(key, shape.get("additionalProperties")) for shape in shapes]}


def _item(branches: list[Schema], index: int) -> Schema:
    fixed = [(_listed(branch.get("prefixItems")), branch.get("items")) for branch in branches]
    return {"anyOf": [first[index] if index < len(first) else rest for first, rest in fixed]}


def _defaults(shapes: list[Schema], given: dict[str, Any]) -> dict[str, Any]:
    members = (pair for shape in reversed(shapes) for pair in _properties(shape).items())
    return {
        key: each["default"] for key, each in members if key not in given and each.get("default") is not None
    }


def _properties(branch: Schema) -> dict[str, Schema]:
    members = branch.get("properties")
    return {k: v for k, v in members.items() if isinstance(v, dict)} if isinstance(members, dict) else {}


def _listed(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
