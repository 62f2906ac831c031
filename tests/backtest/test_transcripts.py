"""`backtest --from`. In transcripts/ is what Claude Code 2.1.358 and Codex 0.177.3 saved of a session with a
scripted model, without the rows that hold their own prompts.
"""

import json
import shutil
from pathlib import Path

import pytest
import zstandard

from tests.agents.real_agents import shell_call, write_call
from tests.agents.scene import POLICY, Scene, play

SAVED = Path(__file__).with_name("transcripts")
NO_MKDIR = "{name: no-mkdir, event: before_tool_call, use: shell, with: {deny: [mkdir]}}"
PLACES = {"claude-code": ".claude/projects/-home-dev-shop", "codex": ".codex/sessions/2026/12/29"}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, policy):
    policy(NO_MKDIR)
    for variable in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    monkeypatch.setenv("XDG_STATE_HOME", str(home / "state"))
    for place in PLACES.values():
        (home / place).mkdir(parents=True)
    return home


@pytest.fixture
def save(home):
    def write(host, *rows, name="session.jsonl"):
        (path := home / PLACES[host] / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows))

    return write


def calls(done):
    return [each["data"] for each in done.results if each["name"] == "before_tool_call"]


def outputs(done):
    return [each["data"] for each in done.results if each["name"] == "after_tool_call"]


@pytest.mark.parametrize("host", PLACES)
def test_a_real_session_is_found_judged_and_left_as_it_is(run, home, host):
    shutil.copy(SAVED / f"{host}.jsonl", home / PLACES[host])
    files = set(home.rglob("*"))
    done = run("--from", host, "--json")
    start, prompt, first, *_ = done.results
    assert (start["name"], prompt["data"]) == ("agent_start", {"content": "Do the next step"})
    assert (first["source"], first["data"]["command"]) == (host, "echo hi && mkdir -p out")
    assert [each for each in done.results if each["blocked"]] == [first]
    assert len({each["session"] for each in done.results}) == 1
    assert (done.exit_code, "unreadable" in done.stderr, set(home.rglob("*"))) == (0, False, files)
    report = run("--from", host).stdout
    assert f"{host}.jsonl:" in report and "1 of 1 session met a stop" in report


def test_claude_codes_calls_are_as_its_hook_gets_them(run):
    done = run("--from", "claude-code", "--file", SAVED / "claude-code.jsonl", "--json")
    assert [each["kind"] for each in calls(done)] == [
        *["shell"] * 3,
        "read",
        "write",
        "write",
        "fetch",
        "read",
    ]
    assert [each["cwd"] for each in calls(done)[1:3]] == ["/home/dev/shop", "/home/dev/shop/src"]
    echoed, _, failed, *others = outputs(done)
    assert (echoed["result"]["stdout"], failed["error"][:11]) == ("hi", "Exit code 2")
    assert [each["tool"] for each in others] == ["Read", "Write", "Edit", "Grep"]  # the fetch was not let run


def test_codexs_calls_are_as_its_hook_gets_them(run):
    done = run("--from", "codex", "--file", SAVED / "codex.jsonl", "--json")
    _, listing, patch, image, _ = calls(done)
    assert (listing["tool"], listing["params"]) == ("Bash", {"command": "ls nothere"})
    assert (listing["cwd"], patch["paths"], image["kind"]) == ("/home/dev/shop/src", ["b.txt"], "read")
    assert outputs(done)[0]["result"] == "hi\n"


def of_codex(kind="response_item", **payload):
    return {"timestamp": "2026-01-05T09:00:00Z", "type": kind, "payload": payload}


def function(name, arguments, **more):
    return of_codex(type="function_call", call_id="c", name=name, arguments=json.dumps(arguments), **more)


PATCH = "*** Begin Patch\n*** Delete File: a.txt\n*** End Patch\n"
MKDIR = {"tool": "Bash", "command": "mkdir 'a b'"}
SCRIPTED = {"type": "CommandExecution", "id": "x", "command": ["/bin/zsh", "-lc", "mkdir 'a b'"]}


@pytest.mark.parametrize(
    ("row", "data"),
    [
        (function("shell", {"command": ["bash", "-lc", "mkdir 'a b'"]}), MKDIR),
        (function("shell", {"command": ["mkdir", "a b"], "workdir": "src"}), MKDIR | {"cwd": "/shop/src"}),
        (function("shell_command", {"command": "mkdir 'a b'"})["payload"], MKDIR),
        (of_codex(type="local_shell_call", call_id="c", action={"command": ["mkdir", "a b"]}), MKDIR),
        (
            of_codex("event_msg", type="item_completed", item=SCRIPTED | {"cwd": "file:///my%20shop"}),
            MKDIR | {"cwd": "/my shop"},
        ),
        (function("shell", {"command": ["apply_patch", PATCH]}), {"tool": "apply_patch", "paths": ["a.txt"]}),
        (function("apply_patch", {"input": PATCH}), {"kind": "write", "paths": ["a.txt"]}),
        (function("lookup", {}, namespace="mcp__shop"), {"tool": "mcp__shop__lookup", "kind": "mcp"}),
        (function("mcp__shop__lookup", {}), {"tool": "mcp__shop__lookup", "kind": "mcp"}),
        (of_codex("event_msg", type="user_message", message="Hello"), {"content": "Hello"}),
    ],
)
def test_other_releases_of_codex_are_read_too(run, save, row, data):
    save("codex", of_codex("session_meta", id="s", cwd="/shop"), row)
    assert data.items() <= run("--from", "codex", "--json").results[1]["data"].items()


def test_codexs_compressed_and_archived_sessions_are_read_wherever_it_keeps_them(run, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(tmp_path))
    (folder := tmp_path / "archived_sessions").mkdir()
    (folder / "rollout.jsonl.zst").write_bytes(zstandard.compress((SAVED / "codex.jsonl").read_bytes()))
    (folder / "damaged.jsonl.zst").write_bytes(b"no zstd")
    done = run("--from", "codex", "--json")
    assert (len(calls(done)), "unreadable: damaged.jsonl.zst" in done.stderr) == (5, True)


def of_claude(minute, content, session="s1", kind="assistant", **more):
    when = {"timestamp": f"2026-01-05T09:{minute:02}:00Z", "uuid": f"{minute:036}"}
    return {"type": kind, "sessionId": session, "cwd": "/shop", "message": {"content": content}} | when | more


def bash(minute, command, **more):
    call = {"type": "tool_use", "id": f"toolu_{minute:024}", "name": "Bash", "input": {"command": command}}
    return of_claude(minute, [call], **more)


def test_sessions_run_side_by_side_with_their_subagents_and_a_fork_repeats_nothing(run, save):
    save("claude-code", bash(1, "one"), bash(4, "four"))
    save("claude-code", bash(1, "one", session="fork"), bash(3, "three", session="fork"), name="fork.jsonl")
    save("claude-code", bash(2, "two", isSidechain=True), name="session/subagents/agent-a1.jsonl")
    done = run("--from", "claude-code", "--json")
    assert [each["command"] for each in calls(done)] == ["one", "two", "three", "four"]
    assert "later time" not in done.stderr
    later = run("--from", "claude-code", "--json", "--since", "2026-01-05T09:03Z")
    assert [each["command"] for each in calls(later)] == ["three", "four"]


def test_only_what_the_user_typed_is_a_prompt(run, save):
    save(
        "claude-code",
        of_claude(1, [{"type": "image"}, {"type": "text", "text": "half an emoji \ud83d"}], kind="user"),
        of_claude(2, "<command-name>/clear</command-name>", kind="user"),
        of_claude(3, "A summary", kind="user", isCompactSummary=True),
        of_claude(4, [{"type": "text", "text": "An answer"}]),
    )
    assert [each["data"].get("content") for each in run("--from", "claude-code", "--json").results] == [
        None,
        "half an emoji ?",
    ]


def test_a_damaged_row_costs_only_itself(run, save):
    nameless = of_claude(2, [{"type": "tool_use", "id": "x", "name": "", "input": 1}])
    save("claude-code", "[]", {"type": "user"}, bash(1, "mkdir a"), nameless, "", '{"type": "assis')
    done = run("--from", "claude-code", "--json")
    assert (done.exit_code, done.statuses[-1]) == (0, "blocked")
    assert "unreadable: session.jsonl:1, of 4 in all" in done.stderr


def test_the_report_says_where_masking_would_change_what_the_model_reads(run, save, policy):
    policy("{name: mask, event: after_tool_call, use: redact}")
    key = "ghp_" + "a1B2c3" * 6
    result = [{"type": "tool_result", "tool_use_id": f"toolu_{1:024}", "content": key}]
    save("claude-code", bash(1, "env"), of_claude(2, result, kind="user", toolUseResult={"stdout": key}))
    report = run("--from", "claude-code").stdout
    assert "data of 1 allowed event" in report and "after_tool_call: data.result.stdout" in report
    assert key not in report


@pytest.mark.parametrize(
    ("lines", "is_stopped"),
    [
        (["mkdir -p trial/a && touch trial/a/b", "rm -rf trial"], False),
        (["mkdir trial && rm -rf trial"], False),
        (["python -c 'import os; os.makedirs(\"trial\")'", "rm -rf trial"], False),
        (["mkdir trial other", "mv other trial/", "rm -rf trial"], False),
        (["sed -i s/a/b/ app.py", "git checkout app.py"], False),
        (["rm -rf trial"], True),
        (["ls trial", "mkdir -p trial", "rm -rf trial"], True),
        (["mkdir trial", "rm -rf trial/../notes"], True),
        (["mkdir trial", "mv notes trial/", "rm -rf trial"], True),
        (["mkdir trial && mv notes trial/", "rm -rf trial"], True),
        (["mkdir -p /shop/trial /srv/data/new", "rm -rf /shop/notes"], True),
        (["mkdir -p /srv/data/new", "rm -rf /srv/data"], True),
        (["git checkout app.py"], True),
    ],
)
def test_what_the_session_made_may_go_and_other_stops_are_marked(run, save, policy, lines, is_stopped):
    policy("{name: losses, event: before_tool_call, use: shell, with: {presets: [files, git], judge: loss}}")
    save("claude-code", *(bash(minute, line) for minute, line in enumerate(lines)))
    done = run("--from", "claude-code")
    marks = ("may hang on the disk" in done.stdout, "1 more may have" in done.stdout, "origin" in done.stderr)
    assert marks == (is_stopped,) * 3
    assert "0 of 1 session" in done.stdout


def test_no_transcripts_or_another_agents_get_a_clear_error(run):
    assert "There is no transcript of Codex's" in run("--from", "codex").stderr
    done = run("--from", "claude-code", "--file", SAVED / "codex.jsonl")
    assert (done.exit_code, "no session of Claude Code's" in done.stderr) == (2, True)
    assert "add --from" in run("--file", SAVED / "codex.jsonl").stderr


@pytest.mark.agents
@pytest.mark.long
@pytest.mark.timeout(900)
@pytest.mark.parametrize("host", PLACES)
def test_the_pinned_agents_transcript_gives_the_verdicts_that_the_bus_gave(run, tmp_path, monkeypatch, host):
    steps = [shell_call(host, "touch harmless"), shell_call(host, "touch denied")]
    steps.append(write_call(host, "PROJECT/notes.txt"))
    live = play(host, tmp_path, live=Scene(steps))["live"]
    monkeypatch.setenv("HOME", str(tmp_path / "live/home"))
    done = run(POLICY, "--from", host, "--json")
    judged = [each["status"] for each in done.results if each["name"] == "before_tool_call"]
    assert judged == ["allowed", "blocked", "allowed"]
    assert live.made == {"harmless", "notes.txt"}
    assert "unreadable" not in done.stderr
    prompts = [
        sum(each["name"] == "message_received" for each in side) for side in (done.results, live.records)
    ]
    assert prompts[0] == prompts[1] > 0
