"""The keys that a mapping may have. One description serves both the checks and the JSON Schema."""

from __future__ import annotations

import functools
import json
import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from hookbus.extras import needing_extra
from hookbus.policy.problems import Place, Report, nearest, suggest

with needing_extra("server", "A policy file"):
    from pydantic import TypeAdapter, ValidationError

_TYPE_WORDS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "object": "a mapping",
    "array": "a list",
}


@dataclass
class Key:
    annotation: Any
    description: str = ""
    required: bool = False

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self.annotation)

    def schema(self) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        return {**described, **_inlined(self._adapter.json_schema())}

    def mistake(self, value: object) -> str | None:
        try:
            self._adapter.validate_json(json.dumps(value), strict=True)
        except ValidationError:
            schema = self.schema()
            if value is None:
                return f"has no value. Give it {_in_words(schema)}, or take it out."
            return f"must be {_in_words(schema)}, not {reprlib.repr(value)}. {_fix(value, schema)}".strip()
        return None


@dataclass
class Shape:
    what: str
    keys: dict[str, Key]
    is_open: bool = False
    hints: Mapping[str, str] = field(default_factory=dict)
    """What to say of keys that people are likely to put here by mistake."""

    def check(self, mapping: object, place: Place, report: Report) -> dict[str, Any]:
        """Report every mistake, and return the entries that have none."""
        if not isinstance(mapping, dict):
            keys = ", ".join(list(self.keys)[:4])
            report.error(place, f"{self.what} must have keys ({keys}, …), not be {reprlib.repr(mapping)}.")
            return {}
        good, meant = {}, set()
        for name, value in mapping.items():
            if name not in self.keys and not self.is_open:
                meant.add(nearest(name, self.keys))
                fix = self.hints.get(name) or suggest(name, self.keys)
                report.error((*place, name), f"{self.what} takes no {name!r}. {fix}")
            elif name in self.keys and (mistake := self.keys[name].mistake(value)):
                report.error((*place, name), f"{name!r} {mistake}")
            else:
                good[name] = value
        for name, key in self.keys.items():
            if key.required and name not in mapping and name not in meant:
                report.error(place, f"{self.what} needs {name!r}. {key.description}".strip())
        return good

    def is_complete(self, mapping: Mapping[str, Any]) -> bool:
        return all(name in mapping for name, key in self.keys.items() if key.required)

    def schema(self) -> dict[str, Any]:
        schema = {"type": "object", "properties": {name: key.schema() for name, key in self.keys.items()}}
        required = [name for name, key in self.keys.items() if key.required]
        return schema | {"additionalProperties": self.is_open} | ({"required": required} if required else {})


def _inlined(schema: Any, definitions: Mapping[str, Any] | None = None) -> Any:
    """Without `$ref`, so that it can stand anywhere in a larger schema."""
    if isinstance(schema, list):
        return [_inlined(each, definitions) for each in schema]
    if not isinstance(schema, dict):
        return schema
    definitions = definitions or schema.get("$defs", {})
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return _inlined(definitions[name], {**definitions, name: {}})
    is_typed = isinstance(schema.get("type"), str) or "anyOf" in schema  # and not a map of properties
    left_out = ("$defs", "title", "default") if is_typed else ("$defs",)
    return {key: _inlined(value, definitions) for key, value in schema.items() if key not in left_out}


def _in_words(schema: Mapping[str, Any]) -> str:
    if "anyOf" in schema:
        choices = [_in_words(each) for each in schema["anyOf"] if each.get("type") != "null"]
        return " or ".join(dict.fromkeys(choices))
    if choices := _choices(schema):
        return f"one of {', '.join(choices)}" if len(choices) > 1 else choices[0]
    words = _TYPE_WORDS.get(schema.get("type", ""), "a value")
    if schema.get("items"):
        return f"{words} (each item {_in_words(schema['items'])})"
    if isinstance(values := schema.get("additionalProperties"), dict) and values:
        return f"{words} (each value {_in_words(values)})"
    if "properties" in schema:
        return f"{words} with {', '.join(schema['properties'])}"
    if "minimum" in schema:
        return f"{words} from {schema['minimum']} to {schema['maximum']}"
    return words


def _choices(schema: Mapping[str, Any]) -> list[str]:
    return [str(each) for each in schema.get("enum", [schema["const"]] if "const" in schema else [])]


def _fix(value: object, schema: Mapping[str, Any]) -> str:
    forms = schema.get("anyOf", [schema])
    words = [word for form in forms for word in _choices(form.get("items", form))]
    items = value if isinstance(value, list) else [value]
    if near := next((nearest(item, words) for item in items if str(item) not in words), None):
        return f"Did you mean {near!r}?"
    types = {form.get("type") for form in forms}
    if isinstance(value, str):
        if types & {"integer", "number"} and re.fullmatch(r"-?[\d.]+", value):
            return "Take the quotes off."
        return f"Write [{value}]." if "array" in types else ""
    if "string" in {form.get("items", form).get("type") for form in forms} and not words:
        return "Put text in quotes." if any(isinstance(item, (int, float)) for item in items) else ""
    return ""
