"""An auditor's question, over Redis, through a gateway and from the archive."""

import csv
import io
import json

import pytest

from hookbus import Event, Producer
from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.bus.acts import about_calls, record_act
from hookbus.chain.result import Result
from hookbus.search.acts import ActMatcher, find_acts
from hookbus.search.archived import archived_results
from hookbus.search.filters import Filters, Matcher
from hookbus.text.spreadsheets import csv_row
from tests.support.gateways import start_gateway
from tests.support.records import add_result
from tests.support.reviews import decide

POLICY = """
version: 1
hooks:
  - {name: big-refunds, event: before_tool_call, match: {data.tool: refund}, use: block, mode: review}
  - {name: no-sums, event: before_tool_call, match: {data.tool: "=SUM*"}, use: block}
"""


def rows(done):
    assert done.returncode == 0, done.stderr
    return [*csv.DictReader(io.StringIO(done.stdout.removeprefix("\ufeff")))]


def test_every_route_gives_the_same_answer(bus, cli, start_worker, tmp_path):
    (tmp_path / "hooks.yaml").write_text(POLICY)
    start_worker(tmp_path / "hooks.yaml")
    for team in ("payments", "support"):
        with Producer(bus.url, namespace=bus.namespace, source=team, labels={"team": team}) as agent:
            calls = [Event("before_tool_call", {"tool": tool}) for tool in ("read", "=SUM(A1)", "refund")]
            *_, asked = (agent.publish(call, timeout=30) for call in calls)
        decide(bus, asked.review_id, approve=True, by=f"{team}-lead")
    assert cli("archive", "audit", "--once").returncode == 0
    question = ("--label", "team=payments", "--since", "7d", "--csv")

    results, acts = (rows(cli(command, *question)) for command in ("results", "acts"))
    assert [(row["tool"], row["review"], row["decided_by"]) for row in results] == [
        ("read", "", ""),
        ("'=SUM(A1)", "", ""),
        ("refund", "pending", ""),
        ("refund", "approved", "payments-lead"),
    ]
    assert [(row["actor"], row["action"], row["tool"]) for row in acts] == [
        ("payments-lead", "reviews approve", "refund")
    ]
    with start_gateway(bus, tmp_path) as gateway:
        remote = {"HOOKBUS_URL": gateway.url, "HOOKBUS_TOKEN": gateway.token(role="viewer")}
        for command, expected in (("results", results), ("acts", acts)):
            assert rows(cli(command, *question, env=remote)) == expected
            offline = {"HOOKBUS_URL": f"unix://{tmp_path}/no-server"}
            assert rows(cli(command, *question, "--archive", "audit", env=offline)) == expected
        assert "big-refunds" in cli("status", env=remote).stdout
        as_agent = cli("results", env=remote | {"HOOKBUS_TOKEN": gateway.token()})
        assert (as_agent.returncode, as_agent.stdout) == (3, "")

    version = json.loads(cli("acts", "--policy", results[0]["policy"], "--archive", "audit", "--json").stdout)
    assert version["details"]["files"][0]["text"] == POLICY
    assert "name: no-sums" in cli("acts", "--id", version["id"]).stdout


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ({}, "cba"),
        ({"id": "e2"}, "b"),
        ({"source": "two"}, "cb"),
        ({"blocked_by": "budget"}, "ba"),
        ({"review_id": "r2"}, "b"),
        ({"labels": {"team": "x"}}, "a"),
        ({"status": ("blocked",)}, "b"),
        ({"decided_by": "c"}, "c"),
        ({"text": "paused freeze"}, "c"),
        ({"until": 1}, ""),
        ({"since": 1e11}, ""),
    ],
)
def test_an_act_is_found_by_any_call_that_it_was_about(bus, wanted, expected):
    record_act(bus, "a", "reviews approve", id="e0", source="one", labels={"team": "x"}, hooks=["budget"])
    many = {"ids": ["e1", "e2"], "sources": ["one", "two"], "review_ids": ["r1", "r2"]}
    record_act(bus, "b", "reviews reject", hooks=["other", "budget"], **many)
    record_act(bus, "c", "freeze", source="two", reason="Paused")
    matcher, actors, before = ActMatcher(Filters(**wanted), lambda: bus.mask_key), "", None
    while True:
        acts, before = find_acts(bus, matcher, 1, 60, before)
        actors += "".join(act["actor"] for act in acts)
        if not before:
            break
    assert actors == expected


def test_a_bulk_act_is_found_by_each_team_and_tool_that_it_covers(bus):
    calls = [
        Result(id=team, name="e", status="pending", blocked=True, labels={"team": team}, data={"tool": tool})
        for team, tool in (("payments", "refund"), ("search", "crawl"))
    ]
    record_act(bus, "ann", "reviews approve", **about_calls(calls))

    def found(**wanted):
        return len(find_acts(bus, ActMatcher(Filters(**wanted), lambda: bus.mask_key), 1, 60).acts)

    assert [found(labels={"team": team}) for team in ("payments", "search", "legal")] == [1, 1, 0]
    assert [found(tool=tool) for tool in ("refund", "cr*", "pay")] == [1, 1, 0]


def test_an_answer_from_the_archive_says_what_it_lacks(bus, tmp_path):
    for number in range(1, 5):
        add_result(bus, f"e{number}", at=f"{number}000-0")
        if number == 3:
            bus.redis.xtrim(bus.shards[0].results, 0, approximate=False)
        if number != 2:
            Archiver(bus, Folder(tmp_path)).catch_up()
    first = min(tmp_path.glob("*.jsonl"))
    first.write_bytes(first.read_bytes().replace(b'"e1"', b'"e9"'))
    warnings = []
    found = archived_results(tmp_path, Matcher(Filters(), bytes), warnings.append)
    assert [each.id for each in found] == ["e4"]
    assert "1 damaged line" in " ".join(warnings) and "2 results" in " ".join(warnings)


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1+1", "@SUM(A1)", " =1", "＝1")),
        ("a;=1+1", "a;'=1+1"),
        ("\t=1", "\\t=1"),
        ("one\r\n=two", "one\\r\\n=two"),
        ('a "b", c - d', 'a "b", c - d'),
        ({"to": "Straße"}, '{"to": "Straße"}'),
        (-5, "-5"),
        (None, ""),
    ],
)
def test_no_cell_starts_a_formula(value, cell):
    assert next(csv.reader([csv_row([value, "end"])])) == [cell, "end"]


@pytest.mark.parametrize(
    ("options", "said"),
    [
        (("--archive", "nowhere"), "There is no archive"),
        (("--label", "team"), "KEY=VALUE"),
        (("--csv", "--json"), "either"),
    ],
)
def test_mistakes_are_explained(cli, options, said):
    done = cli("results", *options)
    assert done.returncode == 2 and said in done.stderr
