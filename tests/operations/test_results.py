from itertools import islice

import pytest

from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.errors import ConfigError
from hookbus.masking.masker import Masker
from hookbus.search.archived import archived_results
from hookbus.search.filters import Filters, Matcher
from hookbus.search.results import Position, end_of_results, find, results_after, search
from tests.support.records import add_result, with_shards


def ids(results):
    return [result.id for result in results]


@pytest.fixture
def spread(bus):
    """Results on three shards, many in the same millisecond. Gives their ids in order."""
    with_shards(bus, 3)
    places = [
        (ms, shard, n) for ms in range(1000, 1020) for shard in range(3) for n in range((ms + shard) % 5)
    ]
    for number, (ms, shard, n) in enumerate(places):
        add_result(bus, str(number), shard=shard, at=f"{ms}-{n}")
    return [str(number) for number in range(len(places))]


@pytest.mark.fakeredis
def test_all_shards_read_as_one_stream(bus, spread):
    assert ids(search(bus, Filters())) == spread
    assert ids(find(bus, Filters(), 7, 60).results) == spread[:-8:-1]


@pytest.mark.fakeredis
def test_times_of_any_size_are_taken(bus, spread):
    assert ids(search(bus, Filters(since=-1e308, until=1e308))) == spread
    assert ids(search(bus, Filters(since=1e308))) == ids(search(bus, Filters(until=-1e308))) == []


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.fakeredis
def test_pages_neither_skip_nor_repeat(bus, spread, newest_first):
    seen, beyond = [], None
    while page := [*islice(search(bus, Filters(), newest_first=newest_first, beyond=beyond), 7)]:
        seen, beyond = seen + ids(page), Position.of(page[-1])
    assert seen == (spread[::-1] if newest_first else spread)


def test_following_joins_what_came_before_to_what_comes_with_no_seam(bus, spread):
    end = end_of_results(bus)
    add_result(bus, "new", shard=2)
    assert ids(find(bus, Filters(), 1000, 60, newest_first=False, through=end).results) == spread
    new = results_after(bus, Filters(), end)
    assert ids(new.results) == ["new"]
    assert results_after(bus, Filters(), new.seen).results == []


def test_an_id_that_hookbus_made_is_found_by_its_start(bus):
    add_result(bus, made := "3f9a1c20" + "7b" * 12)
    add_result(bus, "3f9a1c20-of-the-agents-own")
    assert ids(search(bus, Filters(id="3f9a1c20"))) == [made]
    assert ids(search(bus, Filters(id="3f9a"))) == []


@pytest.mark.parametrize("term", ["", "colour=red", "status=fine", "since=yesterday", "since=nan", "source"])
def test_a_term_that_is_no_filter_is_refused(term):
    with pytest.raises(ConfigError, match="is not a filter"):
        Filters.from_terms([term])


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({"id": "a"}, "a"),
        ({"status": ("blocked", "failed")}, "bc"),
        ({"name": "tool.*"}, "ab"),
        ({"source": "billing"}, "a"),
        ({"source": "billing", "status": ("blocked",)}, ""),
        ({"session": "s1"}, "a"),
        ({"session": "ann@example.com"}, "b"),
        ({"trace_id": "t"}, "b"),
        ({"batch_id": "t"}, "c"),
        ({"blocked_by": "budget"}, "b"),
        ({"shadowed": True}, "a"),
        ({"since": 2}, "bc"),
        ({"until": 2}, "ab"),
        ({"since": 2.5, "until": 1}, ""),
        ({"text": "STRASSE"}, "a"),
        ({"text": "4040"}, "a"),
        ({"text": "over budget"}, "b"),
        ({"text": "ann@example.com"}, "b"),
        ({"text": "4040 straße"}, "a"),
        ({"text": "n: 4040"}, "a"),
        ({"text": '"n": 4040,'}, "a"),
        ({"text": "4040 budget"}, ""),
        ({"tool": "pay_*"}, "a"),
        ({"tool": "pay"}, ""),
        ({"labels": {"team": "payments"}}, "ab"),
        ({"labels": {"team": "payments", "a=b": "c=d"}}, "a"),
        ({"labels": {"team": "pay"}}, ""),
        ({"labels": {"user": "ann@example.com"}}, "b"),
        ({"decided_by": "lead"}, "b"),
        ({"decided_by": "lead on laptop"}, "b"),
        ({"decided_by": "lea"}, ""),
        ({"decided_by": "fin"}, "b"),
        ({"hook": "x"}, "ab"),
        ({"hook": "x", "outcome": ("shadowed", "blocked")}, "a"),
        ({"outcome": ("blocked",)}, "b"),
        ({"review_id": "r1"}, "b"),
        ({"policy": "d1"}, "b"),
    ],
)
def test_filters_pick_the_same_results_in_both_directions_and_in_the_archive(
    bus, tmp_path, filters, expected
):
    tag = Masker(bus.mask_key).text("ann@example.com")
    data = {"tool": "pay_refund", "params": [{"to": "Straße", "n": 4040}]}
    labels = {"team": "payments", "a=b": "c=d"}
    add_result(
        bus,
        "a",
        at="1000-0",
        name="tool.call",
        source="billing",
        session="s1",
        shadowed=["x"],
        steps=[["x", "shadowed", 1]],
        data=data,
        labels=labels,
    )
    stopped = {"status": "blocked", "blocked_by": "budget", "reason": "Over budget"}
    stopped |= {"labels": {"team": "payments", "user": tag}, "policy": "d1"}
    stopped |= {"review_id": "r1", "decided_by": "fin, lead on laptop"}
    stopped["steps"] = [["x", "passed", 1], ["budget", "blocked", 1]]
    add_result(
        bus, "b", at="2000-5", name="tool.call", source="billing-2", session=tag, trace_id="t", **stopped
    )
    add_result(bus, "c", at="3000-0", status="failed", batch_id="t", data={"shadowed": "billing"})
    assert ids(search(bus, Filters(**filters))) == [*expected]
    assert ids(search(bus, Filters(**filters))) == [*expected]

    assert Filters.from_terms(Filters(**filters).to_terms()) == Filters(**filters)
    Archiver(bus, Folder(tmp_path)).catch_up()
    matcher = Matcher(Filters(**filters), lambda: bus.mask_key)
    assert ids(archived_results(tmp_path, matcher, pytest.fail)) == [*expected]
