"""What users stored with each release opens whole, and is acted on, in today's code."""

import json
import shutil
import sys

import pytest

from hookbus import Event, Producer, ResultReader
from hookbus.adapters.hosts.config import HookConfig, read_saved
from hookbus.bus.bus import Bus
from tests.compatibility.dumps import restore
from tests.compatibility.take_sample import ADMIN_TOKEN, HOME, PACKAGES, PYTHON, SAMPLES, refund
from tests.support import RedisServer, wait_until
from tests.support.docs import ROOT
from tests.support.gateways import start_gateway

THE_DAY = {
    "changed": "allowed",
    "counted": "allowed",
    "charged": "allowed",
    "broke": "allowed",
    "seen": "allowed",
    "dead": "failed",
    "undecided": "pending",
    "approved": "pending",
}


@pytest.fixture(params=sorted(each.parent.name for each in SAMPLES.glob("*/bus.jsonl")))
def sample(request, tmp_path):
    return shutil.copytree(SAMPLES / request.param, tmp_path / "sample")


@pytest.fixture
def bus(tmp_path):
    """On a server of its own, since a sample has the default namespace."""
    with RedisServer(tmp_path) as server, Bus(server.url) as bus:
        yield bus


@pytest.fixture
def agent(sample, bus, start_worker):
    """The sample's own agent, on its bus as it would be a minute and a half later, with today's worker."""
    restore(bus, (sample / "bus.jsonl").read_text(), age=90)
    start_worker(sample / "policy")
    with Producer(bus.url, namespace=bus.namespace, source="billing-agent", timeout=30) as agent:
        yield agent


@pytest.fixture
def listed(cli):
    def run(*arguments):
        done = cli(*arguments, "--json")
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]

    return run


def test_the_records_and_the_operators_settings_are_whole(sample, bus, listed):
    restore(bus, (sample / "bus.jsonl").read_text(), age=90)
    results = listed("results", "--limit", 0)
    assert {each["id"]: each["status"] for each in results} == THE_DAY
    assert results[0]["original"]["text"].startswith("a draft for [email:")
    assert results[0]["data"] == results[0]["original"] | {"stamped": True}
    assert results[0]["shadowed"] == ["no-drafts"]
    [letter] = listed("dlq", "list")
    assert "the ledger is down" in letter["attempts"][0]["error"]
    assert [each["data"]["params"] for each in listed("reviews", "list")] == [{"amount": 600}]
    assert bus.limits.dead_entries == 77


def test_unfinished_events_are_finished_and_a_dead_letter_runs_again(agent, bus, cli):
    assert agent.result("emitted", wait=30).data == {"text": "while no worker ran", "stamped": True}
    assert agent.result("too-late", wait=30).status == "expired"
    retried = agent.result("retrying", wait=30)
    assert (retried.status, retried.retries, retried.data) == ("allowed", 1, {"row": 2, "synced": True})
    assert cli("dlq", "retry", "dead").returncode == 0
    wait_until(lambda: agent.result("dead").data == {"row": 1, "synced": True})
    with ResultReader(bus.url, namespace=bus.namespace, group="warehouse") as reader:
        assert {reader.read(30).id for _ in range(4)} == {"emitted", "too-late", "retrying", "dead"}


def test_state_verdicts_freezes_and_registered_hooks_still_hold(agent):
    def blocked_by(*arguments, **more):
        return agent.publish(Event(*arguments, **more)).blocked_by

    assert blocked_by("export", id="counted") is None  # the remembered verdict
    assert blocked_by("export") == "one-export"
    assert [blocked_by("spend", {"amount": amount}) for amount in (29.6, 29.5)] == ["budget", None]
    assert blocked_by("before_tool_call", {"tool": "lookup"}) == "breaker"
    assert [blocked_by("send", session=day) for day in ("monday", "friday")] == [None, "read-first"]
    assert blocked_by("note", source="runaway-agent") == "freeze"
    assert blocked_by("wipe") == "no-wipes"


def test_tokens_reviews_and_masking_tags_still_hold(agent, bus, tmp_path):
    assert [agent.publish(refund(700)).status for _ in range(2)] == ["allowed", "pending"]
    review_id = agent.publish(refund(600)).review_id
    assert review_id == agent.result("undecided").review_id
    with start_gateway(bus, tmp_path) as gateway:
        gateway.client(ADMIN_TOKEN).post(f"/api/reviews/{review_id}/approve", json={}).raise_for_status()
    assert agent.publish(refund(600)).status == "allowed"
    agent.publish(Event("note", {"text": "a draft for billing@example.com, 你好"}, id="again"))
    assert agent.result("again").data == agent.result("changed").data


def test_the_archive_verifies_goes_on_and_can_be_backtested(sample, bus, cli, listed):
    restore(bus, (sample / "bus.jsonl").read_text().replace(HOME, str(sample)))
    assert cli("archive", sample / "archive", "--verify").returncode == 0
    assert cli("freeze").returncode == 0
    assert "0 results and 2 admin acts" in cli("archive", sample / "archive", "--once").stderr
    assert cli("archive", sample / "archive", "--verify").returncode == 0
    replayed = listed("backtest", sample / "policy/hooks.yaml", "--archive", sample / "archive")
    assert {each["id"]: each["status"] for each in replayed} == THE_DAY | {"dead": "allowed"}


def test_the_policy_passes_its_own_examples(sample, cli):
    done = cli("test", sample / "policy/hooks.yaml")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("host", ["claude-code", "codex", "gemini", "copilot"])
def test_an_installed_hook_finds_its_gateway_and_can_be_uninstalled(sample, cli, host):
    home = sample / "home"
    for file in home.rglob("*.json"):
        text = file.read_text().replace(HOME, str(home)).replace(PYTHON, sys.executable)
        file.write_text(text.replace(PACKAGES, str(ROOT)))
    saved = read_saved(home / f".config/hookbus/hosts/{host}.json")
    assert HookConfig(saved).address() == ("http://127.0.0.1:8750", "hb_" + "b" * 43)
    done = cli("uninstall", host, env={"HOME": str(home), "XDG_CONFIG_HOME": str(home / ".config")})
    assert f"Removed the hook from {saved['file']}" in done.stdout
