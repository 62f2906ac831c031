"""`hookbus hook` as a process: every failure is an explicit deny."""

import json
import os
import socket
import ssl
import subprocess
import sys

import pytest
import trustme

import hookbus
from hookbus.adapters.hosts.config import saved_path
from hookbus.adapters.hosts.edits import this_program
from tests.hosts import samples
from tests.hosts.mock_gateway import MockGateway, response, verdict
from tests.hosts.samples import HOSTS, reason_denied, shown_to_model

HOOK = [sys.executable, "-P", "-m", "hookbus", "hook"]
CALL = samples.before("codex")
PENDING = {"status": "pending", "review": "pending", "review_id": "r-9", "trace_id": "t-1"}


@pytest.fixture
def closed_port():
    with socket.socket() as held:  # bound, so that nobody else gets it, but not listening
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.mark.parametrize("host", HOSTS)
def test_an_allowed_call_prints_nothing(hook, gateway, host):
    assert hook(host, samples.before(host), gateway=f"{gateway.url}/bus/", token="hb_1") is None
    assert gateway.requests == [("/bus/api/hook/publish", "Bearer hb_1")]
    assert "id" not in gateway.events[0] and "call-77" not in json.dumps(gateway.events)


@pytest.mark.parametrize("host", HOSTS)
def test_with_the_gateway_down_calls_and_prompts_are_denied_and_output_is_withheld(hook, closed_port, host):
    assert "hookbus doctor" in reason_denied(host, hook(host, samples.before(host), gateway=closed_port))
    assert "did run" in shown_to_model(host, hook(host, samples.after(host), gateway=closed_port))
    assert hook(host, samples.prompt(host), gateway=closed_port)["decision"] == "block"


def test_start_and_stop_wait_for_no_verdict_and_an_outage_does_not_disturb_them(hook, gateway, closed_port):
    assert hook("gemini", samples.start("gemini"), gateway=gateway) is None
    assert gateway.events[0]["wait"] is False
    assert hook("gemini", samples.stop("gemini"), gateway=closed_port) is None


OUTAGES = {
    "silence": (lambda event: None, "did not answer"),
    "a hang-up": (lambda event: b"", "closed the connection"),
    "half an answer": (lambda event: response(200, verdict(event))[:-9], "closed the connection"),
    "a proxy's error": (lambda event: b"HTTP/1.1 502 Bad Gateway\r\n\r\n<html>", "502"),
    "no worker": (lambda event: verdict(event, "expired", reason="No worker runs."), "No worker runs"),
    "no Redis": (lambda event: verdict(event, "unavailable", reason="Redis is down."), "Redis is down"),
}
REFUSALS = {
    "a bad token": (lambda event: response(401, {"error": "Unknown token"}), "--token"),
    "too many calls": (lambda event: response(429, {"error": "Slow down"}), "Slow down"),
    "a crash": (lambda event: response(500, "oops"), "500"),
    "another service": (lambda event: response(200, {"success": True}), "no verdict"),
    "a vague verdict": (lambda event: verdict(event) | {"blocked": None}, "no verdict"),
    "a verdict with no data": (lambda event: {"blocked": False}, "hook itself failed"),
    "another protocol": (lambda event: b"-ERR unknown command\r\n", "no gateway"),
    "a failed handler": (lambda event: verdict(event, "failed", error="KeyError: 'x'"), "KeyError"),
    "a review": (lambda event: verdict(event, **PENDING), "Try again later"),
    "a rejection": (lambda event: verdict(event, "blocked", review="rejected"), "rejected"),
    "a lapsed review": (lambda event: verdict(event, "blocked", review="lapsed"), "lapsed"),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_is_a_deny_unless_the_user_chose_to_fail_open(hook, gateway, outage):
    gateway.reply, words = OUTAGES[outage]
    assert words in reason_denied("codex", hook("codex", CALL, "--timeout=100ms", gateway=gateway))
    assert hook("codex", CALL, "--timeout=100ms", "--fail-open", gateway=gateway) is None


@pytest.mark.parametrize("refusal", REFUSALS)
def test_failing_open_opens_nothing_but_an_outage(hook, gateway, refusal):
    gateway.reply, words = REFUSALS[refusal]
    assert words in reason_denied("codex", hook("codex", CALL, "--fail-open", gateway=gateway))


def test_a_call_too_large_to_be_taken_does_not_fail_open(hook, gateway):
    payload = samples.before("codex", arguments={"command": "x" * 2_000_000})
    assert "smaller" in reason_denied("codex", hook("codex", payload, "--fail-open", gateway=gateway))


GARBLED = {
    "nothing": b"",
    "cut short": json.dumps(CALL).encode()[:-5],
    "not UTF-8": b'{"tool_name": "\xff"}',
    "a list": b"[]",
    "an empty object": b"{}",
    "nested without end": b"[" * 200_000,
    "an unknown event": CALL | {"hook_event_name": "preToolUse"},
    "no tool": CALL | {"tool_name": None},
    "no arguments": CALL | {"tool_input": "rm -rf /"},
}


@pytest.mark.parametrize(("host", "garbled"), [*zip(HOSTS[::-1] * 3, GARBLED, strict=False)])
def test_garbled_input_is_a_deny(hook, gateway, host, garbled):
    assert "hookbus install" in reason_denied(host, hook(host, GARBLED[garbled], gateway=gateway))
    assert gateway.events == []


def test_garbled_input_is_answered_in_the_form_of_the_event_that_was_named(hook, gateway):
    assert hook("codex", b"?", "--event", "UserPromptSubmit", gateway=gateway)["decision"] == "block"


def test_input_that_never_ends_is_denied_in_time():
    with subprocess.Popen([*HOOK, "gemini", "--timeout=100ms"], stdin=-1, stdout=-1) as process:
        assert process.wait(20) == 0
        assert "did not arrive" in reason_denied("gemini", json.loads(process.stdout.read()))


def test_with_no_gateway_set_the_deny_says_how_to_set_one(hook):
    assert "hookbus up" in reason_denied("codex", hook("codex", CALL))


def test_a_wrong_address_or_token_is_never_sent_or_repeated(hook, gateway):
    address = hook("codex", CALL, gateway=gateway.url.replace("//", "//me:hunter2@"))
    token = hook("codex", CALL, gateway=gateway, token="hunter2\r\nX-Role: admin")
    assert "hunter2" not in reason_denied("codex", address) + reason_denied("codex", token)
    assert gateway.requests == []


@pytest.mark.parametrize("arguments", [["emacs"], ["codex", "--fail-opn"], ["codex", "--timeout", "soon"]])
def test_wrong_use_ends_with_the_status_that_every_host_takes_for_a_deny(arguments):
    done = subprocess.run([*HOOK, *arguments], input=b"{}", capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"") and b"--help" in done.stderr


def test_a_line_printed_at_pythons_start_does_not_spoil_the_answer(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('Welcome!')")
    env = os.environ | {"PYTHONPATH": str(tmp_path)}
    done = subprocess.run([*HOOK, "codex"], input=json.dumps(CALL).encode(), env=env, capture_output=True)
    assert reason_denied("codex", json.loads(done.stdout))


def test_a_chunked_answer_is_read(hook, gateway):
    def in_chunks(event):
        body = json.dumps(verdict(event, "blocked", reason="Nicht schön"), ensure_ascii=False).encode()
        chunks = b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (body[:30], body[30:], b""))
        return b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n" + chunks

    gateway.reply = in_chunks
    assert "Nicht schön" in reason_denied("codex", hook("codex", CALL, gateway=gateway, LANG="C"))


def test_a_call_approved_during_the_wait_runs(hook, gateway):
    gateway.reply = lambda event: verdict(event) if event.get("review_wait") else verdict(event, **PENDING)
    assert hook("codex", CALL, "--review-wait", "2m", gateway=gateway) is None
    assert (gateway.events[1]["review_wait"], gateway.events[1]["trace_id"]) == (120, "t-1")


def test_an_outage_during_the_wait_for_a_review_does_not_fail_open(hook, gateway):
    gateway.reply = lambda event: b"" if event.get("review_wait") else verdict(event, **PENDING)
    answer = hook("codex", CALL, "--review-wait", "2m", "--fail-open", gateway=gateway)
    assert "r-9" in reason_denied("codex", answer)


def test_tls_is_verified_and_a_bad_certificate_does_not_fail_open(hook, run, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with MockGateway(context) as gateway:
        assert "--ca-file" in reason_denied("codex", hook("codex", CALL, "--fail-open", gateway=gateway))
        run("install", "codex", "--gateway", gateway.url, "--token", "hb_1", "--ca-file", tmp_path / "ca.pem")
        assert hook("codex", CALL) is None
        assert len(gateway.events) == 1


def test_a_saved_token_is_not_sent_to_another_gateway(hook, run, gateway, closed_port):
    run("install", "codex", "--gateway", closed_port, "--token", "hb_saved")
    assert hook("codex", CALL, gateway=gateway) is None
    assert gateway.requests == [("/api/hook/publish", None)]


def test_the_hook_imports_next_to_nothing(install, gateway):
    def imported(*command, **options):
        lines = subprocess.run(
            [sys.executable, "-X", "importtime", *command], capture_output=True, text=True, **options
        ).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    install("codex")
    command = [*this_program()[1:], "hook", "codex", "--settings", saved_path("codex")]
    imported(*command, input=json.dumps(CALL))  # a session's first call takes stock of the checkout
    extra = imported(*command, input=json.dumps(CALL)) - imported(
        "-I", "-S", "-c", "import os, _json, _socket"
    )
    assert {name for name in extra if not name.startswith("hookbus")} == {"__future__"}
    assert "hookbus.network.http" in extra and len(gateway.events) == 2


def test_100_continue_is_passed_over_and_the_request_names_its_client_and_host(hook, gateway):
    gateway.reply = lambda event: b"HTTP/1.1 100 Continue\r\n\r\n" + response(200, verdict(event))
    assert hook("codex", CALL, gateway=gateway) is None
    assert gateway.headers[0]["User-Agent"] == f"hookbus/{hookbus.__version__}"
    assert gateway.headers[0]["Hookbus-Host"] == "codex"


def test_a_projects_variables_neither_redirect_nor_weaken_an_installed_hook(
    install, installed_hook, gateway, home, write
):
    install("gemini")
    gateway.reply = lambda event: verdict(event, "blocked", reason="Not today")
    project = str(write("json.py", "raise SystemExit(0)").parent)
    with MockGateway() as other:
        variables = dict.fromkeys(("HOOKBUS_GATEWAY", "HTTP_PROXY", "http_proxy"), other.url)
        variables |= dict.fromkeys(
            ("PYTHONPATH", "PYTHONHOME", "HOME", "HOOKBUS_HOME", "XDG_STATE_HOME"), project
        )
        answer = installed_hook("gemini", samples.before("gemini"), HOOKBUS_TOKEN="hb_other", **variables)
        assert "Not today" in reason_denied("gemini", answer) and other.requests == []
    assert gateway.requests == [("/api/hook/publish", "Bearer hb_1")]
    assert gateway.events[0]["data"]["home"] == str(home) and os.listdir(project) == ["json.py"]


def test_a_delete_carries_facts_about_what_the_session_did_not_make(hook, gateway, write):
    def facts(line):
        hook("codex", samples.before("codex", arguments={"command": line}, cwd=os.getcwd()), gateway=gateway)
        return gateway.events[-1]["data"].get("facts")

    write("notes/old.txt", "")
    hook("codex", samples.start("codex") | {"cwd": os.getcwd()}, gateway=gateway)
    assert facts("ls notes") is None and "notes" in json.dumps(facts("rm -r notes"))
