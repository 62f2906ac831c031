"""`mode: ask`: the host's own prompt where there is one, and an ordinary review everywhere else."""

import json
import os
import pty
import subprocess
import sys

import pytest

from hookbus.adapters.hosts.edits import this_program
from tests.hosts import samples
from tests.hosts.mock_gateway import verdict
from tests.hosts.samples import reason_denied

ASK = {"status": "pending", "ask": True, "review_id": "r-9", "blocked_by": "careful", "reason": "It is old"}
CALL = samples.before("claude-code") | {"permission_mode": "default"}


@pytest.fixture(autouse=True)
def asking(gateway):
    gateway.reply = lambda event: verdict(event, **ASK)


def offers_to_ask(gateway):
    return ["Hookbus-Can-Ask" in headers for headers in gateway.headers]


def test_claude_code_asks_its_user_at_once_and_gives_the_reason(hook, gateway):
    answer = hook("claude-code", CALL, "--review-wait=1m", gateway=gateway)["hookSpecificOutput"]
    assert (
        answer["permissionDecision"] == "ask" and "(careful): It is old" in answer["permissionDecisionReason"]
    )
    assert offers_to_ask(gateway) == [True]


@pytest.mark.parametrize(
    ("host", "payload", "variables"),
    [
        ("claude-code", CALL, {"CLAUDE_CODE_SESSION_ATTENDED": "0"}),
        ("claude-code", CALL | {"permission_mode": "dontAsk"}, {}),
        ("claude-code", CALL | {"permission_mode": "some new mode"}, {}),
        ("codex", samples.before("codex") | {"permission_mode": "default"}, {}),
        ("opencode", samples.before("opencode"), {}),
        ("cursor", samples.before("cursor"), {}),
    ],
)
def test_with_no_prompt_it_is_an_ordinary_review(install, installed_hook, gateway, host, payload, variables):
    install(host)
    assert "review r-9" in reason_denied(host, installed_hook(host, payload, **variables))
    assert offers_to_ask(gateway) == [False]


def test_a_review_that_is_not_the_users_to_decide_is_never_put_to_them(hook, gateway):
    gateway.reply = lambda event: verdict(event, **ASK | {"ask": False})
    assert "review r-9" in reason_denied("claude-code", hook("claude-code", CALL, gateway=gateway))


def test_a_call_that_hooks_changed_goes_to_the_reviewers_as_a_yes_would_run_the_original(hook, gateway):
    gateway.reply = lambda event: verdict({"data": {"params": {"command": "make lint"}}}, **ASK)
    assert "review r-9" in reason_denied("claude-code", hook("claude-code", CALL, gateway=gateway))
    assert offers_to_ask(gateway) == [True, False]


def test_an_outage_on_the_way_to_the_reviewers_does_not_fail_open(hook, gateway):
    gateway.reply = lambda event: b"" if len(gateway.events) > 1 else verdict(event, **ASK)
    assert "review r-9" in reason_denied(
        "qwen", hook("qwen", samples.before("qwen"), "--fail-open", gateway=gateway)
    )


@pytest.mark.skipif(sys.platform != "linux", reason="it uses setsid")
@pytest.mark.parametrize(
    ("flags", "is_piped", "decision"),
    [([], False, "ask"), (["--prompt=Go"], False, "deny"), ([], True, "deny")],
)
def test_gemini_is_asked_only_when_a_person_sits_at_it(gateway, write, flags, is_piped, decision):
    payload = write("payload", samples.before("gemini"))
    host = write("gemini", f"cat {payload} | {' '.join(this_program())} hook gemini | cat > answer")
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": subprocess.DEVNULL if is_piped else theirs}
    env = os.environ | {"HOOKBUS_GATEWAY": gateway.url}
    subprocess.run(["setsid", "--wait", "--ctty", "sh", host, *flags], env=env, check=True, **streams)
    os.close(ours), os.close(theirs)
    assert json.loads(host.with_name("answer").read_text())["decision"] == decision
    assert offers_to_ask(gateway) == ([True] if decision == "ask" else [True, False])


def test_a_call_that_ran_after_the_question_is_marked_as_approved_once(hook, gateway):
    hook("claude-code", CALL, gateway=gateway)
    gateway.reply = verdict
    other, same = samples.after("claude-code", arguments={"command": "ls"}), samples.after("claude-code")
    for payload in (other, same | {"session_id": "s-2"}, same, same):
        hook("claude-code", payload, gateway=gateway)
    assert [event["data"].get("approved") for event in gateway.events[1:]] == [None, None, True, None]
