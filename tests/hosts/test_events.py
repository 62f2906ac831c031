"""From a host's payload to the standard event."""

import json
import os

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.config import HookError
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
    [
        *(("claude-code", "mcp__desk__open"), ("codex", "mcp__desk__open"), ("gemini", "mcp_desk_open")),
        *(("copilot", "desk-open"), ("opencode", "desk_open"), ("qwen", "mcp__desk__open")),
    ],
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
        ("claude-code", "Grep", {"pattern": "x", "path": ".env "}, "read", [".env ", ".env"]),
        ("claude-code", "Grep", {"pattern": "x", "path": "\ufeff.env"}, "read", ["\ufeff.env", ".env"]),
        ("claude-code", "Artifact", {"file_path": "a.html"}, "read", ["a.html"]),
        ("claude-code", "Artifact", {"action": "upload_asset", "file_paths": ["a", "b"]}, "read", ["a", "b"]),
        ("claude-code", "Artifact", {"action": "read_asset", "out_dir": "b"}, "write", ["b"]),
        ("claude-code", "Artifact", {"action": "list"}, "other", None),
        ("claude-code", "Projects", {"path": "notes", "local_path": ".env"}, "read", [".env"]),
        ("claude-code", "Monitor", {"ws": {"url": "wss://a.example"}}, "fetch", ["wss://a.example"]),
        ("claude-code", "Monitor", {"command": "make", "ws": {"url": "wss://a.example"}}, "shell", None),
        ("claude-code", "ReadMcpResourceTool", {"uri": "file:///srv/%2Eenv"}, "read", ["/srv/.env"]),
        ("claude-code", "ReadMcpResourceTool", {"uri": "shop://orders"}, "other", None),
        ("claude-code", "mcp__filesystem__read_text_file", {"path": ".env"}, "read", [".env"]),
        ("claude-code", "mcp__fetch__fetch", {"url": "https://a.example"}, "fetch", ["https://a.example"]),
        ("gemini", "mcp_files_write_file", {"path": "a"}, "write", ["a"]),
        ("gemini", "search_file_content", {"pattern": "x", "dir_path": ".ssh"}, "read", [".ssh"]),
        ("copilot", "files-read_text_file", {"path": ".env"}, "read", [".env"]),
        ("copilot", "grep", {"pattern": "x", "path": ".env"}, "read", [".env"]),
        ("copilot", "str_replace_editor", {"command": "view", "path": "a"}, "read", ["a"]),
        ("copilot", "str_replace_editor", {"command": "insert", "path": "a"}, "write", ["a"]),
        ("qwen", "edit", {"file_path": "a"}, "write", ["a"]),
        ("qwen", "grep_search", {"pattern": "x", "glob": ".env"}, "read", [".", "./.env"]),
        ("qwen", "omni_ocr_image", {"inputPath": "a.png"}, "read", ["a.png"]),
        ("opencode", "read", {"filePath": "a"}, "read", ["a"]),
        ("opencode", "apply_patch", {"patchText": "*** Delete File: a"}, "write", ["a"]),
        ("opencode", "files_read_text_file", {"path": "a"}, "read", ["a"]),
        ("opencode", "shop_refund", {}, "mcp", None),
        ("cursor", "Delete", {"path": "a"}, "write", ["a"]),
        ("cursor", "MCP:read_text_file", {"path": "a"}, "read", ["a"]),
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


def test_the_file_that_gemini_would_find_for_a_replace_is_judged(write, monkeypatch):
    def paths(name, old="a"):
        payload = samples.before("gemini", "replace", {"file_path": name, "old_string": old}, cwd=os.getcwd())
        return event_of("gemini", payload)["data"]["paths"]

    settings = str(write(".claude/settings.local.json", ""))
    assert paths("settings.local.json") == ["settings.local.json", settings]
    assert paths("ude/settings.local.json")[1:] == paths("@settings.local.json")[2:] == [settings]
    assert paths("other/settings.local.json") == ["other/settings.local.json"]
    assert paths("settings.local.json", old="") == ["settings.local.json"]
    monkeypatch.setattr("hookbus.adapters.hosts.gemini.MOST_FOLDERS_SEARCHED", 1)
    with pytest.raises(HookError, match="absolute path"):
        paths("settings.local.json")
    write("settings.local.json", "")
    assert paths("settings.local.json") == ["settings.local.json"]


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


def test_half_an_emoji_becomes_a_replacement_character_wherever_it_stands():
    assert event_of("codex", samples.prompt("codex", "Why \ud83c?"))["data"]["content"] == "Why \ufffd?"
    data = event_of("codex", samples.before("codex", arguments={"command": "echo \udc00", "\ud83c": 1}))[
        "data"
    ]
    assert (data["command"], data["params"]) == ("echo \ufffd", {"command": "echo \ufffd", "\ufffd": 1})
    assert event_of("codex", samples.after("codex", "done 🎉 \ud83c"))["data"]["result"] == "done 🎉 \ufffd"
