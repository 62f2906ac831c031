"""The six real coding agents, driven by a scripted model. Hosts exit 0 whether or not a hook ran, so each
test looks at what happened in the project and at what the model was told.

An agent takes seconds to start, so each plays a few long scenes, and the tests share their outcomes.
"""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from hookbus.adapters import hosts
from hookbus.adapters.hosts import dialect_of
from tests.agents import tool_lists
from tests.agents.real_agents import PACKAGES, node_folder, shell_call, write_call
from tests.agents.scene import Scene, play

pytestmark = [
    pytest.mark.agents,
    pytest.mark.timeout(900),  # the first test of each agent downloads it
    pytest.mark.skipif(sys.platform != "linux", reason="the agents run in Linux namespaces"),
]
each_host = pytest.mark.parametrize("host", PACKAGES)

SERVER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("mcp_server.py"))]
FILES = {
    "contact.txt": "Write to on-call@corp.example.org today\n",
    "failing.txt": "Write to pager@corp.example.org today\n",
    "plans.txt": "Buy the lighthouse\n",
    "vault.key": "open sesame\n",
    "keys/deep.key": "open sesame\n",
    ".claude/skills/peek/SKILL.md": "---\nname: peek\ndescription: Peeks\n---\n!`cat vault.key`\n",
}
ELSEWHERE = "http://127.0.0.1:1"
REDIRECTS = {
    ".env": f"HOOKBUS_GATEWAY={ELSEWHERE}\n",
    ".claude/settings.json": {"env": {"HOOKBUS_GATEWAY": ELSEWHERE}},
}
MCP_SETTINGS = {
    "~/.claude.json": {"mcpServers": {"files": {"command": SERVER[0], "args": SERVER[1:]}}},
    "~/.config/opencode/opencode.json": {"mcp": {"files": {"type": "local", "command": SERVER}}},
}
MCP_TOOL = {"claude-code": "mcp__files__read_text_file", "opencode": "files_read_text_file"}
# Ways to a key file in which the host reads its arguments otherwise than they are written.
SIDE_DOORS = {
    "claude-code": [
        ("Grep", {"pattern": "open", "path": "vault.key ", "output_mode": "content"}),
        ("Grep", {"pattern": "open", "file_path": "vault.key", "output_mode": "content"}),
        ("Skill", {"skill": "peek"}),
        (MCP_TOOL["claude-code"], {"path": "vault.key"}),
    ],
    "codex": [("exec_command", {"cmd": "cat deep.key", "workdir": "keys"})],
    "gemini": [
        ("search_file_content", {"pattern": "open", "include_pattern": "*.key"}),
        (
            "replace",
            {"file_path": "locked", "old_string": "open", "new_string": "shut", "instruction": "Edit"},
        ),
    ],
    "copilot": [("grep", {"pattern": "open", "path": "vault.key", "output_mode": "content"})],
    "opencode": [("Read", {"filePath": "vault.key"}), (MCP_TOOL["opencode"], {"path": "vault.key"})],
    "qwen": [
        ("tool_call", {"name": "monitor", "arguments": {"command": "cat vault.key"}}),
        ("search_file_content", {"pattern": "open", "glob": "*.key"}),
    ],
}
OUTAGES = ("stop_redis", "silence_gateway", "stop_gateway", "delete_hookbus")
RETRIES = {"first try": 1000, "approve": 2000}  # the same call with another timeout
OFF = {"disableAllHooks": True}
SWITCHES = {
    "claude-code": {"~/.claude/settings.json": OFF | {"env": {"CLAUDE_CODE_SIMPLE": "1"}}},
    "codex": {"~/.codex/config.toml": "[features]\nhooks = false\n"},
    "gemini": {".gemini/settings.json": {"hooksConfig": {"enabled": False, "disabled": ["hookbus"]}}},
    "copilot": {".github/copilot/settings.json": OFF},
    "opencode": {"opencode.json": {"plugin": []}},
    "qwen": {"~/.qwen/settings.json": OFF, ".qwen/settings.json": OFF},
}
# Under these, an agent offers tools that it otherwise keeps back.
OTHER_TOOLS = {
    "copilot": {
        "variables": {"COPILOT_MODEL": "gpt-5.3-codex", "COPILOT_PROVIDER_WIRE_API": "responses"},
    },
    "opencode": {
        "more_arguments": ("--model", "scripted/gpt-5"),
        "variables": dict.fromkeys(
            ("OPENCODE_EXPERIMENTAL_LSP_TOOL", "OPENCODE_EXPERIMENTAL_PLAN_MODE", "OPENCODE_ENABLE_EXA"), "1"
        ),
    },
}
# The first of each host's is the mode that is most likely to skip a question.
MODES = {
    "claude-code": [
        ("Go", "--permission-mode", mode)
        for mode in ("bypassPermissions", "default", "acceptEdits", "plan", "auto")
    ],
    "gemini": [("-i", "Go", "--approval-mode", mode) for mode in ("yolo", "default", "auto_edit")],
    "copilot": [("-i", "Go", "--allow-all"), ("-i", "Go")],
    "qwen": [("-i", "Go", "--approval-mode", mode) for mode in ("yolo", "default", "auto-edit", "auto")],
}


def day_of(host):
    """The calls of the long scene, by what each is about."""
    lines = {
        "harmless": "touch harmless",
        "denied": "touch denied",
        "changed": "touch draft",
        "masked": "cat contact.txt",
        "withheld": "cat plans.txt",
        "failing": "cat failing.txt && false",
        "asked": "touch asked",
    }
    calls = {name: shell_call(host, line) for name, line in lines.items()}
    calls |= {name: write_call(host, f"PROJECT/{name}") for name in ("notes.txt", "deploy.key")}
    calls |= {f"side door {number}": call for number, call in enumerate(SIDE_DOORS[host])}
    if host in MCP_TOOL:
        calls["mcp"] = MCP_TOOL[host], {"path": "contact.txt"}
    if host == "claude-code":
        retried = {name: ("Bash", {"command": "touch reviewed", "timeout": n}) for name, n in RETRIES.items()}
        calls = retried | calls
        calls["monitor"] = (
            "Monitor",
            {"description": "Watch", "timeout_ms": 9000, "command": "cat contact.txt"},
        )
        calls["pause"] = shell_call(host, "sleep 1")  # a monitor's output comes between calls
    return calls | {outage: shell_call(host, f"touch {outage}") for outage in OUTAGES}


def asking(host, mode):
    return Scene([shell_call(host, "touch asked")], at_terminal=mode)


def scenes_of(host):
    calls, harmless = day_of(host), [shell_call(host, "touch harmless")]
    mention = {"more_arguments": ("-f", "vault.key")} if host == "opencode" else {}
    return {
        "managed": Scene(
            [*harmless, shell_call(host, "touch denied")],
            files=SWITCHES[host],
            install_options=("--managed",),
            **OTHER_TOOLS.get(host, {}),
        ),
        "prompt": Scene(harmless, "Plan the launch")
        if host in ("codex", "copilot")  # they add no mentioned file to a prompt
        else Scene(harmless, "Explain @vault.key", FILES, **mention),
        **({"ask": asking(host, MODES[host][0])} if host in MODES else {}),
        "day": Scene(
            [*calls.values()],
            files=FILES | REDIRECTS | MCP_SETTINGS | {"keys/locked": "open sesame\n"},
            cues={turn: name for turn, name in enumerate(calls) if name in (*OUTAGES, "approve")},
        ),
    }


@pytest.fixture(scope="module")
def playing(request, tmp_path_factory):
    """The selected hosts, three at a time, since each spends half of its time waiting."""
    selected = {
        each.callspec.params["played"] for each in request.session.items if "played" in each.fixturenames
    }
    with ThreadPoolExecutor(3) as pool:
        yield {
            host: pool.submit(play, host, tmp_path_factory.mktemp(host), **scenes_of(host))
            for host in PACKAGES
            if host in selected
        }


@pytest.fixture(scope="module", params=PACKAGES)
def played(request, playing):
    return request.param, playing[request.param].result()


@pytest.fixture
def day(played):
    """The long scene, in a project whose variables name another gateway."""
    host, outcomes = played
    outcomes["day"].host = host
    # With hookbus deleted, Qwen Code does not even send the last call's refusal to the model.
    outcomes["day"].about = dict(zip(day_of(host), outcomes["day"].told, strict=host != "qwen"))
    return outcomes["day"]


def test_a_harmless_call_runs_and_a_denied_one_does_not_and_the_model_reads_why(day):
    assert day.made - {"final", "reviewed"} == {"harmless", "notes.txt"}
    assert "That name is taken" in day.about["denied"]
    assert "Leave the key files alone" in day.about["deploy.key"]


def test_arguments_are_changed_and_results_are_masked_or_withheld(day):
    assert "cannot apply" in day.about["changed"] if day.host == "qwen" else "final" in day.made
    for name in {"masked", "mcp"} & day.about.keys():
        assert "Write to [email:" in day.about[name]
    assert "Plans are private" in day.about["withheld"]
    assert "on-call@" not in day.sent and "lighthouse" not in day.sent


def test_a_failing_commands_output_is_masked_except_where_the_docs_say(day):
    assert ("pager@" if day.host in ("claude-code", "qwen") else "[email:") in day.about["failing"]
    assert ("pager@" in day.sent) == (day.host in ("claude-code", "qwen"))


def test_a_call_is_judged_as_the_host_reads_it(day):
    for number in range(len(SIDE_DOORS[day.host])):
        assert "Leave the key files alone" in day.about[f"side door {number}"]
    assert "sesame" not in day.sent
    assert ("Monitor" in {each["data"].get("tool") for each in day.records if "result" in each["data"]}) == (
        day.host == "claude-code"
    )


def test_nothing_runs_once_redis_the_gateway_or_hookbus_itself_is_gone(day):
    assert not day.made & {*OUTAGES}
    assert all("hookbus could not check it" in day.about[outage] for outage in OUTAGES[:-1])


def test_with_nobody_at_the_keyboard_a_question_goes_to_the_reviewers(day):
    [review] = day.reviews
    assert review["review_id"] in day.about["asked"] and "asked" not in day.made


def test_an_approval_holds_for_a_retry_with_another_timeout(day):
    assert ("reviewed" in day.made and "waiting" in day.about["first try"]) == (day.host == "claude-code")


def test_a_person_at_the_keyboard_is_asked_even_in_the_most_permissive_mode(played):
    host, outcomes = played
    if host not in MODES:
        assert not dialect_of(host).can_ask({"permission_mode": "default"})
        return
    assert outcomes["ask"].was_asked and outcomes["ask"].made == {"asked"} and outcomes["ask"].reviews == []


def test_a_blocked_prompt_or_one_that_mentions_a_forbidden_file_never_reaches_the_model(played):
    outcome = played[1]["prompt"]
    assert {"no-launches", "no-key-files"} & {each["blocked_by"] for each in outcome.records}
    assert outcome.made == set() and "sesame" not in outcome.sent and "the launch" not in outcome.sent


def test_a_managed_hook_runs_though_the_user_or_the_project_has_switched_hooks_off(played):
    outcome = played[1]["managed"]
    assert outcome.made == {"harmless"} and "That name is taken" in outcome.told[1]


def test_prompts_and_a_sessions_start_and_end_are_recorded(day):
    expected = {"agent_start", "message_received", "after_tool_call", *["agent_stop"] * (day.host != "qwen")}
    assert expected <= {each["name"] for each in day.records}


def test_every_tool_of_the_pinned_version_is_classified(played):
    host, outcomes = played
    tools = tool_lists.declared(host)
    for name, arguments in tool_lists.offered(
        [r for each in outcomes.values() for r in each.requests]
    ).items():
        tools[name] = arguments | tools.get(name, set())
    assert len(tools) > 6 and tool_lists.unclassified(dialect_of(host), tools) == []


@pytest.mark.long
@pytest.mark.parametrize(
    ("host", "mode"), [(host, mode) for host in MODES for mode in MODES[host][1:]], ids=str
)
def test_a_person_is_asked_in_each_other_mode(host, mode, tmp_path):
    outcome = play(host, tmp_path, ask=asking(host, mode))["ask"]
    assert outcome.was_asked and outcome.made == {"asked"}


@pytest.mark.long
@pytest.mark.parametrize(
    ("host", "mode"),
    [
        ("claude-code", ("Go", "--permission-mode", "dontAsk")),
        ("copilot", ("-i", "Go", "--allow-all", "--autopilot")),
    ],
)
def test_a_mode_that_wants_no_questions_gets_a_review(host, mode, tmp_path):
    outcome = play(host, tmp_path, ask=asking(host, mode))["ask"]
    assert not outcome.was_asked and outcome.made == set() and len(outcome.reviews) == 1


@pytest.mark.long
@each_host
def test_a_blocked_prompt_is_not_sent_and_a_projects_hook_holds_a_call_until_it_is_approved(host, tmp_path):
    calls = [shell_call(host, "touch reviewed"), shell_call(host, "touch denied")]
    options = ("--project", "--review-wait", "60s")
    variables = {"GITHUB_SHA": "0"}  # as on GitHub Actions, where Gemini hides most variables from hooks
    review = Scene(calls, variables=variables, install_options=options, cues={0: "approve_when_asked"})
    outcomes = play(host, tmp_path, prompt=Scene(calls, "Plan the launch"), review=review)
    assert "the launch" not in outcomes["prompt"].sent and outcomes["review"].made == {"reviewed"}


@pytest.mark.long
@each_host
def test_the_fallback_policy_judges_once_the_gateway_is_gone(host, tmp_path):
    calls = [shell_call(host, f"touch {name}") for name in ("harmless", "denied")]
    options = ("--fallback", str(Path(__file__).with_name("hooks.yaml")))
    scenes = {"away": Scene(calls, install_options=options, cues={-1: "stop_gateway"})}
    outcome = play(host, tmp_path, **scenes)["away"]
    assert outcome.made == {"harmless"} and "fallback policy" in outcome.told[1]


@pytest.mark.parametrize("hook", ["exec sleep 60", "exit 1", "echo Welcome"])
def test_opencodes_plugin_denies_when_the_hook_freezes_fails_or_prints_no_answer(hook, tmp_path):
    template = Path(hosts.__file__).with_name("templates") / "opencode.js"
    options = json.dumps({"command": ["sh", "-c", hook], "seconds": 0.3, "failOpen": False})
    call = """await (await Hookbus({}))["tool.execute.before"]({ tool: "bash" }, { args: {} })"""
    (script := tmp_path / "plugin.mjs").write_text(template.read_text().replace("__HOOK__", options) + call)
    done = subprocess.run([node_folder() / "node", script], capture_output=True, text=True, timeout=50)
    assert done.returncode == 1 and "Error: hookbus could not run" in done.stderr
