import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hookbus import (
    AllMatchMatcher,
    AnyMatchMatcher,
    AttributeMatcher,
    BaseMatcher,
    CallableMatcher,
    ConfigError,
    Event,
    EventNameMatcher,
    EventNamePatternMatcher,
    HandlerError,
    HookManager,
    NotMatcher,
)
from hookbus.chain.manager import REMEMBERED_NAMES


def fires(matcher, event):
    hooks = HookManager()
    hooks.on(matcher)(Event.stop)
    return hooks.publish(event).blocked


@pytest.mark.parametrize(
    ("pattern", "name", "expected"),
    [
        ("stage_*", "stage_start", True),
        ("stage_*", "backstage_end", False),
        ("stage_*", "Stage_start", False),
        ("step_?", "step_1", True),
        ("step_?", "step_10", False),
        ("a.*", "axb", False),
        ("a[1]*", "a[1]x", True),
        ("a[1]*", "a1x", False),
        ("*end", "the\nend", True),
        ("*end", "end\n", False),
    ],
)
def test_a_pattern_knows_only_star_and_question_mark(pattern, name, expected):
    assert fires(pattern, Event(name)) is expected


@pytest.mark.parametrize(
    ("arguments", "data", "expected"),
    [
        (("msg_type", "text"), {"msg_type": "text"}, True),
        (("msg_type", "text"), {"msg_type": "image"}, False),
        (("a.b", 1), {"a": {"b": 1}}, True),
        (("a.b", 1), {"a.b": 2, "a": {"b": 1}}, False),
        (("a.1", "y"), {"a": ["x", "y"]}, True),
        (("a.b", 1), {"a": "text"}, False),
        (("a", 0), {"a": 0}, True),
        (("a", None), {"a": None}, False),
        (("a", ".*", True), {}, False),
        (("a", "None", True), {"a": None}, False),
        (("a", "04", True), {"a": 4040}, True),
        (("a", "^pay_", True), {"a": "repay_"}, False),
    ],
)
def test_an_attribute_matches_by_key_path_or_regex(arguments, data, expected):
    assert fires(AttributeMatcher(*arguments), Event("e", data)) is expected


@pytest.mark.parametrize(
    "make",
    [
        lambda: AttributeMatcher("a", "(", use_regex=True),
        lambda: AttributeMatcher(None, 1),
        lambda: EventNameMatcher(""),
        lambda: EventNamePatternMatcher(None),
        lambda: CallableMatcher("not callable"),
        lambda: AllMatchMatcher([len]),
        lambda: NotMatcher("a"),
    ],
)
def test_a_malformed_matcher_is_refused_when_it_is_made(make):
    with pytest.raises(ConfigError):
        make()


def test_an_async_matcher_is_an_error_instead_of_always_true():
    async def is_admin(event):
        return False

    with pytest.raises(HandlerError, match="cannot be async"):
        fires(NotMatcher(CallableMatcher(is_admin)), Event("a"))


def test_a_users_own_match_is_never_bypassed_by_the_index():
    class AnyCase:
        def match(self, event):
            return event.name.lower() == self.event_name

    class Mixed(AnyCase, EventNameMatcher):
        pass

    class Derived(EventNameMatcher):
        match = AnyCase.match

    class Urgent(BaseMatcher):
        def match(self, event):
            return event.name.isupper()

    for matcher in (Mixed("pay"), Derived("pay"), Urgent()):
        assert fires(matcher, Event("PAY"))
        assert not fires(matcher, Event("other"))


names = st.text("ab", min_size=1, max_size=3)
matchers = st.recursive(
    names.map(EventNameMatcher)
    | st.text("ab*?", min_size=1, max_size=3).map(EventNamePatternMatcher)
    | st.builds(AttributeMatcher, st.just("flag"), st.booleans()),
    lambda inner: (
        inner.map(NotMatcher)
        | st.lists(inner, max_size=3).map(AllMatchMatcher)
        | st.lists(inner, max_size=3).map(AnyMatchMatcher)
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(matchers, names, st.booleans())
def test_the_index_agrees_with_asking_the_matcher(matcher, name, flag):
    assert fires(matcher, Event(name, {"flag": flag})) == matcher.match(Event(name, {"flag": flag}))


def test_ten_thousand_handlers_for_other_names_are_never_asked():
    hooks, asked = HookManager(), []
    spy = CallableMatcher(asked.append)
    for number in range(10_000):
        either = AnyMatchMatcher([EventNameMatcher(f"e{number}"), EventNamePatternMatcher(f"g{number}.*")])
        hooks.on(AllMatchMatcher([spy, either]), name=f"h{number}")(Event.stop)
    hooks.publish(Event("unrelated"))
    assert asked == []
    hooks.publish(Event("g77.x"))
    assert len(asked) == 1


def test_the_index_stays_bounded_when_names_never_repeat():
    hooks = HookManager()
    hooks.on("job.*")(Event.stop)
    assert all(hooks.publish(Event(f"job.{n}")).blocked for n in range(2 * REMEMBERED_NAMES + 1))
    assert len(hooks._index._chains) <= REMEMBERED_NAMES
