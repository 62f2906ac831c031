"""Masking as a user meets it: a real worker, and the records read back through the commands."""

import json

from hookbus import Event
from tests.masking.samples import GITHUB_TOKEN, OPENAI_KEY, shown

POLICY = """
version: 1
records: {keep: [data.params.support]}
hooks:
  - {name: log, event: "*", use: audit}
  - {name: clean, event: after_tool_call, use: redact}
  - {name: broken, event: agent_stop, use: "failing:connect"}
"""
FAILING = """
def connect(event):
    raise ConnectionError(f"401 for {event.data['note']}")
"""


def test_secrets_reach_the_tool_and_no_record_log_or_listing(tmp_path, start_worker, producer, cli):
    (tmp_path / "hooks.yaml").write_text(POLICY)
    (tmp_path / "failing.py").write_text(FAILING)
    worker = start_worker(tmp_path / "hooks.yaml", "--retries", 0)
    params = {"steps": [{"env": {"A": OPENAI_KEY}}], "to": "a@example.com", "support": "help@example.com"}

    call = producer.publish(Event("before_tool_call", {"params": params}))
    result = producer.publish(Event("after_tool_call", {"result": "a@example.com"}))
    failure = producer.publish(Event("agent_stop", {"note": GITHUB_TOKEN}))

    assert call.data == {"params": params}
    assert failure.status == "failed"
    listed = cli("results", "--json").stdout
    records = {record["id"]: record for record in map(json.loads, listed.splitlines())}
    recorded = records[call.id]["data"]["params"]
    assert (recorded["to"], recorded["support"]) == (result.data["result"], "help@example.com")
    assert "401 for [api_key]" in shown(records[failure.id]["error"])
    for text in (listed, cli("dlq", "show", failure.id).stdout, worker.log_path.read_text()):
        assert "[api_key]" in shown(text)
        assert not [secret for secret in (OPENAI_KEY, GITHUB_TOKEN, "a@example.com") if secret in text]
