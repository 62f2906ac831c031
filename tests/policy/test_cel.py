import dataclasses
import enum
import uuid
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import ConfigError, Event, HandlerError
from hookbus.handlers.conditions.cel import CelMatcher, _environment, narrowed, reads_of


def holds(expression, **data):
    return CelMatcher(expression).match(Event("e", data))


def undecided(expression, **data):
    with pytest.raises(HandlerError) as failure:
        holds(expression, **data)
    return str(failure.value)


def test_a_condition_sees_all_five_variables():
    matcher = CelMatcher("name == 'e' && source == 's' && session == 'x' && labels.t == 'a' && data.n > 1")
    assert matcher.match(Event("e", {"n": 1.5}, source="s", session="x", labels={"t": "a"})) is True
    assert matcher.match(Event("e", {"n": 1.5}, session="x", labels={"t": "a"})) is False


@pytest.mark.parametrize(
    ("expression", "value", "answer"),
    [
        ("data.x.contains('secret')", "ok\0secret", True),
        ("data.x.contains('secret')", "ok\0fine", False),
        ("data.x == 'ls'", "ls\0; more", False),
        ("data.x.endsWith('.txt') // a comment", "a.txt\0.sh", False),
        (r"data.x.contains('\x00') && size(data.x) == 3", "é\0b", True),
        ("data.x.exists(i, i.text.matches('secret$'))", [1.5, {"text": "\0secret"}], True),
        ("'admin' in data.x", {"admin\0not": 1}, False),
        ("size(data.x) == 3", b"a\0b", True),
    ],
)
def test_what_follows_a_nul_is_seen(expression, value, answer):
    assert holds(expression, x=value) is answer


@pytest.mark.parametrize("expression", ["data.x > 500", "!(data.x > 500)", "1 / (size(data.x) - 3) > 0"])
def test_an_error_is_neither_true_nor_false(expression):
    assert "Cannot decide the condition" in undecided(expression, x="600")


@pytest.mark.parametrize("value", ["false", 1, [], None])
def test_a_value_that_is_not_a_boolean_is_no_answer(value):
    assert "not true or false" in undecided("data.x", x=value)


@pytest.mark.parametrize("value", [float("nan"), Decimal("NaN"), 2**70])
def test_a_number_that_cannot_be_compared_does_not_pass_under_a_limit(value):
    assert "Cannot decide" in undecided("data.x > 500", x=value)


def test_a_list_too_long_to_search_is_an_error_and_not_a_miss():
    assert "budget" in undecided("data.x.exists(n, n > 1)", x=[1] * 20_000 + [2])


def test_a_lone_surrogate_hides_nothing():
    assert holds("data.x.contains('secret') && size(data.y) == 1", x="\ud800secret", y={"\udfff": 1})


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass
class Order:
    total: int


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'b' in data.x[1]", ("a", ("b",))),
        ("'b' in data.x", {"b"}),
        ("data.x > 500", Decimal("500.01")),
        ("data.x == 'red'", Colour.RED),
        ("data.x.total == 3", Order(3)),
        ("data.x.endsWith('0001')", uuid.UUID(int=1)),
        ("timestamp(data.x).getFullYear() == 2026", datetime(2026, 1, 5, tzinfo=UTC)),
    ],
)
def test_tuples_and_other_python_values_are_read(expression, value):
    assert holds(expression, x=value)


@pytest.mark.parametrize("data", [{}, {"params": {}}, {"params": None}, {"params": {"amount": None}}])
def test_a_missing_field_is_named_and_has_is_suggested(data):
    reason = undecided("data.params.amount > 500", **data)
    assert "no data.params.amount" in reason
    assert "has(data.params) && has(data.params.amount)" in reason


def test_a_missing_session_is_named():
    assert "no session" in undecided("session.startsWith('a')")


def test_has_and_optional_fields_guard_a_condition():
    assert holds("has(data.params) && data.params.amount > 500") is False
    assert holds("data.?params.?amount.orValue(0) > 500") is False


def test_cel_is_given_only_what_it_reads():
    event = Event("e", {"params": {"amount": 5, "body": "x" * 10_000}, "result": [1], "big": {"a": 1}})
    reads = reads_of("has(data.big) && data['params'].amount > 1 && name != 'data.result' // data.result")
    assert narrowed(event, reads) == {"name": "e", "data": {"big": True, "params": {"amount": 5}}}


EXPRESSIONS = [
    "size(data) > 1",
    "size(data.a) > 1 && has(data.a.b)",
    "has(data.a) && has(data.a.b) && data.a.b == 1",
    "has(data.a) && data.a == data.b",
    "'b' in data.a || data.a.a == 1",
    "data[data.b] == 1",
    "data . a\n .size() == 2",
    "data.a.exists(k, data.a[k] == data.b)",
    "data.?a.?b.orValue(0) == 1",
    "data[?'a'].hasValue()",
    "(data.a).b == 1",
    'data.`a`["b"] == 1',
    r"r'\d' != '' && data.a == 1 && '\'' != '''it's''' && data.b == 1",
    "[1].exists(data, data == 1) && .data.a == 1",
    "data['\\x61'] == 1",
    "cel.bind(d, data, d.a == d.b)",
]
MATCHERS = [CelMatcher(expression) for expression in EXPRESSIONS]
KEYS = st.sampled_from("ab")
VALUES = st.recursive(st.sampled_from([1, "a", "b", None]), lambda v: st.dictionaries(KEYS, v), max_leaves=5)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.dictionaries(KEYS, VALUES))
def test_leaving_the_rest_out_never_changes_the_answer(data):
    for matcher in MATCHERS:
        whole = _environment().compile(matcher.expression).eval(data={"data": data}).value()
        try:
            answer = matcher.match(Event("e", data))
        except HandlerError:
            answer = None
        assert answer is (whole if isinstance(whole, bool) else None), matcher.expression


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("dta.amount > 5", "Did you mean 'data'?"),
        ("params.amount > 5", "Did you mean 'data.params.amount'?"),
        ("data.tool.startswith('x')", "Did you mean 'startsWith'?"),
        ("len(data.x) > 1", "Did you mean 'size'?"),
        ("data.a and data.b", "&&"),
        ("data.amount >", "Syntax error"),
        ("size(data.x)", "not true or false"),
        ("data.x.matches('(')", "invalid regular expression"),
        ("", "must be a CEL condition"),
    ],
)
def test_a_mistake_is_refused_at_load_with_the_fix(expression, words):
    with pytest.raises(ConfigError) as refusal:
        CelMatcher(expression)
    assert words in str(refusal.value)
