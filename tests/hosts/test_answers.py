"""From the verdict to the host's own answer."""

import json

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.translation import Translation
from tests.hosts import samples
from tests.hosts.mock_gateway import verdict
from tests.hosts.samples import HOSTS, new_arguments, reason_denied, shown_to_model

BLOCK = {"status": "blocked", "blocked_by": "careful", "reason": "Not on a Friday"}
IMAGE = {"type": "image", "file": {"base64": "QUJD" * 500_000, "type": "image/png", "note": "hunter2"}}


def answer_to(host, payload, change=lambda data: data, **fields):
    translation = Translation(dialect_of(host), None, payload)
    event = json.loads(json.dumps(translation.event()))
    return translation.answer(verdict({"data": change(event["data"])}, **fields))


def masking(data):
    return json.loads(json.dumps(data).replace("hunter2", "[secret]"))


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("sample", [samples.before, samples.after, samples.prompt])
def test_no_objection_is_no_answer_even_if_handlers_added_fields(host, sample):
    assert answer_to(host, sample(host), lambda data: data | {"team": "platform"}) is None


@pytest.mark.parametrize("host", HOSTS)
def test_a_blocked_call_is_denied_with_the_hook_and_its_reason(host):
    reason = reason_denied(host, answer_to(host, samples.before(host), **BLOCK))
    assert "careful" in reason and "Not on a Friday" in reason


@pytest.mark.parametrize("host", HOSTS)
def test_a_blocked_prompt_is_not_sent_and_nor_is_a_changed_one(host):
    blocked = answer_to(host, samples.prompt(host), **BLOCK)
    changed = answer_to(host, samples.prompt(host, "Log in with hunter2"), masking)
    assert blocked["decision"] == changed["decision"] == "block"
    assert "Not on a Friday" in blocked["reason"] and "cannot apply" in changed["reason"]


@pytest.mark.parametrize("host", [host for host in HOSTS if host != "qwen"])
def test_changed_arguments_go_back_with_the_models_description(host):
    payload = samples.before(host, arguments={"command": "login hunter2", "description": "Log in"})
    answer = answer_to(host, payload, masking)
    assert new_arguments(host, answer) == {"command": "login [secret]", "description": "Log in"}
    assert ("allow" in json.dumps(answer)) == (host == "codex")  # elsewhere it skips the user's own prompt


def test_a_change_from_one_to_true_is_a_change():
    payload = samples.before("copilot", "desk-open", {"urgent": 1})
    answer = answer_to("copilot", payload, lambda data: data | {"params": {"urgent": True}})
    assert answer["modifiedArgs"]["urgent"] is True


def test_a_changed_patch_goes_back_to_copilot_as_bare_text():
    payload = samples.before("copilot", "apply_patch", "*** Begin Patch\n+hunter2")
    assert answer_to("copilot", payload, masking) == {"modifiedArgs": "*** Begin Patch\n+[secret]"}


@pytest.mark.parametrize(
    ("host", "params"),
    [
        ("gemini", {"command": "make test"}),
        ("codex", {"command": "make test", "sudo": False}),
        ("claude-code", "make test"),
        ("copilot", None),
        ("qwen", {"command": "make lint", "sudo": True}),
    ],
)
def test_a_change_that_the_host_cannot_apply_is_a_deny(host, params):
    payload = samples.before(host, arguments={"command": "make test", "sudo": True})
    assert "cannot apply" in reason_denied(host, answer_to(host, payload, lambda data: {"params": params}))


@pytest.mark.parametrize("host", HOSTS)
def test_a_masked_result_replaces_the_output(host):
    shown = shown_to_model(host, answer_to(host, samples.after(host, "password: hunter2"), masking))
    assert shown.endswith("password: [secret]")


@pytest.mark.parametrize("host", HOSTS)
def test_a_result_set_to_plain_text_or_to_nothing_still_replaces_the_output(host):
    for text in ("All is well", ""):
        answer = answer_to(host, samples.after(host, "hunter2"), lambda data, text=text: {"result": text})
        assert text in shown_to_model(host, answer) and answer.get("reason") != ""


@pytest.mark.parametrize("host", HOSTS)
def test_a_blocked_result_is_withheld_and_the_model_is_told_that_the_tool_ran(host):
    answer = answer_to(host, samples.after(host, "hunter2"), **BLOCK)
    assert "did run" in shown_to_model(host, answer) and "hunter2" not in json.dumps(answer)


def test_a_result_of_a_shape_that_claude_code_would_ignore_is_withheld():
    answer = answer_to(
        "claude-code", samples.after("claude-code", "hunter2"), lambda data: {"result": {"a": 1}}
    )
    assert "cannot apply" in shown_to_model("claude-code", answer)


def test_a_withheld_search_keeps_its_shape_and_loses_its_content():
    found = {"mode": "content", "filenames": ["hunter2"], "content": "hunter2", "numFiles": 1}
    payload = samples.after("claude-code", tool="Grep", arguments={}, response=found)
    output = answer_to("claude-code", payload, **BLOCK)["hookSpecificOutput"]["updatedToolOutput"]
    assert output == {"mode": "content", "filenames": [], "content": output["content"], "numFiles": 0}
    assert "did run" in output["content"]


def test_an_image_stays_out_of_the_event_and_survives_a_change():
    def small_and_masked(data):
        assert len(json.dumps(data)) < 1000
        return masking(data)

    payload = samples.after("claude-code", tool="Read", arguments={"file_path": "a.png"}, response=IMAGE)
    answer = answer_to("claude-code", payload, small_and_masked)
    assert answer["hookSpecificOutput"]["updatedToolOutput"] == masking(IMAGE)


def test_the_model_is_not_told_that_a_failures_text_is_withheld_since_it_is_not():
    answer = answer_to("claude-code", samples.failure("claude-code", "hunter2"), masking)
    assert answer["decision"] == "block" and "Do not use or repeat" in answer["reason"]
