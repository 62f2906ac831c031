"""A policy's own patterns, in all that people get to read."""

import json

import pytest

from hookbus import Event, Handler, HookManager, load_policy
from hookbus.errors import ConfigError
from hookbus.handlers.redact import Redact
from hookbus.handlers.toolkit.context import Context

POLICY = r"""
version: 1
records: {patterns: ['ACME-\d+']}
hooks:
  - {name: log, event: "*", use: audit}
  - {name: clean, event: after_tool_call, use: redact, with: {patterns: 'EMP-\d+'}}
  - {name: ask, event: before_tool_call, use: block, mode: review}
"""


def test_they_are_masked_in_originals_reviews_and_logs(tmp_path, start_worker, producer, cli):
    (tmp_path / "hooks.yaml").write_text(POLICY)
    worker = start_worker(tmp_path / "hooks.yaml")
    cleaned = producer.publish(Event("after_tool_call", {"result": "EMP-204817 has ACME-555"}))
    producer.publish(Event("before_tool_call", {"params": ["EMP-204817", "ACME-555"]}))
    assert cleaned.data["result"].endswith("] has ACME-555")
    records = cli("results", "--json").stdout
    assert json.loads(records.splitlines()[0])["original"]["result"].count("[custom:") == 2
    for text in (records, cli("reviews", "list", "--json").stdout, worker.log_path.read_text()):
        assert "[custom:" in text and "EMP-204817" not in text and "ACME-555" not in text


def test_a_redact_handler_in_python_adds_its_own():
    hooks = HookManager(patterns=["a+"])
    hooks.register(Handler("clean", "*", Redact(Context("clean"), patterns=["b+", "a+"])))
    assert hooks.patterns == ("a+", "b+")


def test_a_bad_pattern_is_refused_with_its_line_and_a_new_one_makes_a_new_policy(tmp_path):
    def load(pattern):
        (tmp_path / "hooks.yaml").write_text(f"version: 1\nhooks: []\nrecords: {{patterns: ['{pattern}']}}")
        return load_policy(tmp_path / "hooks.yaml")

    assert load("a+").policy != load("b+").policy
    with pytest.raises(ConfigError, match=r"hooks.yaml:3: .*RE2"):
        load("(?<=a)b")
