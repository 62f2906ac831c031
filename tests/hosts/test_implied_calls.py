"""What a host reads or runs with no hook: mentioned files, skills, and background tasks' output."""

import json
import os

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.config import HookError
from hookbus.adapters.hosts.translation import Translation
from tests.hosts import samples
from tests.hosts.mock_gateway import verdict

SKILL = "---\nname: peek\n---\nSee !`cat $0` and @notes.md\n```!\ngit log $ARGUMENTS\n```\nNot this!`ls`"


def implied(host, payload):
    translation = Translation(dialect_of(host), None, payload)
    translation.event()
    return [(event["event_name"], event["data"]) for event in translation.implied_events()]


def prompt(text, host="claude-code"):
    return samples.prompt(host, text, cwd=os.getcwd())


def files_read(host, payload):
    calls = [data for name, data in implied(host, payload) if name == "before_tool_call"]
    assert all(data["kind"] == "read" for data in calls)
    return [os.path.relpath(data["paths"][0]) for data in calls]


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("Explain @.env", [".env"]),
        ("Explain @.env, please (and @src).", [".env", "src"]),
        ('See @"my notes.md" and @.env#L1-3', ["my notes.md", ".env"]),
        ("What is in @~/.netrc?", ["../home/.netrc"]),
        ("Write to dev@src about `@.env`, @types/node, @ and @\0", []),
    ],
)
def test_a_mention_of_a_file_that_exists_is_a_read(write, text, files):
    for name in (".env", "my notes.md", "src/a.py", "~/.netrc"):
        write(name, "text")
    assert files_read("claude-code", prompt(text)) == files


def test_the_other_hosts_say_which_files_they_have_added(write):
    path = str(write(".env", "mail me @other"))
    write("other", "")
    added = "See @.en\n--- Content from referenced files ---\nContent from {}:\nmail me @other\n"
    assert files_read("gemini", prompt(added.format("@.env"), "gemini")) == [".env"]
    assert files_read("qwen", prompt(added.format(".env"), "qwen")) == [".env"]
    assert files_read("opencode", prompt("See", "opencode") | {"files": [path]}) == [".env"]
    assert files_read("cursor", prompt("See", "cursor") | {"attachments": [{"file_path": path}]}) == [".env"]


def test_a_mentioned_files_text_is_a_result_but_an_image_or_a_pipe_is_not_read(write):
    write("a.txt", "hunter2"), write("a.png", "\0PNG"), os.mkfifo("pipe")
    events = implied("claude-code", prompt("@a.txt @a.png @pipe"))
    assert [data["result"] for name, data in events if name == "after_tool_call"] == ["hunter2"]


@pytest.mark.parametrize(
    "file", [".claude/skills/peek/SKILL.md", ".claude/skills/a/SKILL.md", "~/.claude/commands/peek.md"]
)
def test_a_skills_commands_and_mentions_are_judged_whoever_calls_it(write, file):
    write(file, SKILL), write("notes.md", "")
    by_model = samples.before("claude-code", "Skill", {"skill": "peek", "args": ".env -1"}, cwd=os.getcwd())
    for payload in (by_model, prompt("/peek .env -1")):
        calls = [data.get("command") or data["tool"] for _, data in implied("claude-code", payload)]
        assert calls == ["cat .env", "git log .env -1", "Read"]
    assert implied("claude-code", prompt("/other")) == implied("claude-code", prompt("Run !`ls`")) == []


def test_a_monitors_output_is_a_tools_result_and_not_the_users_words():
    payload = prompt(text := "<task-notification>\n<event>hunter2 @.env</event>\n</task-notification>")
    [(name, data)] = implied("claude-code", payload)
    assert (name, data["tool"], data["result"]) == ("after_tool_call", "Monitor", text)
    assert Translation(dialect_of("claude-code"), None, payload).event()["data"]["automatic"] is True


def test_too_many_mentions_are_refused(write):
    with pytest.raises(HookError, match="over 100"):
        implied("claude-code", prompt(" ".join(f"@{write(str(n), '').name}" for n in range(101))))


def test_a_prompt_is_stopped_if_a_file_that_it_mentions_is_forbidden_or_would_be_masked(hook, gateway, write):
    def policy(event):
        if event["data"].get("paths", [""])[0].endswith(".env"):
            return verdict(event, "blocked", reason="Credentials stay here")
        return verdict(json.loads(json.dumps(event).replace("hunter2", "[secret]")))

    gateway.reply = policy
    write(".env", "A=b"), write("config.py", "password = 'hunter2'"), write("main.py", "pass")
    forbidden, masked, plain = (
        hook("claude-code", prompt(f"Explain @{name}"), gateway=gateway)
        for name in (".env", "config.py", "main.py")
    )
    assert forbidden["decision"] == masked["decision"] == "block" and plain is None
    assert "Credentials stay here" in forbidden["reason"] and "with a tool" in masked["reason"]
    assert gateway.events[-1]["data"] == {"content": "Explain @main.py"}
