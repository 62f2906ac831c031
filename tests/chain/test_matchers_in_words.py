"""`hookbus status` and the gateway show a matcher's repr."""

import functools

import pytest

from hookbus import (
    AllMatchMatcher,
    AnyMatchMatcher,
    AttributeMatcher,
    BaseMatcher,
    CallableMatcher,
    EventNameMatcher,
    EventNamePatternMatcher,
    NotMatcher,
)
from hookbus.handlers.conditions.matching import compile_matcher


class OnWeekdays(BaseMatcher):
    def match(self, event):
        return event.created_at.weekday() < 5


class AnyCase(EventNameMatcher):
    def match(self, event):
        return event.name.lower() == self.event_name


def is_large(event):
    return event.get("amount") > 500


START, STAGES = EventNameMatcher("agent_start"), EventNamePatternMatcher("stage_*")


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        (AttributeMatcher("params.amount", 5), "data.params.amount is 5"),
        (AttributeMatcher("tool", "^pay_", use_regex=True), "data.tool fits '^pay_'"),
        (AttributeMatcher("owner", object()), "data.owner is <object object>"),
        (CallableMatcher(functools.partial(is_large)), "partial(event)"),
        (NotMatcher(AllMatchMatcher([START, OnWeekdays()])), "not (agent_start and OnWeekdays)"),
        (
            AllMatchMatcher([AnyMatchMatcher([START, STAGES]), CallableMatcher(is_large)]),
            "(agent_start or stage_*) and is_large(event)",
        ),
        (AllMatchMatcher([]), "always"),
        (AnyMatchMatcher([]), "never"),
    ],
)
def test_a_matcher_says_what_it_matches(matcher, words):
    assert repr(matcher) == words


def test_a_subclass_that_matches_otherwise_does_not_speak_in_its_parents_words():
    assert repr(AnyCase("agent_start")) == "AnyCase"


def test_a_hooks_matcher_shows_each_of_its_parts_on_one_line():
    matcher = compile_matcher(
        event=["a", "b_*"],
        match={"data.tool": ["pay_*", "refund"]},
        unless={"labels.team": "finance"},
        when="data.amount\n  > 500",
    )
    assert repr(matcher) == (
        "(a or b_*) and data.tool in ['pay_*', 'refund'] and not (labels.team is 'finance') "
        "and `data.amount > 500`"
    )


def test_a_long_list_of_values_is_cut_short():
    assert len(repr(compile_matcher(match={"data.user": [f"user-{n}" for n in range(1000)]}))) < 100
