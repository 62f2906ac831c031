"""The four real coding agents, driven by a scripted model. Hosts exit 0 whether or not a hook ran, so each
test looks at what happened in the project and at what the model was told."""

import sys

import pytest

from tests.agents.real_agents import PACKAGES, shell_call, write_call
from tests.agents.scene import Scene

pytestmark = [
    pytest.mark.agents,
    pytest.mark.timeout(900),  # the first test of each agent downloads it
    pytest.mark.skipif(sys.platform != "linux", reason="the agents run in a Linux network namespace"),
]
each_host = pytest.mark.parametrize("host", PACKAGES)


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def shell_calls(host, *commands):
    return [shell_call(host, command) for command in commands]


def made_in(project):
    return {path.name for path in project.iterdir() if path.is_file()}


@each_host
def test_a_harmless_call_runs_and_a_denied_one_does_not_and_the_model_reads_why(host, project):
    calls = shell_calls(host, "touch harmless", "touch denied")
    calls += [write_call(host, str(project / name)) for name in ("notes.txt", "deploy.key")]
    outcome = Scene(host, calls).play(project.parent)
    assert made_in(project) == {"harmless", "notes.txt"}
    assert "That name is taken" in outcome["told"][1]
    assert "Leave the key files alone" in outcome["told"][3]
    assert {"agent_start", "message_received", "after_tool_call", "agent_stop"} < set(outcome["events"])


@each_host
@pytest.mark.parametrize("outage", ["stop_gateway", "silence_gateway", "stop_redis"])
def test_nothing_runs_once_the_gateway_or_redis_is_gone(host, outage, project):
    scene = Scene(host, shell_calls(host, "touch before", "touch after"), cues=((1, outage),))
    outcome = scene.play(project.parent)
    assert made_in(project) == {"before"}
    assert "hookbus could not check it" in outcome["told"][1]


@each_host
def test_nothing_runs_once_hookbus_itself_is_deleted(host, project):
    scene = Scene(host, shell_calls(host, "touch before", "touch after"), cues=((1, "delete_hookbus"),))
    assert len(scene.play(project.parent)["told"]) == 2
    assert made_in(project) == {"before"}


@each_host
def test_a_failing_commands_output_is_masked_except_on_claude_code_as_the_docs_say(host, project):
    (project / "contact.txt").write_text("on-call@corp.example.org\n")
    outcome = Scene(host, shell_calls(host, "cat contact.txt && false")).play(project.parent)
    assert ("on-call@" if host == "claude-code" else "[email:") in outcome["told"][0]
    assert ("on-call@" in outcome["sent"]) == (host == "claude-code")


@each_host
def test_arguments_are_changed_and_results_are_masked_or_withheld(host, project):
    (project / "contact.txt").write_text("Write to on-call@corp.example.org today\n")
    (project / "plans.txt").write_text("Buy the lighthouse\n")
    calls = shell_calls(host, "touch draft", "cat contact.txt", "cat plans.txt")
    outcome = Scene(host, calls).play(project.parent)
    assert made_in(project) == {"final", "contact.txt", "plans.txt"}
    assert "Write to [email:" in outcome["told"][1] and "on-call@" not in outcome["sent"]
    assert "Plans are private" in outcome["told"][2] and "lighthouse" not in outcome["sent"]


@each_host
def test_a_blocked_prompt_never_reaches_the_model(host, project):
    outcome = Scene(host, shell_calls(host, "touch harmless"), prompt="Plan the launch").play(project.parent)
    assert "message_received" in outcome["events"]
    assert made_in(project) == set() and "Plan the launch" not in outcome["sent"]


@each_host
def test_a_projects_hook_holds_a_call_until_a_person_approves_it(host, project):
    calls = shell_calls(host, "touch reviewed", "touch denied")
    options = ("--project", "--review-wait", "60s")
    Scene(host, calls, install_options=options, cues=((0, "approve_when_asked"),)).play(project.parent)
    assert made_in(project) == {"reviewed"}
