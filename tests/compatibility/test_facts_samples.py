"""Recorded facts, and a session's account on the agent's machine, as version 0.2 writes them."""

import json
import shutil
from importlib.resources import files
from pathlib import Path

from hookbus import Event, load_policy
from hookbus.adapters.facts.account import Account

SAMPLES = Path(__file__).parent / "samples/0.2/facts"


def test_recorded_facts_still_decide():
    calls = map(json.loads, (SAMPLES / "calls.jsonl").read_text().splitlines())
    with load_policy(str(files("hookbus.policy") / "starter.yaml")) as hooks:
        stopped = [hooks.publish(Event("before_tool_call", data)).blocked for data in calls]
    assert stopped == [False, False, False, True]  # by their text alone, each would go the other way


def test_an_account_opens_with_its_journal(tmp_path):
    shutil.copytree(SAMPLES, tmp_path / "sessions")
    account = Account.open(str(tmp_path / "sessions/s1"), str(tmp_path))
    assert account.is_older("/home/dev/shop/notes/todo.md")
    assert account.is_uncommitted("/home/dev/shop/src/app.py")
    assert account.was_moved("/home/dev/shop/old/a.md")
