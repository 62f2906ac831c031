import json
import signal
import subprocess

import pytest

from tests.support import free_port
from tests.support.records import add_result
from tests.support.workers import HOOKBUS


def ids(done):
    return [each["id"] for each in done.items]


def test_results_shows_the_newest_oldest_first_and_says_when_there_are_more(run, bus):
    for number in range(60):
        add_result(bus, str(number))
    done = run("results", "--json")
    assert ids(done) == [str(number) for number in range(10, 60)]
    assert "--limit 0" in done.stderr
    assert len(run("results", "--limit", 0, "--json").items) == 60


def test_since_and_until_take_durations_and_times(run, bus):
    add_result(bus, "old", at="1767605400000-0")
    add_result(bus, "new")
    assert ids(run("results", "--since", "1h", "--json")) == ["new"]
    assert ids(run("results", "--until", "2026-01-05T09:30:00Z", "--json")) == ["old"]
    assert ids(run("results", "--since", "1767605401", "--json")) == ["new"]
    assert "--since" in run("results", "--since", "lately", status=2).stderr


@pytest.mark.parametrize("options", [(), ("--id", "a")])
def test_users_text_reaches_the_terminal_only_as_text(run, bus, options):
    trick = "\x1b]0;title\x07\r\nallowed\u202e"
    add_result(bus, "a", name=trick, source=trick, status="blocked", reason=trick, data={trick: trick * 9})
    shown = run("results", *options).stdout
    assert not {*"\x1b\x07\r\u202e"} & {*shown} and "\nallowed" not in shown
    assert r"\x1b]0;title" in shown


def test_follow_prints_each_result_as_it_comes_and_ends_quietly(bus):
    add_result(bus, "before")
    command = [*HOOKBUS, "results", "--follow", "--json", "--url", bus.url, "--namespace", bus.namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["id"] == "before"
            add_result(bus, "after")
            assert json.loads(process.stdout.readline())["id"] == "after"
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30), process.returncode) == ((b"", b""), 0)
        finally:
            process.kill()


def test_a_freeze_of_a_bus_that_no_worker_serves_says_so(run):
    assert "--namespace" in run("freeze").stderr


@pytest.mark.parametrize("command", ["freeze", "unfreeze"])
def test_a_source_that_is_not_utf_8_is_refused(run, command):
    assert "not UTF-8" in run(command, "caf\udce9", status=2).stderr


def test_with_no_worker_publish_has_no_verdict_and_gives_up_on_a_long_file(run, bus, tmp_path):
    assert "expired" in run("publish", "call", "--timeout", "200ms", status=3).stdout
    (path := tmp_path / "events.json").write_text(json.dumps([{"name": "call"}] * 1000))
    done = run("publish", "--file", path, "--timeout", "100ms", "--json", status=3)
    assert len(done.items) == 1000 and all(each["blocked"] for each in done.items)
    assert done.items[-1]["reason"].startswith("Not sent")
    assert bus.redis.xlen(bus.shards[0].waiting) < 200


@pytest.mark.parametrize(
    "command", ["status", "results", "dlq list", "reviews list", "freeze", "limits", "publish a --no-wait"]
)
def test_with_no_bus_a_command_says_so_and_hides_the_password(run, command):
    port = free_port()
    options = ["--timeout", "100ms"] if "publish" in command else []
    done = run(*command.split(), *options, url=f"redis://:hunter2@127.0.0.1:{port}", status=3)
    assert f"127.0.0.1:{port}" in done.stderr and "hunter2" not in done.output


@pytest.mark.parametrize(
    "arguments",
    [[], ["a", "--file", "x"], ["--file", "nowhere"], ["a", "--data", "{"], ["a", "--data", "[]"], [""]],
)
def test_publish_refuses_wrong_use(run, arguments):
    assert "Error" in run("publish", *arguments, status=2).stderr


def test_limits_are_set_in_their_own_units_and_on_record(run, bus):
    run("limits", "event_bytes=1.5MiB", "results-age=30d", "dead_entries=20,000", "dead_bytes=5 MB")
    run("limits", "dead_entries=default")
    values = {each["name"]: each["value"] for each in run("limits", "--json").items}
    names = ("event_bytes", "results_age", "dead_entries", "dead_bytes")
    assert [values[name] for name in names] == [1_572_864, 2_592_000, 10_000, 5_000_000]
    act = bus.redis.xrevrange(bus.keys.acts, count=1)[0][1]
    assert json.loads(act[b"details"]) == {
        "before": {"dead_entries": 20_000},
        "after": {"dead_entries": 10_000},
    }


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("event_byte=1", "Did you mean event_bytes?"),
        ("event_bytes", "NAME=VALUE"),
        ("event_bytes=1,5MiB", "a size"),
        ("event_bytes=9TiB", "must be from"),
        ("dead_entries=1.5", "a whole number"),
        ("results_age=forever", "not a duration"),
    ],
)
def test_a_bad_limit_changes_none(run, bus, change, said):
    assert said in run("limits", "event_depth=50", change, status=2).stderr
    assert bus.limits.event_depth == 100
