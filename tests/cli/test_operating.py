"""The operator's commands, against one real worker."""

import json
import os
import pty
import subprocess
import uuid
from contextlib import suppress
from pathlib import Path

import pytest

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from tests.support import wait_until
from tests.support.workers import HOOKBUS, WorkerProcess

HOOKS = f"{Path(__file__).with_name('operated_hooks.py')}:hooks"


@pytest.fixture(scope="module")
def bus(redis_url, tmp_path_factory):
    with Bus(redis_url, uuid.uuid4().hex) as bus:
        log_path = tmp_path_factory.mktemp("worker") / "log"
        worker = WorkerProcess(bus, HOOKS, "--retries", 1, "--retry-delay", "1ms", log_path=log_path)
        try:
            worker.wait_until_ready()
            yield bus
        finally:
            worker.kill()


def write_events(folder, lines):
    path = folder / "events.jsonl"
    path.write_text("\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines))
    return path


def test_publish_shows_the_verdict_and_exits_by_it(run):
    assert "allowed" in run("publish", "call", "--data", '{"user": "admin"}').stdout
    options = (
        "--data",
        '{"user": "guest"}',
        "--source",
        "a",
        "--session",
        "s",
        "--label",
        "team=x",
        "--json",
    )
    (result,) = run("publish", "call", *options, status=1).items
    assert (result["blocked_by"], result["reason"]) == ("permission", "staff only")
    assert (result["source"], result["session"], result["labels"]) == ("a", "s", {"team": "x"})


def test_no_wait_prints_the_id_under_which_the_result_appears(run):
    event_id = run("publish", "call", "--no-wait").stdout.strip()
    assert "permission: passed" in wait_until(lambda: run("results", "--id", event_id).stdout)


def test_a_file_is_one_batch_with_its_results_in_order_and_a_bad_line_costs_only_itself(run, tmp_path):
    lines = [{"name": "call", "data": {"user": "guest" if n % 3 else "admin", "n": n}} for n in range(150)]
    lines[70:72] = ["{oops", {"name": "call", "data": {"n": 1 << 70}}]
    done = run("publish", "--file", write_events(tmp_path, lines), "--json", "--timeout", 60, status=2)
    assert [each["line"] for each in done.items] == [*range(1, 151)]
    expected = ["invalid" if n in (70, 71) else "blocked" if n % 3 else "allowed" for n in range(150)]
    assert [each["status"] for each in done.items] == expected
    assert "line 71: This is not JSON" in done.stderr and "line 72: data.n" in done.stderr
    assert "98 blocked, 50 allowed, 2 invalid" in done.stderr
    (batch_id,) = {each["batch_id"] for each in done.items}
    assert len(run("results", "--batch", batch_id, "--limit", 0, "--json").items) == 148


@pytest.mark.parametrize("option", ["--in-order", "--no-wait"])
def test_a_file_can_go_one_event_at_a_time(run, tmp_path, option):
    source, lines = (
        uuid.uuid4().hex,
        [{"name": "call", "id": f"e{n}", "data": {}, "remark": 1} for n in range(9)],
    )
    done = run("publish", "--file", write_events(tmp_path, lines), option, "--source", source)
    assert "left out: remark" in done.stderr
    recorded = wait_until(lambda: (found := run("results", "--source", source, "--json").items)[8:] and found)
    ids = [each["id"] for each in recorded]
    assert (ids if option == "--in-order" else sorted(ids)) == [line["id"] for line in lines]


def test_a_terminal_gets_a_progress_bar_and_standard_output_stays_clean(bus, tmp_path):
    command = [*HOOKBUS, "publish", "--json", "--url", bus.url, "--namespace", bus.namespace, "--file"]
    ours, theirs = pty.openpty()
    path = write_events(tmp_path, [{"name": "call"}] * 3)
    done = subprocess.run([*command, path], stdout=subprocess.PIPE, stderr=theirs, check=True)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while more := terminal.read(4096):
            shown += more
    assert b"###] 100%  3 events" in shown
    assert [json.loads(line)["status"] for line in done.stdout.splitlines()] == ["allowed"] * 3


def test_a_dead_letter_is_listed_masked_shown_with_its_attempts_and_run_again(run, producer, tmp_path):
    data = {"outbox": str(tmp_path / "outbox"), "to": "ann@example.com"}
    for event_id in ("m1", "m2", "m3"):
        assert producer.publish(Event("mail", data, id=event_id)).status == "failed"
    listed, shown = run("dlq", "list").stdout, run("dlq", "show", "m1").stdout
    assert "no outbox for [email:" in listed and "ann@" not in listed + shown
    assert shown.count("send: OSError") == 2
    assert "3 events failed for good" in run("status").stdout

    (tmp_path / "outbox").mkdir()
    assert "the id nope" in run("dlq", "retry", "nope", "m1", status=2).stderr
    results = wait_until(lambda: (found := run("results", "--id", "m1", "--json").items)[1:] and found)
    assert [each["status"] for each in results] == ["failed", "allowed"]
    run("dlq", "drop", status=2)
    assert run("dlq", "drop", "--all", "--source", "another", "--json").items == []
    assert [each["id"] for each in run("dlq", "drop", "--all", "--json").items] == ["m2", "m3"]
    assert run("dlq", "list", "--json").items == []


@pytest.mark.parametrize("act", ["drop", "retry"])
def test_an_id_that_two_agents_used_needs_a_source(run, bus, tmp_path, act):
    outbox = tmp_path / "outbox"
    for source in ("ann", "bob"):
        with Producer(bus.url, namespace=bus.namespace, source=source, timeout=30) as agent:
            assert agent.publish(Event("mail", {"outbox": str(outbox)}, id=act)).status == "failed"
    outbox.mkdir()
    assert "--source" in run("dlq", act, act, status=2).stderr
    for source in ("ann", "bob"):
        assert [each["source"] for each in run("dlq", act, act, "--source", source, "--json").items] == [
            source
        ]


def test_nothing_in_a_call_hides_from_its_reviewer(run, producer):
    data = {"text": "Grüße\U000e006f\u200b\u3164\U000e0101"}
    review_id = producer.publish(Event("refund", data)).review_id
    shown = run("reviews", "show", review_id).stdout
    run("reviews", "reject", review_id)
    assert r"Grüße\U000e006f\u200b\u3164\U000e0101" in shown


def test_a_review_is_listed_shown_and_approved_for_one_call(run):
    call = ("publish", "refund", "--data", '{"amount": 900, "password": "x7Kq2mVw9z"}', "--json")
    review_id = run(*call, status=1).items[0]["review_id"]
    assert [each["review_id"] for each in run("reviews", "list", "--json").items] == [review_id]
    assert "1 call to decide" in run("status").stdout
    shown = run("reviews", "list").stdout + run("reviews", "show", review_id).stdout
    assert "second_look: a large refund" in shown and "900" in shown and "x7Kq" not in shown
    run("reviews", "approve", review_id)
    assert "it is approved" in run("reviews", "reject", review_id, status=2).stderr
    run(*call)

    again = run(*call, status=1).items[0]["review_id"]
    run("reviews", "reject", again, "--note", "Offer a voucher")
    assert "Offer a voucher" in run(*call, status=1).items[0]["reason"]
    assert "no review" in run("reviews", "show", "nope", status=2).stderr


def test_a_freeze_of_a_mistyped_name_holds_and_says_that_the_name_is_unknown(run, producer):
    producer.publish(Event("call"))
    assert "no event of test-agnet is on record" in run("freeze", "test-agnet").stderr
    assert "Warning: test-agnet is frozen" in run("status").stdout


def test_a_freeze_blocks_an_agent_until_that_freeze_is_lifted(run, producer):
    producer.publish(Event("call"))
    assert run("freeze", "test-agent", "--reason", "under repair").stderr == ""
    assert "under repair" in wait_until(lambda: producer.publish(Event("call")).reason)
    assert "Warning: test-agent is frozen" in run("status").stdout
    assert "test-agent is still frozen" in run("unfreeze").stderr
    assert run("unfreeze", "test-agent", "--json").items == [
        {"source": "test-agent", "lifted": True, "frozen": False}
    ]
    wait_until(lambda: not producer.publish(Event("call")).blocked)


def test_status_shows_the_workers_and_their_handlers(run):
    (found,) = run("status", "--json").items
    (worker,) = found["workers"]
    assert [handler["name"] for handler in worker["handlers"]] == ["permission", "second_look", "send"]
    shown = run("status").stdout
    assert str(worker["pid"]) in shown and "second_look" in shown and " at 0x" not in shown
