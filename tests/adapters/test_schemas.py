"""Arguments are judged as the tool will read them. pydantic, which most frameworks use, is the reference."""

import json
from typing import Annotated, Literal

import pydantic
import pytest

from hookbus.adapters.schemas import ArgumentReader

SPELLINGS = [
    *(0, 1, 2, 1.0, 0.0, 1.5, -3, True, False, None, 10**30),
    *("1", "0", "900", " 900 ", "9_00", "+900", "900.0", "9e2", "1.5", ".5", "", "x", "nan", "1e999"),
    *("true", "TRUE", "Yes", "y", "on", "t", "off", "No", "f"),
]


class Copy(pydantic.BaseModel):
    type: Literal["copy"]
    force: bool = False
    more: list["Copy"] = []


class Note(pydantic.BaseModel):
    type: Literal["note"]
    force: str = "gently"


def read(annotation, value, **options):
    schema = pydantic.create_model("Arguments", value=(annotation, ...)).model_json_schema()
    return ArgumentReader(schema, **options).read({"value": value}, with_defaults=True)["value"]


@pytest.mark.parametrize(
    "annotation", [bool, int, float, str, bool | None, int | None, int | str, Literal[1, 2]]
)
def test_whatever_pydantic_accepts_is_shown_as_it_will_arrive(annotation):
    adapter, accepted = pydantic.TypeAdapter(annotation), 0
    for spelling in SPELLINGS:
        try:
            arrives = adapter.validate_python(spelling)
        except pydantic.ValidationError:
            continue
        if arrives != arrives or arrives == float("inf"):
            continue  # no JSON holds these, so they stay text, which a numeric condition refuses
        shown, accepted = read(annotation, spelling), accepted + 1
        assert (shown, type(shown) is bool) == (pytest.approx(arrives), type(arrives) is bool), spelling
    assert accepted


@pytest.mark.parametrize(
    ("annotation", "given", "shown"),
    [
        (list[str], '[".env"]', [".env"]),
        (list[int] | None, '["1"]', [1]),
        (list[str] | None, "null", None),
        (dict[str, bool], '{"a": 1}', {"a": True}),
        (tuple[int, bool], ["1", "1"], [1, True]),
        (str, '["text"]', '["text"]'),
        (str | list[str], '["text"]', '["text"]'),
        (int, "many", "many"),
        (Copy, {"type": "copy", "more": [{"type": "copy", "force": 1}]}, None),
        (
            Annotated[Copy | Note, pydantic.Field(discriminator="type")],
            {"type": "copy", "force": "yes"},
            None,
        ),
        (Copy | Note, {"type": "note"}, None),
    ],
)
def test_lists_objects_unions_and_defaults(annotation, given, shown):
    if isinstance(given, dict):
        adapter = pydantic.TypeAdapter(annotation)
        shown = adapter.dump_python(adapter.validate_python(given))
    assert json.dumps(read(annotation, given), sort_keys=True) == json.dumps(shown, sort_keys=True)


def test_an_mcp_server_takes_json_even_where_text_would_do():
    assert read(str | list[str], '[".env"]', is_mcp=True) == [".env"]
    assert read(str, '[".env"]', is_mcp=True) == '[".env"]'


def test_an_mcp_server_may_match_names_in_any_case():
    assert read(Copy, {"type": "copy", "force": False, "FORCE": 1}, is_mcp=True)["force"] is True
    assert read(dict[str, int], {"A": 1, "a": 2}, is_mcp=True) == {"A": 1, "a": 2}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#"},
        {"properties": {"a": {"$ref": "#/properties/a"}}},
        {"properties": {"a": {"$ref": "https://example.com/a.json"}}},
        {"properties": {"a": True}, "required": [{}]},
        {"properties": [], "anyOf": 5, "type": [7]},
    ],
)
def test_a_strange_schema_changes_nothing(schema):
    assert ArgumentReader(schema).read({"a": ["1"]}, with_defaults=True) == {"a": ["1"]}
