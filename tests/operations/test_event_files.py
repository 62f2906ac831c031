import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgpack import unpackb

from hookbus import ConfigError, Producer
from hookbus.bus.connection import as_dict
from hookbus.event_files import json_values
from hookbus.event_files.json_values import JsonValues
from hookbus.event_files.publishing import publish_entries
from hookbus.event_files.reading import EventFile
from hookbus.text.times import parse_time
from tests.support.streams import SCRIPTED

EVENTS = [{"name": f"e{n}", "data": {"text": 'Zoë 订单 "}], \u2028', "list": [{"n": n}]}} for n in range(3)]
LINES = [json.dumps(event, ensure_ascii=False) for event in EVENTS]
LAYOUTS = {
    "lines": "\n".join(LINES) + "\n",
    "blank lines": "\n\n" + "\n  \n".join(LINES),
    "commas": ",\n".join(LINES),
    "files joined by cat": "\ufeff".join(LINES),
    "as jq prints": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "pasted with comments": "```json\n// exported\n" + json.dumps(EVENTS, indent=2) + "\n# end\n```",
    "array": json.dumps(EVENTS),
    "indented array": json.dumps(EVENTS, indent="\t"),
    "array with a last comma": "[\n" + ",\n".join(LINES) + ",\n]",
}


@pytest.fixture
def read(tmp_path):
    def read(content):
        path = tmp_path / "events"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with EventFile(path) as file:
            return list(file)

    return read


def outline(entries):
    return [(entry.line, entry.event and entry.event.name) for entry in entries]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_encoding_and_line_end_reads_alike(read, layout):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be"):
        for line_end in ("\n", "\r\n", "\r"):
            entries = read(LAYOUTS[layout].replace("\n", line_end).encode(encoding))
            assert [{"name": each.event.name, "data": each.event.data} for each in entries] == EVENTS


BAD = [
    "not json",
    '{"name": "cut',
    '{"name": "x", "data": ',
    '{"name": "x", "data": [',
    '{"name": "x"}, "data": {}}',
    "{'name': 'x'}",
    "{",
    "}",
    "]",
    "[1, 2]",
    "42",
    '{"data": {}}',
    '{"name": 7}',
    '{"name": "before_tool_call "}',
    '{"name": "before_tool_call\\u0000"}',
    '{"name": "x", "data": []}',
    '{"name": "x", "dta": {}}',
    '{"name": "x", "tool": "rm"}',
    '{"name": "x", "labels": ["a"]}',
    '{"name": "x", "session": {}}',
    '{"name": "x", "blocked": "false"}',
    '{"name": "x", "created_at": "soon"}',
    pytest.param('{"name": "x", "data": ' + "[" * 5000 + "]" * 5000 + "}", id="deep"),
    pytest.param('{"name": "x", "data": {"n": ' + "9" * 5000 + "}}", id="long number"),
]


@pytest.mark.parametrize("bad", BAD)
def test_a_bad_line_is_reported_by_number_and_costs_only_itself(read, bad):
    entries = read("\n".join([LINES[0], bad, LINES[1], "", LINES[2]]))
    assert outline(entries) == [(1, "e0"), (2, None), (3, "e1"), (5, "e2")]
    assert entries[1].problem


@pytest.mark.parametrize("indent", [None, 2])
def test_a_bad_item_of_an_array_costs_only_itself(read, indent):
    entries = read(json.dumps(EVENTS, indent=indent).replace('"e1"', "e1"))
    assert [entry.event and entry.event.name for entry in entries] == ["e0", None, "e2"]


def test_an_array_that_is_cut_off_says_so(read):
    entries = read("[\n" + LINES[0] + ",\n")
    assert entries[0].event and "cut off" in entries[1].problem


def test_a_line_in_a_legacy_encoding_is_not_guessed_at(read):
    entries = read(b'{"name": "a", "data": {"who": "Zo\xeb"}}\n{"name": "b"}')
    assert outline(entries) == [(1, None), (2, "b")]
    assert "UTF-8" in entries[0].problem


def test_an_endless_line_is_not_held_in_memory(read, monkeypatch):
    monkeypatch.setattr(json_values, "LONGEST_VALUE", 1 << 20)
    entries = read('{"name": "' + "x" * (5 << 20) + '"}\n' + LINES[0])
    assert outline(entries) == [(1, None), (2, "e0")]
    assert "longer than 1 MiB" in entries[0].problem


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*LINES, *BAD[:11], ""]), max_size=6), st.integers(1, 300))
def test_where_the_text_is_split_into_chunks_makes_no_difference(lines, size):
    class Trickle(io.StringIO):
        def read(self, wanted):
            return super().read(size)

    text = "\n".join([LINES[0], *lines])
    values = list(JsonValues(Trickle(text)))
    assert values == list(JsonValues(io.StringIO(text)))
    assert [each.value for each in values if each.value in EVENTS] == [
        json.loads(line) for line in text.split("\n") if line in LINES
    ]


def test_a_recorded_result_gives_the_event_as_it_was_published(read):
    line = {
        "event_name": "a",
        "id": 7,
        "status": "blocked",
        "blocked": True,
        "data": {},
        "original": {"n": 1},
    }
    (entry,) = read(json.dumps(line))
    assert (entry.event.id, entry.event.blocked, entry.event.data) == ("7", False, {"n": 1})


def test_a_missing_file_is_named():
    with pytest.raises(ConfigError, match=r"Cannot read nowhere\.jsonl: No such file"):
        EventFile("nowhere.jsonl")


@pytest.mark.parametrize(
    "written",
    [
        *("2026-01-15T14:30:00Z", "2026-01-15t14:30:00z", " 2026-01-15 14:30 ", "2026-01-15 14:30:00 UTC"),
        *(
            "2026-01-15T15:30:00+01:00",
            "2026-01-15 09:00:00 -0530",
            "2026-01-15 14:30:00.000000000 +0000 UTC",
        ),
        *(
            "20260115T143000Z",
            "20260115143000",
            "2026/1/15 14:30",
            "15.01.2026 14:30",
            "1/15/2026 2:30:00 PM",
        ),
        *("15/01/2026, 14:30", "Jan 15, 2026 2:30 pm", "15th January 2026 at 14:30", "15-Jan-2026 14:30"),
        "Thursday, the 15th of January 2026 at 14:30",
        *("Thu, 15 Jan 2026 09:30:00 EST", "2026年1月15日 14:30", "/Date(1768487400000)/"),
        *(1768487400, 1768487400.0, "1768487400", 1768487400000, 1768487400000000, 1768487400000000000),
    ],
)
def test_any_spelling_of_a_time_is_read(written):
    assert parse_time(written) == datetime(2026, 1, 15, 14, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    "written",
    [
        "01/02/2026",
        "15/01/26",
        "2026-02-30",
        "15 Jan 2026 14:30 CEST",
        "15 Jan 2026 CET",
        "15 Jan 2026 noon",
        "2026-01-15 14.30",
        "14:30",
        46037.6,
        2026,
        True,
        1e99,
        [1],
    ],
)
def test_a_time_that_would_be_a_guess_is_refused(written):
    with pytest.raises(ConfigError, match="Write it as"):
        parse_time(written)


def test_an_order_key_comes_from_the_line_or_the_option_and_each_event_gets_its_own_time(
    bus, cli, start_worker, tmp_path
):
    start_worker(SCRIPTED)
    lines = [{"name": "call", "id": n, **({"order_key": 7} if n % 2 else {})} for n in range(6)]
    (tmp_path / "calls.jsonl").write_text("\n".join(map(json.dumps, lines)))
    done = cli("publish", "--file", "calls.jsonl", "--order-key", "cart", "--timeout", "30s")
    assert (done.returncode, "left out" in done.stderr) == (0, False)
    assert cli("publish", "call", "--id", 6, "--order-key", "cart", "--timeout", "30s").returncode == 0
    stored = (
        as_dict(fields)[b"result"]
        for each in bus.shards
        for _, fields in bus.call(each, "XRANGE", each.results, "-", "+")
    )
    assert {each["id"]: each["order_key"] for each in map(unpackb, stored)} == {
        str(n): "7" if n % 2 else "cart" for n in range(7)
    }
    with (
        EventFile(tmp_path / "calls.jsonl") as file,
        Producer(bus.url, namespace=bus.namespace, timeout=30) as agent,
    ):
        rounds = [
            [each.id for each in outcomes] for outcomes in publish_entries(agent, file, order_key="cart")
        ]
    assert rounds == [["0", "1"], ["2", "3"], ["4", "5"]]
