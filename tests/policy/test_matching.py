import pytest

from hookbus import ConfigError, Event, Handler, HookManager
from hookbus.handlers.conditions.matching import compile_matcher


def matches(wanted, value):
    return compile_matcher(match={"data.x": wanted}).match(Event("e", {"x": value}))


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        ("pay", "pay"),
        ("pay_*", "pay_refund"),
        ("pay_?", "pay_1"),
        ("*secret*", "line\nsecret\nline"),
        ("a[0]*", "a[0].b"),
        ("*", 0),
        ("4??", 404),
        (5, 5.0),
        (True, True),
        (["a", "b*", {"regex": "^c"}], "cat"),
        ({"regex": "(?i)drop +table"}, "x; DROP  TABLE y"),
        ({"regex": "secret"}, "\ud800 \0 secret"),
        ({"regex": "^.$"}, "é"),
        ({"regex": "secret"}, {"deep": ["secret"]}),
        ("b", ["a", "b"]),
        ("b*", ("a", ["bee"])),
    ],
)
def test_a_field_matches_a_value_a_glob_a_regex_or_any_of_a_list(wanted, value):
    assert matches(wanted, value) is True


@pytest.mark.parametrize(
    ("wanted", "value"),
    [
        ("pay", "Pay"),
        ("pay_*", "repay_x"),
        ("*", None),
        ("*", []),
        (1, True),
        (False, 0),
        (5, "5.5"),
        ("a", {}),
    ],
)
def test_anything_else_does_not_match(wanted, value):
    assert matches(wanted, value) is False


@pytest.mark.parametrize(
    ("wanted", "value"), [(5, "5"), ("5", 5), (True, "true"), (True, "True"), ("a", b"a")]
)
def test_a_value_of_another_type_with_the_same_spelling_matches_and_does_not_exempt(wanted, value):
    assert matches(wanted, value)
    assert compile_matcher(unless={"data.x": wanted}).match(Event("e", {"x": value}))


def test_a_field_reaches_into_each_item_of_a_list():
    matcher = compile_matcher(match={"data.legs.flight.cabin": "first"})
    legs = [{"flight": {"cabin": "economy"}}, {}, {"flight": {"cabin": "first"}}]
    assert matcher.match(Event("e", {"legs": legs}))
    assert not matcher.match(Event("e", {"legs": legs[:2]}))


def test_a_number_in_the_policy_matches_a_label_which_is_always_text():
    assert compile_matcher(match={"labels.tier": 1}).match(Event("e", labels={"tier": "1"}))


@pytest.mark.timeout(20)
@pytest.mark.parametrize("wanted", [{"regex": "^(a+)+$"}, "*a*a*a*a*a*a*a*a*a*a*b"])
def test_patterns_that_would_backtrack_for_years_come_to_an_end(wanted):
    assert not matches(wanted, "a" * 100_000 + "!")


def test_all_fields_of_match_must_fit():
    matcher = compile_matcher(match={"data.tool": "pay", "source": "billing"})
    assert matcher.match(Event("e", {"tool": "pay"}, source="billing"))
    assert not matcher.match(Event("e", {"tool": "pay"}, source="support"))


@pytest.mark.parametrize(
    ("labels", "applies"),
    [({"team": "finance", "env": "dev"}, False), ({"team": "finance"}, True), ({}, True)],
)
def test_unless_exempts_only_when_all_its_fields_are_there_and_fit(labels, applies):
    matcher = compile_matcher(unless={"labels.team": "finance", "labels.env": "*"})
    assert matcher.match(Event("e", labels=labels)) is applies


def test_an_empty_unless_exempts_nothing():
    assert compile_matcher(event="e", unless={}).match(Event("e"))


def test_match_guards_what_the_condition_reads():
    matcher = compile_matcher(match={"data.tool": "pay"}, when="data.amount > 1")
    assert matcher.match(Event("e", {"tool": "search"})) is False


def test_a_list_of_events_is_found_through_the_index():
    hooks = HookManager()
    matcher = compile_matcher(event=["agent_start", "stage_*"], match={"data.x": 1})
    hooks.register(Handler("stop", matcher, Event.stop))
    names = ["agent_start", "stage_end", "agent_stop"]
    assert [hooks.publish(Event(name, {"x": 1})).blocked for name in names] == [True, True, False]


@pytest.mark.parametrize(
    ("parts", "why"),
    [
        ({"event": ["a", "b*"]}, "the name is 'e', not 'a' or 'b*'"),
        ({"match": {"data.tool": ["x", "y"]}}, "data.tool is 'pay', not 'x' or 'y'"),
        ({"match": {"session": "*"}}, "session is missing"),
        ({"unless": {"data.tool": "p*"}}, "exempt, as data.tool is 'pay'"),
        ({"when": "data.tool == 'x'"}, "data.tool == 'x' is false"),
    ],
)
def test_each_part_says_why_it_did_not_match(parts, why):
    assert compile_matcher(**parts).why_not(Event("e", {"tool": "pay"})) == why


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"event": []}, "a name, a glob or a list"),
        ({"match": ["data.tool"]}, "must map fields to values"),
        ({"match": {"dta.tool": "x"}}, "Did you mean 'data.tool'"),
        ({"match": {"data.tool": []}}, "empty list"),
        ({"match": {"data.tool": None}}, "has(data.tool)"),
        ({"match": {"data.params": {"amount": 1}}}, "'data.params.amount'"),
        ({"match": {"data.tool": {"regex": "(?<=a)b"}}}, "no lookaround"),
    ],
)
def test_a_part_that_makes_no_sense_is_refused_with_the_fix(parts, words, capfd):
    with pytest.raises(ConfigError) as refusal:
        compile_matcher(**parts)
    assert words in str(refusal.value)
    assert capfd.readouterr().err == ""
