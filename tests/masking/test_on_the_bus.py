"""Masking as a user meets it: a real worker, and the records read back through the commands."""

import json

import pytest

from hookbus import Event
from hookbus.bus.reviews import find_review
from tests.masking.samples import GITHUB_TOKEN, OPENAI_KEY, shown
from tests.support import wait_until

POLICY = """
version: 1
records: {keep: [data.params.support], drop: [data.content]}
hooks:
  - {name: log, event: "*", use: audit}
  - {name: clean, event: after_tool_call, use: redact}
  - {name: broken, event: agent_stop, use: "failing:connect"}
"""
LABELS = {GITHUB_TOKEN: "x", "a@example.com": "y"}
FAILING = """
def connect(event):
    raise ConnectionError(f"401 for {event.data['note']}")
"""


def test_secrets_reach_the_tool_and_no_record_log_or_listing(tmp_path, start_worker, producer, cli):
    (tmp_path / "hooks.yaml").write_text(POLICY)
    (tmp_path / "failing.py").write_text(FAILING)
    worker = start_worker(tmp_path / "hooks.yaml", "--retries", 0)
    params = {"steps": [{"env": {"A": OPENAI_KEY}}], "to": "a@example.com", "support": "help@example.com"}

    call = producer.publish(Event("before_tool_call", {"params": params}, labels=LABELS))
    result = producer.publish(Event("after_tool_call", {"result": "a@example.com"}))
    prompt = producer.publish(Event("message_received", {"content": "My salary is low."}))
    failure = producer.publish(Event("agent_stop", {"note": GITHUB_TOKEN}, labels=LABELS))

    assert call.data == {"params": params}
    assert prompt.data == {"content": "My salary is low."}
    assert failure.status == "failed"
    listed = cli("results", "--json").stdout
    records = {record["id"]: record for record in map(json.loads, listed.splitlines())}
    recorded = records[call.id]["data"]["params"]
    assert (recorded["to"], recorded["support"]) == (result.data["result"], "help@example.com")
    assert "401 for [api_key]" in shown(records[failure.id]["error"])
    for text in (listed, cli("dlq", "show", failure.id).stdout, worker.log_path.read_text()):
        assert "[api_key]" in shown(text)
        assert not [
            secret for secret in (OPENAI_KEY, GITHUB_TOKEN, "a@example.com", "salary") if secret in text
        ]


@pytest.mark.parametrize(
    ("command", "seen"),
    [
        ("export DB_PASSWORD=x1y2z3;./wipe.sh", "export DB_PASSWORD=[password];./wipe.sh"),
        ("echo password=x1y2z3>app.conf", "echo password=[password]>app.conf"),
        ("TOKEN=abc123XYZ;R3b00t", "TOKEN=[secret];[secret]"),
        ("password: |\n  a1b2c3d4\n  reboot", "password: |\n  [password]\n[password]"),
    ],
)
def test_a_secret_hides_no_command_from_a_reviewer(tmp_path, start_worker, producer, bus, command, seen):
    (tmp_path / "hooks.yaml").write_text(
        "version: 1\nhooks: [{name: ask, event: call, use: block, mode: review}]"
    )
    start_worker(tmp_path / "hooks.yaml")
    review = find_review(bus, producer.publish(Event("call", {"command": command})).review_id)
    assert shown(review.call.data["command"]) == seen


def test_status_shows_no_key_that_a_policy_quotes(tmp_path, start_worker, cli):
    long_key = OPENAI_KEY + "Zq7x" * 30
    policy = (
        f"version: 1\nhooks: [{{name: old-key, event: call, match: {{data.key: {long_key}}}, use: block}}]"
    )
    (tmp_path / "hooks.yaml").write_text(policy)
    start_worker(tmp_path / "hooks.yaml")
    (tmp_path / "hooks.yaml").write_text(
        policy.replace("use: block", f"use: block, when: '== {GITHUB_TOKEN}'")
    )

    status = wait_until(lambda: "not valid CEL" in (text := cli("status", "--json").stdout) and text)
    assert "data.key is '[api_key]" in shown(status)
    assert "Zq7x" not in status and GITHUB_TOKEN not in status
