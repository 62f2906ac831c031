import enum
import re
from collections import OrderedDict
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import PurePosixPath
from uuid import UUID

import msgpack
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookbus import InvalidEventError
from hookbus.bus.values import pack, pack_data, pack_exactly, unpack_data
from hookbus.bus.verdicts import Edit, apply_changes


class Colour(enum.StrEnum):
    RED = "red"


@dataclass
class Point:
    x: int
    when: date


class Order(pydantic.BaseModel):
    id: UUID
    lines: list[int]


scalars = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats() | st.text() | st.binary()
keys = st.sampled_from("abcd")
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=8)
data = st.dictionaries(keys, values)


def nested(levels):
    return {"a": nested(levels - 1)} if levels else 1


@pytest.mark.parametrize(
    ("value", "arrives_as"),
    [
        (datetime(2026, 1, 2, 3, 4, tzinfo=UTC), "2026-01-02T03:04:00+00:00"),
        (timedelta(minutes=1), 60.0),
        (UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (Decimal("19.90"), 19.9),
        (Decimal("1234567890123456789"), 1234567890123456789),
        ("half \ud83d", "half \ufffd"),
        ({"\udc80": "\ud83d" + "\ude00"}, {"\ufffd": "😀"}),
        (PurePosixPath("/etc/hosts"), "/etc/hosts"),
        (Colour.RED, "red"),
        ((1, (2,)), [1, [2]]),
        ({3, 1, 2}, [1, 2, 3]),
        (bytearray(b"ab"), b"ab"),
        (OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
        ({1: "a", Colour.RED: "b"}, {"1": "a", "red": "b"}),
        (Point(1, date(2026, 1, 2)), {"x": 1, "when": "2026-01-02"}),
        (Order(id=UUID(int=1), lines=[1]), {"id": "00000000-0000-0000-0000-000000000001", "lines": [1]}),
    ],
    ids=repr,
)
def test_common_values_travel_in_one_way(value, arrives_as):
    assert repr(unpack_data(pack_data({"value": value}, 100)[0], 100)) == repr({"value": arrives_as})


@pytest.mark.parametrize(
    "value",
    [object(), print, 2**64, {(1, 2): 3}, {1: 1, "1": 2}, {None: 1}, 1j],
    ids=lambda v: type(v).__name__,
)
def test_anything_else_is_refused_by_field(value):
    with pytest.raises(InvalidEventError, match=re.escape("data.params.items[1]")):
        pack_data({"params": {"items": [0, value]}}, 100)


def test_both_sides_agree_on_the_depth_limit():
    assert unpack_data(pack_data(nested(100), 100)[0], 100) == nested(100)
    with pytest.raises(InvalidEventError, match="more than 100 levels"):
        pack_data(nested(101), 100)
    with pytest.raises(InvalidEventError, match="more than 100 levels"):
        unpack_data(msgpack.packb(nested(101)), 100)


def test_data_that_holds_itself_is_refused():
    loop = {}
    loop["self"] = loop
    with pytest.raises(InvalidEventError, match="holds itself"):
        pack_data(loop, 100)


@given(data)
def test_the_order_of_keys_makes_no_other_event(data):
    assert pack_data(data, 100)[1] == pack_data(dict(reversed(data.items())), 100)[1]


@given(data, data)
def test_changes_lead_to_the_new_data_and_undo_leads_back(before, after):
    edit = Edit(pack_exactly(before), after, pack_exactly(after))
    assert pack_data(apply_changes(dict(before), edit.changes), 100)[1] == pack_data(after, 100)[1]
    assert pack_data(apply_changes(dict(after), edit.undo()), 100)[1] == pack_data(before, 100)[1]


def test_a_reason_with_half_a_surrogate_pair_still_travels():
    assert msgpack.unpackb(pack({"reason": "half \ud83d"})) == {"reason": "half \\ud83d"}


@pytest.mark.parametrize("before", [{}, {"kept": 1}, {"value": 1}, dict.fromkeys("abcdefghijklmnopq")])
def test_what_a_handler_adds_or_changes_is_made_plain_or_refused(before):
    def edited(value):
        return Edit.by_handlers(pack_exactly(before), before | {"value": value}, 3)

    assert edited({1: (2, 3)}).changes == {"set": {"value": {"1": [2, 3]}}}
    assert edited({1: 2}).changes == {"set": {"value": {"1": 2}}}
    for value, problem in [([[[1]]], "nested"), (msgpack.ExtType(1, b""), "ExtType"), ({1}, "set")]:
        with pytest.raises(InvalidEventError, match=problem):
            edited(value)


@given(st.binary())
def test_garbage_is_data_or_a_clear_error(garbage):
    try:
        assert isinstance(unpack_data(garbage, 100), dict)
    except InvalidEventError as error:
        assert "data" in str(error)
