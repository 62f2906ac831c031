"""`install --fallback`: judging on this machine while the gateway is away, and handing over afterwards."""

import json
import socket
import stat
from pathlib import Path

import pytest

from hookbus.adapters.hosts import spool
from hookbus.adapters.hosts.config import HookConfig, HookError, read_saved, saved_path
from hookbus.cli.fallback import judge
from tests.hosts import samples
from tests.hosts.mock_gateway import response, verdict
from tests.hosts.samples import reason_denied

POLICY = """
version: 1
records: {drop: [data.params.note]}
hooks:
  - {name: no-reset, event: before_tool_call, use: shell, with: {deny: [git reset --hard]}}
  - {name: secrets, event: after_tool_call, use: redact, with: {kinds: [secrets], field: data.result}}
  - {name: interns, event: before_tool_call, match: {labels.role: intern, data.command: deploy}, use: block}
  - {name: maybe, event: before_tool_call, match: {data.command: clean}, use: block, mode: ask}
  - {name: finance, event: before_tool_call, match: {data.command: refund}, use: block, mode: review}
  - {name: strict, event: "*", match: {data.command: pay}, use: rate_limit, with: {limit: 5, per: 1m}}
  - name: lenient
    event: before_tool_call
    match: {data.command: search}
    use: rate_limit
    with: {limit: 5, per: 1m}
    on_error: continue
"""
DATABASE = "postgres://app:x7Kq2mVw9@db/shop"


def away(event):
    return b""


def shell(command):
    return samples.before("claude-code", arguments={"command": command}) | {"permission_mode": "default"}


@pytest.fixture
def policy(write):
    return write("~/hooks.yaml", POLICY)


@pytest.fixture
def call(install, installed_hook, policy):
    install("claude-code", "--fallback", policy)
    return lambda payload: installed_hook("claude-code", payload)


@pytest.fixture
def kept(call):
    return spool.Spool(path := saved_path("claude-code"), HookConfig(read_saved(path), installed=True))


def judged(policy, command, **params):
    data = {"tool": "Bash", "params": {"command": command, **params}, "kind": "shell", "command": command}
    return judge(
        str(policy), {"event_name": "before_tool_call", "data": data | {"cwd": "/srv", "home": "/home"}}
    )


def test_it_judges_here_says_so_and_hands_the_masked_records_over_once(call, kept, gateway, findings):
    gateway.reply = away
    assert "fallback policy" in call(samples.prompt("claude-code"))["systemMessage"]
    denied = reason_denied("claude-code", call(shell(f"psql {DATABASE} && git reset --hard")))
    assert "no-reset" in denied and "fallback policy" in denied
    assert "x7Kq2mVw9" not in samples.shown_to_model(
        "claude-code", call(samples.after("claude-code", DATABASE))
    )
    assert "x7Kq2mVw9" not in "".join(Path(path).read_text() for path in kept.records())
    assert stat.S_IMODE(Path(kept.folder).stat().st_mode) == 0o700 and "3 records" in findings("warning")

    gateway.reply, gateway.spool_status = verdict, 503
    assert call(shell("ls")) is None and len(kept.records()) == 3
    refused, gateway.spooled, gateway.spool_status = gateway.spooled, [], 200
    assert call(shell("ls")) is None and call(shell("ls")) is None
    assert gateway.spooled == refused and kept.records() == []
    assert [(each["status"], each["session"]) for each in refused] == [
        ("allowed", "s-1"),
        ("blocked", "s-1"),
        ("allowed", "s-1"),
    ]


@pytest.mark.parametrize(
    ("last_word", "words"),
    [
        (lambda event: verdict(event, "blocked", blocked_by="freeze", reason="Ask on-call"), "Ask on-call"),
        (lambda event: response(401, {"error": "The token was revoked"}), "revoked"),
    ],
)
def test_a_freeze_or_a_refused_token_outlasts_an_outage_until_the_gateway_lifts_it(
    call, kept, gateway, last_word, words
):
    for gateway.reply in (last_word, away):
        assert words in reason_denied("claude-code", call(shell("ls")))
    gateway.reply = verdict
    assert call(shell("ls")) is None and kept.identity() == {"source": None, "labels": {}}


def test_in_a_known_outage_a_gateway_that_takes_no_connection_is_not_waited_for(run, installed_hook, policy):
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        url = f"http://127.0.0.1:{full.getsockname()[1]}"
        run("install", "codex", "--gateway", url, "--token", "hb_1", "--fallback", policy, "--timeout", "10m")
        spool.Spool(path := saved_path("codex"), HookConfig(read_saved(path), installed=True)).note_outage()
        assert installed_hook("codex", samples.before("codex")) is None


def test_a_spool_that_cannot_be_written_denies_in_an_outage_and_only_then(call, kept, gateway):
    Path(kept.folder).parent.parent.mkdir(parents=True)
    Path(kept.folder).parent.touch()
    assert call(shell("ls")) is None
    gateway.reply = away
    assert "Cannot write in" in reason_denied("claude-code", call(shell("ls")))


def test_the_labels_that_the_gateway_last_gave_still_apply(call, gateway):
    gateway.reply = lambda event: verdict(event, source="laptop-7", labels={"role": "intern"})
    call(shell("ls"))
    gateway.reply = away
    assert "interns" in reason_denied("claude-code", call(shell("deploy")))


def test_the_user_can_still_be_asked_but_a_review_cannot_be_had(call, kept, gateway):
    gateway.reply = away
    assert call(shell("clean"))["hookSpecificOutput"]["permissionDecision"] == "ask"
    assert "must wait for the gateway" in reason_denied("claude-code", call(shell("refund")))
    assert [json.loads(Path(path).read_text())["status"] for path in kept.records()] == ["pending", "blocked"]


def test_hooks_that_need_the_bus_fail_as_their_on_error_says(policy):
    strict, lenient = (judged(policy, command)[0] for command in ("pay", "search"))
    assert (strict["blocked"], strict["blocked_by"], lenient["blocked"]) == (True, "strict", False)


def test_a_record_follows_the_policys_rules_and_is_cut_to_size(policy):
    verdict, record = judged(policy, "ls", note="private", text="word " * 100_000)
    assert verdict["data"]["params"]["note"] == "private" and "note" not in record["data"]["params"]
    assert record["truncated"] and len(json.dumps(record)) < 20_000


def test_a_full_spool_refuses_and_a_long_one_goes_over_in_batches(call, kept, gateway, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda file: None)
    monkeypatch.setattr(spool, "MOST_RECORDS", 250)
    for number in range(250):
        kept.add({"id": number})
    with pytest.raises(HookError, match="250 records"):
        kept.identity()
    call(shell("ls"))
    assert [each["id"] for each in gateway.spooled] == [*range(250)] and len(gateway.requests) == 1 + 3


def test_a_broken_policy_is_refused_by_install_and_later_denies(run, call, policy, gateway, findings):
    policy.write_text("version: 1\nhooks: [{name: a}]")
    assert "hooks.yaml:2" in run("install", "claude-code", "--fallback", policy).stderr
    assert "fallback policy cannot be used" in findings("problem")
    gateway.reply = away
    assert "fallback policy cannot be used" in reason_denied("claude-code", call(shell("ls")))


def test_it_does_not_go_with_failing_open(run, policy):
    assert "Give one" in run("install", "codex", "--fallback", policy, "--fail-open").stderr
