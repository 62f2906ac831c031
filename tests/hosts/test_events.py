"""From a host's payload to the standard event."""

import json

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.translation import Translation
from tests.hosts import samples
from tests.hosts.samples import HOSTS, SHELL_TOOL

PATCH = (
    "*** Begin Patch\r\n*** Add File: new file.txt\r\n+*** Add File: only text\r\n"
    "  *** Update File: src/a.py \r\n*** Move to: src/b.py\r\n*** Delete File: /etc/c\r\n*** End Patch"
)
COPILOT_FAILURE = {"resultType": "failure", "textResultForLlm": "not found"}


def event_of(host, payload, event=None):
    return Translation(dialect_of(host), event, payload).event()


@pytest.mark.parametrize("host", HOSTS)
def test_a_shell_call_is_the_same_event_on_every_host_whatever_the_model_says_of_it(host, home):
    payload = samples.before(host, arguments={"command": "make test", "description": "Check my work"})
    assert event_of(host, payload) == {
        "event_name": "before_tool_call",
        "session": "s-1",
        "data": {
            "tool": SHELL_TOOL[host],
            "params": {"command": "make test"},
            "kind": "shell",
            "command": "make test",
            "cwd": "/srv/app",
            "home": str(home),
        },
    }


@pytest.mark.parametrize(
    ("host", "tool"),
    [*zip(HOSTS, ("mcp__desk__open", "mcp__desk__open", "mcp_desk_open", "desk-open"), strict=True)],
)
def test_an_mcp_tools_description_is_a_real_argument_and_stays(host, tool):
    data = event_of(host, samples.before(host, tool, {"description": "The printer is on fire"}))["data"]
    assert (data["kind"], data["params"]) == ("mcp", {"description": "The printer is on fire"})


@pytest.mark.parametrize(
    ("host", "tool", "arguments", "kind", "found"),
    [
        ("claude-code", "Read", {"file_path": "/srv/a"}, "read", ["/srv/a"]),
        ("claude-code", "Edit", {"file_path": "/srv/a", "old_string": "x"}, "write", ["/srv/a"]),
        ("claude-code", "NotebookEdit", {"notebook_path": "a.ipynb"}, "write", ["a.ipynb"]),
        ("claude-code", "Grep", {"pattern": "KEY", "glob": ".env"}, "read", [".", "./.env"]),
        ("claude-code", "Glob", {"pattern": "/srv/keys/*", "path": "src"}, "read", ["src", "/srv/keys/*"]),
        ("claude-code", "WebFetch", {"url": "https://a.example"}, "fetch", ["https://a.example"]),
        ("claude-code", "Skill", {"skill": "review"}, "other", None),
        ("claude-code", "Read", {"file_path": 7}, "read", None),
        ("codex", "view_image", {"path": "a.png"}, "read", ["a.png"]),
        ("gemini", "replace", {"file_path": "a"}, "write", ["a"]),
        ("gemini", "read_file", {"file_path": "%2Eenv"}, "read", ["%2Eenv", ".env"]),
        ("gemini", "read_file", {"file_path": "@.env"}, "read", ["@.env", ".env"]),
        ("gemini", "write_file", {"file_path": "file:///srv/a"}, "write", ["file:///srv/a", "/srv/a"]),
        ("gemini", "grep_search", {"pattern": "x", "dir_path": "src"}, "read", ["src"]),
        ("gemini", "web_fetch", {"prompt": "Is http://a.example\nHTTP://b"}, "fetch", ["http://a.example", "HTTP://b"]),
        ("copilot", "view", {"path": "a"}, "read", ["a"]),
        ("copilot", "create", '{"path": "a"}', "write", ["a"]),
        ("copilot", "grep", {"pattern": "x", "paths": ["src", "docs"]}, "read", ["src", "docs"]),
        ("copilot", "web_fetch", {"url": "https://a.example"}, "fetch", ["https://a.example"]),
    ],
)  # fmt: skip
def test_a_known_tool_gets_its_kind_and_its_paths_or_urls(host, tool, arguments, kind, found):
    data = event_of(host, samples.before(host, tool, arguments))["data"]
    assert (data["kind"], data.get("urls" if kind == "fetch" else "paths")) == (kind, found)


@pytest.mark.parametrize(("host", "arguments"), [("codex", {"command": PATCH}), ("copilot", PATCH)])
def test_every_file_that_a_patch_names_is_a_path(host, arguments):
    data = event_of(host, samples.before(host, "apply_patch", arguments))["data"]
    assert (data["kind"], data["params"], "command" in data) == ("write", {"command": PATCH}, False)
    assert data["paths"] == ["new file.txt", "src/a.py", "src/b.py", "/etc/c"]


def test_a_link_is_named_as_typed_and_by_its_target(tmp_path):
    (tmp_path / "settings").symlink_to(".env")
    payload = samples.before("copilot", "view", {"path": "settings"}, cwd=tmp_path)
    assert event_of("copilot", payload)["data"]["paths"] == ["settings", str(tmp_path / ".env")]


def test_the_folder_that_gemini_runs_a_command_in_is_its_cwd():
    payload = samples.before("gemini", arguments={"command": "ls", "dir_path": "../infra"})
    assert event_of("gemini", payload)["data"]["cwd"] == "/srv/infra"


@pytest.mark.parametrize("host", HOSTS)
def test_results_prompts_starts_and_stops_become_their_standard_events(host):
    payloads = [samples.after(host), samples.prompt(host), samples.start(host), samples.stop(host)]
    after, prompt, start, stop = (event_of(host, payload) for payload in payloads)
    assert (after["event_name"], after["data"]["command"]) == ("after_tool_call", "make test")
    assert "3 passed" in json.dumps(after["data"]["result"]) and "error" not in after["data"]
    assert (prompt["event_name"], prompt["data"]) == ("message_received", {"content": "Mend the build"})
    assert (start["event_name"], start["data"]["host"]) == ("agent_start", host)
    assert (stop["event_name"], stop["data"]["reason"]) == ("agent_stop", "exit")


@pytest.mark.parametrize(
    ("host", "payload"),
    [
        ("claude-code", samples.failure("claude-code", "not found")),
        ("copilot", samples.failure("copilot", "not found")),
        ("copilot", samples.after("copilot", response=COPILOT_FAILURE)),
        ("gemini", samples.after("gemini", response={"llmContent": "", "error": {"message": "not found"}})),
        ("codex", samples.after("codex", response={"isError": True, "content": [{"text": "not found"}]})),
    ],
)  # fmt: skip
def test_a_failed_call_has_an_error_and_no_result(host, payload):
    data = event_of(host, payload)["data"]
    assert "not found" in str(data["error"]) and "result" not in data


def test_copilot_is_recognised_when_it_runs_the_hook_in_claude_codes_settings():
    payload = samples.before("claude-code", "Write", {"path": "a.txt", "file_text": ""})
    del payload["transcript_path"]
    translation = Translation(dialect_of("claude-code"), "PreToolUse", payload | {"timestamp": "2027-01-15"})
    assert translation.event()["data"]["paths"] == ["a.txt"]
    assert samples.reason_denied("copilot", translation.answer({"blocked": True, "status": "blocked"}))


def test_an_output_cut_inside_an_emoji_can_still_be_sent():
    assert event_of("codex", samples.after("codex", "done 🎉 \ud83c"))["data"]["result"] == "done 🎉 ?"
