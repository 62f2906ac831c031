"""Payloads in each host's form, and what each host makes of an answer."""

import json

HOSTS = ("claude-code", "codex", "gemini", "copilot", "opencode", "qwen")  # Cursor has test_cursor.py
SHELL_TOOL = {
    **dict.fromkeys(("claude-code", "codex"), "Bash"),
    **dict.fromkeys(("gemini", "qwen"), "run_shell_command"),
    **dict.fromkeys(("copilot", "opencode"), "bash"),
    "cursor": "Shell",
}


def _envelope(host, claude_event, gemini_event, cwd):
    if host == "copilot":
        return {"sessionId": "s-1", "timestamp": 1_800_000_000_000, "cwd": str(cwd)}
    envelope = {"session_id": "s-1", "transcript_path": "/srv/log.jsonl", "cwd": str(cwd)}
    if host == "cursor":
        event = {"UserPromptSubmit": "beforeSubmitPrompt"}.get(claude_event, claude_event)
        about = {"conversation_id": "s-1", "cursor_version": "3.0.0", "user_email": "dev@example.com"}
        return about | {"workspace_roots": [str(cwd)], "hook_event_name": event[0].lower() + event[1:]}
    if host == "gemini":
        return envelope | {"hook_event_name": gemini_event, "timestamp": "2027-01-15T08:00:00Z"}
    return envelope | {"hook_event_name": claude_event}


def _call(host, tool, arguments):
    tool = tool or SHELL_TOOL[host]
    arguments = {"command": "make test"} if arguments is None else arguments
    if host == "copilot":
        return {"toolName": tool, "toolArgs": arguments}
    return {"tool_name": tool, "tool_input": arguments, "tool_use_id": "call-77"}


def before(host, tool=None, arguments=None, cwd="/srv/app"):
    return _envelope(host, "PreToolUse", "BeforeTool", cwd) | _call(host, tool, arguments)


def after(host, text="3 passed", tool=None, arguments=None, response=None):
    usual = {
        "claude-code": {"stdout": text, "stderr": "", "interrupted": False},
        "codex": text,
        "opencode": text,
        "qwen": {"llmContent": text, "returnDisplay": "for the screen"},
        "cursor": json.dumps({"exitCode": 0, "stdout": text}),
        "gemini": {"llmContent": text, "returnDisplay": "for the screen"},
        "copilot": {"resultType": "success", "textResultForLlm": text},
    }[host]
    output = {
        {"copilot": "toolResult", "cursor": "tool_output"}.get(host, "tool_response"): response or usual
    }
    return _envelope(host, "PostToolUse", "AfterTool", "/srv/app") | _call(host, tool, arguments) | output


def failure(host, error):
    return (
        _envelope(host, "PostToolUseFailure", None, "/srv/app") | _call(host, None, None) | {"error": error}
    )


def prompt(host, text="Mend the build", cwd="/srv/app"):
    return _envelope(host, "UserPromptSubmit", "BeforeAgent", cwd) | {"prompt": text}


def start(host):
    return _envelope(host, "SessionStart", "SessionStart", "/srv/app") | {"source": "startup"}


def stop(host):
    return _envelope(host, "SessionEnd", "SessionEnd", "/srv/app") | {"reason": "exit"}


def reason_denied(host, answer):
    """The reason, if the answer is exactly this host's form of a deny."""
    match host, answer:
        case "claude-code" | "codex" | "qwen", {
            "hookSpecificOutput": {"permissionDecisionReason": str(reason)}
        }:
            decision = {"permissionDecision": "deny", "permissionDecisionReason": reason}
            assert answer == {"hookSpecificOutput": {"hookEventName": "PreToolUse", **decision}}
        case "gemini", {"decision": "deny", "reason": str(reason)}:
            pass
        case "opencode", {"decision": "block", "reason": str(reason)}:
            pass
        case "cursor", {"permission": "deny", "agent_message": str(reason)}:
            pass
        case "copilot", {"permissionDecision": "deny", "permissionDecisionReason": str(reason)}:
            pass
        case _:
            raise AssertionError(f"{host} would not take this for a deny: {answer}")
    assert reason.strip()
    return reason


def new_arguments(host, answer):
    if host == "copilot":
        return answer["modifiedArgs"]
    if host == "opencode":
        return answer["tool_input"]
    return answer["hookSpecificOutput"]["tool_input" if host == "gemini" else "updatedInput"]


def shown_to_model(host, answer):
    """What takes the place of a shell command's output."""
    if host == "claude-code":
        output = answer["hookSpecificOutput"]["updatedToolOutput"]
        assert output.keys() == {"stdout", "stderr", "interrupted"}
        return output["stdout"] + output["stderr"]
    if host == "qwen":
        assert answer["continue"] is False
        return answer["stopReason"]
    if "modifiedResult" in answer:
        return answer["modifiedResult"]["textResultForLlm"]
    assert answer["decision"] == "block"
    return answer["reason"]
