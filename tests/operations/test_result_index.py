import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hookbus.bus import result_index
from hookbus.bus.result_index import _words, rough_text, word_clues
from hookbus.search.filters import Filters
from hookbus.search.results import Position, find, search
from hookbus.worker.indexer import Indexer
from tests.support import wait_until
from tests.support.records import add_result, with_shards

MADE_ID = "3f9a1c20" + "7" * 24
RARE = {
    "id": MADE_ID,
    "name": "deploy.finished",
    "status": "failed",
    "source": "night-agent",
    "session": "s 9",
    "trace_id": "trace-Ω",
    "batch_id": "b9",
    "blocked_by": "budget",
    "shadowed": ["trial"],
    "data": {"to": "Hauptstraße\n12", "n": 987654, "quote": 'it\'s "here"'},
    "undo": {"set": {"to": "as-published"}},
}
FILTERS = [
    *(
        {name: RARE[name]}
        for name in ("id", "name", "source", "session", "trace_id", "batch_id", "blocked_by")
    ),
    {"name": "dep*.fin?shed"},
    {"status": ("expired", "failed")},
    {"shadowed": True},
    {"shadowed_by": "trial"},
    *({"text": text} for text in ("STRASSE\n1", "98765", "'s \"her", "as-publ", "3F9A1C207", "ace-ω")),
]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(result_index, "BLOCK_RESULTS", 8)


def index_all(bus):
    indexer = Indexer(bus)
    for shard in bus.shards:
        newest = bus.redis.xrevrange(shard.result_index, count=1)
        indexer.extend(shard, newest[0][0] if newest else b"0-0", math.inf)


def fill(bus, count, rare_at=(), shards=1):
    """Many in the same millisecond. Gives the positions of the rare ones."""
    with_shards(bus, shards)
    chance, positions = random.Random(1), []
    for number in range(count):
        shard, at = chance.randrange(shards), f"{1000 + number // 5}-{number}"
        fields = RARE if number in rare_at else {"id": f"e{number}", "data": {"tool": "look_up"}}
        add_result(bus, shard=shard, at=at, **fields)
        positions += [f"{at}/{shard}"] * (number in rare_at)
    return sorted(positions, key=Position.read)


def entries_read(bus, monkeypatch):
    read, call = [], bus.call

    def counting(scope, *command, **options):
        reply = call(scope, *command, **options)
        read.extend(reply if "RANGE" in command[0] else ())
        return reply

    monkeypatch.setattr(bus, "call", counting)
    return read


def test_each_filter_finds_rare_results_and_reads_little_else(bus, monkeypatch):
    rare = fill(bus, 403, rare_at=(0, 199, 402), shards=2)
    index_all(bus)
    read = entries_read(bus, monkeypatch)
    for filters in FILTERS:
        for newest_first, expected in ((False, rare), (True, rare[::-1])):
            read.clear()
            found = search(bus, Filters(**filters), newest_first=newest_first)
            assert [result.position for result in found] == expected, filters
            assert len(read) < 45, filters


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("indexed", [False, True])
def test_a_search_with_no_time_goes_on_page_by_page_and_misses_nothing(bus, indexed, newest_first):
    rare = fill(bus, 150, rare_at=(0, 7, 8, 9, 77, 149), shards=3)
    if indexed:
        index_all(bus)
    seen, beyond, pages = [], None, 0
    while beyond or not pages:
        results, beyond = find(
            bus, Filters(source="night-agent"), 50, 0, newest_first=newest_first, beyond=beyond
        )
        seen, pages = seen + [result.position for result in results], pages + 1
        beyond = beyond and Position.read(str(beyond))
    assert seen == (rare[::-1] if newest_first else rare) and pages > len(rare)


@pytest.mark.fakeredis
def test_a_full_page_says_whether_more_follow(bus):
    fill(bus, 5)
    assert find(bus, Filters(), 5, 60).beyond is None
    assert [r.id for r in find(bus, Filters(), 5, 60, beyond=find(bus, Filters(), 4, 60).beyond).results] == [
        "e0"
    ]


def test_a_time_range_may_begin_and_end_within_blocks(bus):
    rare = fill(bus, 60, rare_at=range(60))
    index_all(bus)
    found = search(bus, Filters(source="night-agent", since=1.002, until=1.006), newest_first=True)
    assert [result.position for result in found] == rare[10:35][::-1]


def test_a_short_piece_of_a_made_id_is_no_match(bus):
    fill(bus, 1, rare_at=(0,))
    assert not [*search(bus, Filters(text="7777"))]


@given(st.text(), st.text(), st.text())
def test_the_words_of_a_block_never_rule_out_text_that_it_holds(before, text, after):
    words = b" ".join(_words(rough_text({"data": {"key": [before + text + after]}})))
    assert all(word in words for _, word in word_clues(text.casefold()))


def test_the_index_is_trimmed_with_the_results_and_goes_with_them(bus):
    fill(bus, 80)
    index_all(bus)
    shard = bus.shards[0]
    assert bus.redis.xlen(shard.result_index) == 10
    bus.redis.xtrim(shard.results, maxlen=20, approximate=False)
    indexer = Indexer(bus)
    indexer.work()
    assert bus.redis.xlen(shard.result_index) == 3
    bus.redis.delete(shard.results)
    add_result(bus, "again", at="1014-0")
    indexer.work()
    assert [result.id for result in search(bus, Filters(id="again"))] == ["again"]


def test_an_indexer_gives_way_while_the_bus_is_busy(bus, monkeypatch):
    clock, allowed = [0.0], []
    monkeypatch.setattr("hookbus.worker.indexer.monotonic", lambda: clock[0])
    indexer = Indexer(bus)
    indexer.extend = lambda shard, end, until: allowed.append(until - clock[0])
    fill(bus, 50)
    for clock[0] in (0.01, 1.0):  # 5,000 results a second, and then none
        indexer.work()
    assert allowed == pytest.approx([0.01, 0.5])


def test_two_indexers_cannot_leave_a_gap_or_an_overlap(bus):
    fill(bus, 40)
    shard = bus.shards[0]
    for _ in range(2):
        Indexer(bus).extend(shard, b"0-0", math.inf)
    blocks = bus.redis.xrange(shard.result_index)
    assert [fields[b"after"] for _, fields in blocks] == [b"0-0", *(last for last, _ in blocks[:4])]


def test_a_block_with_an_unreadable_entry_is_never_ruled_out(bus):
    shard = bus.shards[0]
    bus.redis.xadd(shard.results, {"v": 1, "status": "allowed", "result": b"\xc1"}, id="1-0")
    for number in range(7):
        add_result(bus, f"e{number}")
    index_all(bus)
    assert [result.id for result in search(bus, Filters(id="e3"))] == ["e3"]


def test_workers_index_results_by_themselves(bus, start_worker, tmp_path):
    (tmp_path / "none.py").write_text("from hookbus import HookManager\nhooks = HookManager()\n")
    for number in range(300):
        add_result(bus, f"e{number}")
    start_worker(f"{tmp_path}/none.py:hooks")
    wait_until(lambda: bus.redis.xlen(bus.shards[0].result_index) == 1, 30)
