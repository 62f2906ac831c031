"""The JSON Schema for editors. After a change to the format or to a built-in's options, write it again:

hookbus check --schema > hookbus/policy/policy.schema.json
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from hookbus.handlers import BUILT_INS
from hookbus.policy.format import ADVANCE, EXAMPLE, HOOK, POLICY, RECORDS, STEP, STORY
from hookbus.policy.options import options_of
from hookbus.policy.uses import find_use

Schema = dict[str, Any]

_FIELD = {"type": "string", "pattern": r"^(name|source|session|data|(labels|data)(\.[^.]+)+)$"}
_CHOICE = {
    "anyOf": [
        {"type": ["string", "number", "boolean"]},
        {
            "type": "object",
            "properties": {"regex": {"type": "string", "description": "Searched for; RE2 syntax."}},
            "required": ["regex"],
            "additionalProperties": False,
        },
    ]
}
_FIELDS = {
    "type": "object",
    "propertyNames": _FIELD,
    "additionalProperties": {"anyOf": [_CHOICE, {"type": "array", "items": _CHOICE, "minItems": 1}]},
}


def schema_text() -> str:
    return json.dumps(policy_schema(), indent=1, ensure_ascii=False) + "\n"


def policy_schema() -> Schema:
    records = _with(RECORDS.schema(), keep={"items": _FIELD})
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "hookbus policy",
        **_with(POLICY.schema(), hooks={"items": _hook()}, records=records, tests={"items": _example()}),
        "definitions": {"fields": _FIELDS},
    }


def _hook() -> Schema:
    fields = {"allOf": [{"$ref": "#/definitions/fields"}]}
    use = {"anyOf": [{"enum": list(BUILT_INS)}, {"description": "module:name, or what a package adds."}]}
    return _with(HOOK.schema(), match=fields, unless=fields, use=use) | {"allOf": [*map(_options, BUILT_INS)]}


def _options(built_in: str) -> Schema:
    options = options_of(find_use(built_in, Path())).schema()
    then: Schema = {"properties": {"with": options}}
    if "required" in options:
        then["required"] = ["with"]
    else:
        options["type"] = ["object", "null"]
    return {"if": {"properties": {"use": {"const": built_in}}, "required": ["use"]}, "then": then}


def _example() -> Schema:
    fields = {"allOf": [{"$ref": "#/definitions/fields"}]}
    step = _by_key("advance", ADVANCE.schema(), _with(STEP.schema(), match=fields))
    story = _with(STORY.schema(), steps={"items": step, "minItems": 1})
    return _by_key("steps", story, _with(EXAMPLE.schema(), match=fields))


def _by_key(key: str, with_it: Schema, without_it: Schema) -> Schema:
    return {"if": {"required": [key]}, "then": with_it, "else": without_it}


def _with(schema: Schema, **details: Schema) -> Schema:
    """The schema, with more said about some of its properties."""
    for name, detail in details.items():
        schema["properties"][name] |= detail
    return schema
