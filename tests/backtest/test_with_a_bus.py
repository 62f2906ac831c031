import json
import os
import subprocess
import sys
from pathlib import Path

from hookbus import Event
from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder
from hookbus.bus.acts import record_act
from tests.archive.days import FIRST, SECOND, add_days
from tests.support.docs import blocks
from tests.support.records import add_result, with_shards


def verdicts(results):
    return [(result["status"], result["blocked_by"]) for result in results]


def where(bus):
    return "--url", bus.url, "--namespace", bus.namespace


def test_an_airline_s_calls_get_the_live_bus_s_verdicts_from_every_source(
    data_dir, bus, start_worker, cli, run
):
    hooks, events = data_dir / "airline.yaml", data_dir / "airline.jsonl"
    worker = start_worker(hooks)
    published = cli("publish", "--file", events, "--in-order", "--timeout", "30s", "--json")
    live = verdicts(map(json.loads, published.stdout.splitlines()))
    worker.terminate()
    expected = map(json.loads, (data_dir / "airline.expected.jsonl").read_text().splitlines())
    assert {line: by for line, (_, by) in enumerate(live, 1) if by} == {
        e["line"]: e["blocked_by"] for e in expected
    }
    assert cli("archive", "audit", "--once").returncode == 0
    state = {key: bus.redis.dump(key) for key in bus.redis.keys(f"*{bus.namespace}:state*")}
    for source in (("--file", events), ("--archive", "audit"), ("--since", "1h", *where(bus))):
        done = run(hooks, *source, "--json")
        assert verdicts(done.results) == live and len(live) == 577
        assert not any(result["changed"] or result["doubted"] for result in done.results)
    assert state and state == {key: bus.redis.dump(key) for key in bus.redis.keys(f"*{bus.namespace}:state*")}


def test_a_worker_s_own_records_of_reviews_masking_and_cuts_are_understood(
    bus, policy, start_worker, producer, cli, run
):
    start_worker(
        policy(
            "{name: ask, event: pay, use: block, mode: review}",
            "{name: mail, event: mail, match: {data.to: '*@evil.example'}, use: block}",
            "{name: words, event: say, use: words, with: {words: [falcon]}}",
        )
    )
    assert cli("reviews", "approve", producer.publish(Event("pay")).review_id).returncode == 0
    producer.publish(Event("pay"))
    producer.publish(Event("mail", {"to": "x@evil.example"}))
    producer.publish(Event("say", {"text": "word " * 20_000 + "falcon"}))
    done = run("--since", "1h", *where(bus), "--json")
    assert [(each["status"], each["changed"], each["doubted"]) for each in done.results] == [
        ("pending", False, []),
        ("allowed", False, []),
        ("allowed", True, ["mail"]),
        ("allowed", True, ["words"]),
    ]


def test_the_stream_is_read_across_shards_for_a_period_and_trimming_is_said(bus, policy, run):
    policy()
    add_days(with_shards(bus, 2), days=1)
    for number in range(4):
        add_result(bus, str(number), shard=number % 2, at=f"{int(bus.now() - 100 + number) * 1000}-0")
    done = run("--since", "1h", *where(bus), "--json")
    assert [result["id"] for result in done.results] == list("0123") and "trimmed" not in done.stderr
    bus.call(bus.shards[1], "XTRIM", bus.shards[1].results, "MAXLEN", 1)
    assert "trimmed" in run("--since", "1h", *where(bus)).stderr


def test_an_archive_gives_its_results_for_a_period_and_owns_up_to_gaps_and_edits(bus, policy, run, tmp_path):
    policy()
    ids = add_days(bus)
    bus.call(bus.shards[0], "XTRIM", bus.shards[0].results, "MAXLEN", 13)
    record_act(bus, "on-call", "freeze")
    (folder := Folder(tmp_path / "audit")).path.mkdir()
    Archiver(bus, folder).catch_up()
    whole = run("--archive", "audit", "--json")
    assert [result["id"] for result in whole.results] == ids[2:] and "gap: 2 results" in whole.stderr
    one_day = run(
        "--archive", "audit", "--since", f"{SECOND}T00:00Z", "--until", f"{SECOND}T23:59Z", "--json"
    )
    assert one_day.results and [result["id"] for result in one_day.results] == ids[5:10]
    assert run("--file", folder.file(FIRST), "--json").statuses == ["allowed"] * 3
    folder.file(SECOND).write_text(folder.file(SECOND).read_text().replace('"1-1"', '"1-x"'))
    edited = run("--archive", "audit")
    assert edited.exit_code == 2 and f"{SECOND}.jsonl:3: The line was edited" in edited.stderr


def test_the_examples_on_the_page_run_and_print_what_it_shows(tmp_path):
    page = "docs/backtest.md"
    (tmp_path / "hooks.yaml").write_text(*blocks(page, "yaml"))
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "TZ": "UTC"}
    command = ["sh", "-ec", "".join(blocks(page, "sh"))]
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=100)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(blocks(page, "text")[-1])
