"""The JSON Schema for editors. After a change to the format or to a built-in's options, write it again:

hookbus check --schema > hookbus/policy/policy.schema.json
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from hookbus.adapters.tool_kinds import KINDS
from hookbus.handlers import BUILT_INS
from hookbus.policy.format import ADVANCE, EXAMPLE, EXCEPTION, HOOK, POLICY, RECORDS, STEP, STORY, TEAM
from hookbus.policy.hooks import options_of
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
_MATCH = {"allOf": [{"$ref": "#/definitions/fields"}]}
_WHO = _MATCH | {"propertyNames": {"pattern": r"^(source|labels\..+)$"}, "minProperties": 1}
_KIND = {"enum": list(KINDS)}
_TOOL = {"anyOf": [_KIND, {"type": "object", "properties": {"kind": _KIND}, "required": ["kind"]}]}


def schema_text() -> str:
    return json.dumps(policy_schema(), indent=1, ensure_ascii=False) + "\n"


def policy_schema() -> Schema:
    records = _with(RECORDS.schema(), keep={"items": _FIELD}, drop={"items": _FIELD})
    team = _with(TEAM.schema(), scope=_WHO) | {"type": ["object", "null"]}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "hookbus policy",
        **_with(
            POLICY.schema(),
            hooks={"items": _hook()},
            records=records,
            scope=_WHO,
            teams={"additionalProperties": team},
            tools={"additionalProperties": _TOOL},
            exceptions={"items": _with(EXCEPTION.schema(), match=_MATCH)},
            tests={"items": _example()},
        ),
        "definitions": {"fields": _FIELDS},
    }


def _hook() -> Schema:
    use = {"anyOf": [{"enum": list(BUILT_INS)}, {"description": "module:name, or what a package adds."}]}
    return _with(HOOK.schema(), match=_MATCH, unless=_MATCH, reviewers=_WHO, use=use) | {
        "allOf": [*map(_options, BUILT_INS)]
    }


def _options(built_in: str) -> Schema:
    options = options_of(find_use(built_in, Path())).schema()
    then: Schema = {"properties": {"with": options}}
    if "required" in options:
        then["required"] = ["with"]
    else:
        options["type"] = ["object", "null"]
    return {"if": {"properties": {"use": {"const": built_in}}, "required": ["use"]}, "then": then}


def _example() -> Schema:
    step = _by_key("advance", ADVANCE.schema(), _with(STEP.schema(), match=_MATCH))
    story = _with(STORY.schema(), steps={"items": step, "minItems": 1})
    return _by_key("steps", story, _with(EXAMPLE.schema(), match=_MATCH))


def _by_key(key: str, with_it: Schema, without_it: Schema) -> Schema:
    return {"if": {"required": [key]}, "then": with_it, "else": without_it}


def _with(schema: Schema, **details: Schema) -> Schema:
    """The schema, with more said about some of its properties."""
    for name, detail in details.items():
        schema["properties"][name] |= detail
    return schema
