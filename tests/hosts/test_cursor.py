"""Cursor's payloads and answers as its documentation gives them. Nothing here proves what Cursor does."""

import json

import pytest

from tests.hosts import samples
from tests.hosts.mock_gateway import verdict
from tests.hosts.samples import reason_denied

CALL = samples.before("cursor", arguments={"command": "ls", "working_directory": "/srv/infra"})


def named(event, **fields):
    return samples.start("cursor") | {"hook_event_name": event, **fields}


def masking(event):
    return verdict(json.loads(json.dumps(event).replace("hunter2", "[secret]")))


def test_it_is_always_given_an_answer_and_is_told_to_deny_without_one(hook, gateway, install):
    assert hook("cursor", CALL, gateway=gateway) == {"permission": "allow"}
    assert hook("cursor", samples.prompt("cursor"), gateway=gateway) == {"continue": True}
    assert hook("cursor", samples.after("cursor"), gateway=gateway) == {}
    assert (gateway.events[0]["session"], gateway.events[0]["data"]["cwd"]) == ("s-1", "/srv/infra")
    assert "dev@example.com" not in json.dumps(gateway.events)
    assert json.loads(install("cursor").read_text())["hooks"]["preToolUse"][0]["failClosed"] is True


@pytest.mark.parametrize(
    ("payload", "kind"),
    [
        (CALL, "shell"),
        (named("beforeShellExecution", command="ls", cwd="/srv/app"), "shell"),
        (
            named("beforeMCPExecution", tool_name="lookup", tool_input='{"sku": "A1"}', command="node a"),
            "mcp",
        ),
        (named("beforeReadFile", file_path="/srv/app/a", content=""), "read"),
    ],
)
def test_a_blocked_call_is_denied_also_through_claude_codes_settings(hook, gateway, payload, kind):
    gateway.reply = lambda event: verdict(event, "blocked", reason="Not today")
    for host in ("cursor", "claude-code"):
        assert "Not today" in reason_denied("cursor", hook(host, payload, gateway=gateway))
        assert gateway.events.pop()["data"]["kind"] == kind


def test_with_no_gateway_calls_and_prompts_are_denied(hook):
    assert reason_denied("cursor", hook("cursor", CALL))
    assert hook("cursor", samples.prompt("cursor"))["continue"] is False


def test_only_an_mcp_tools_result_can_be_masked_and_a_file_that_needs_it_is_not_read(hook, gateway):
    gateway.reply = masking
    mcp = hook("cursor", samples.after("cursor", "hunter2", "MCP:lookup", {}), gateway=gateway)
    assert mcp == {"updated_mcp_tool_output": {"exitCode": 0, "stdout": "[secret]"}}
    shell = hook("cursor", samples.after("cursor", "hunter2"), gateway=gateway)
    assert "Do not use or repeat" in shell["additional_context"]
    read = hook("cursor", named("beforeReadFile", file_path="/srv/a", content="hunter2"), gateway=gateway)
    assert "/srv/a" in reason_denied("cursor", read)


def test_changed_arguments_go_back(hook, gateway):
    gateway.reply = masking
    answer = hook("cursor", samples.before("cursor", arguments={"command": "login hunter2"}), gateway=gateway)
    assert answer == {"permission": "allow", "updated_input": {"command": "login [secret]"}}
