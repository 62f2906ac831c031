import json
import shutil
from pathlib import Path

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.codex_trust import fingerprints
from hookbus.adapters.hosts.link import saved_path
from tests.hosts.mock_gateway import response, verdict


@pytest.fixture
def install(run, gateway):
    def install(host, *options):
        assert run("install", host, "--gateway", gateway.url, "--token", "hb_1", *options).exit_code == 0
        return Path(dialect_of(host).settings_path(None))

    return install


@pytest.fixture
def findings(run):
    def at(level):
        result = run("doctor", "--json")
        found = [json.loads(line) for line in result.stdout.splitlines()]
        assert result.exit_code == any(each["level"] == "problem" for each in found)
        return " ".join(each["detail"] for each in found if each["level"] == level)

    return at


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize("host", ["claude-code", "gemini", "copilot"])
def test_a_sound_installation_passes_with_real_events(run, install, gateway, host):
    install(host)
    result = run("doctor")
    assert result.exit_code == 0 and result.stdout.count("  ok  ") == 3
    assert [event["data"]["tool"] for event in gateway.events] == ["hookbus_doctor"] * 2


def test_with_nothing_installed_it_says_so(findings):
    assert "hookbus install" in findings("problem")


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (lambda event: b"", "Cannot reach the gateway"),
        (lambda event: response(401, {"error": "Unknown token"}), "Unknown token"),
        (lambda event: verdict(event, "expired", reason="No worker runs."), "No worker runs"),
    ],
)
def test_it_names_the_link_that_fails_even_when_the_hook_fails_open(install, findings, gateway, reply, words):
    install("copilot", "--fail-open")
    gateway.reply = reply
    assert words in findings("problem")


def test_a_policy_that_blocks_the_test_call_is_no_problem(install, findings, gateway):
    install("copilot")
    gateway.reply = lambda event: verdict(event, "blocked", blocked_by="known-tools")
    assert findings("problem") == "" and "known-tools" in findings("warning")


@pytest.mark.parametrize(
    ("host", "change", "words"),
    [
        ("claude-code", lambda s: s | {"disableAllHooks": True}, "disableAllHooks"),
        ("claude-code", lambda s: s | {"hooks": s["hooks"] | {"PreToolUse": []}}, "for PreToolUse."),
        ("gemini", lambda s: s | {"hooksConfig": {"enabled": False}}, "hooksConfig.enabled"),
        ("gemini", lambda s: s | {"hooksConfig": {"disabled": ["hookbus"]}}, "hooksConfig.disabled"),
        ("copilot", lambda s: [], "JSON object"),
    ],
)
def test_it_finds_settings_that_keep_the_hook_from_running(install, findings, host, change, words):
    edit(install(host), change)
    assert words in findings("problem")


@pytest.mark.parametrize("host", ["claude-code", "copilot"])
def test_it_finds_a_project_that_switches_off_the_users_hooks(install, findings, host):
    install(host)
    Path(".claude").mkdir()
    Path(".claude/settings.json").write_text('{"disableAllHooks": true}')
    assert "disableAllHooks" in findings("problem")


def test_it_finds_a_file_that_the_host_cannot_read(install, findings):
    path = install("copilot")
    path.write_bytes(path.read_text().encode("utf-8-sig"))
    assert "byte-order mark" in findings("problem")


def test_it_follows_codexs_trust_which_a_changed_hook_loses(install, findings):
    path = install("codex")
    assert "/hooks" in findings("problem")
    trusted = fingerprints(dialect_of("codex"), json.loads(path.read_text()))
    tables = (
        f'[hooks.state."{path}:{name}"]\ntrusted_hash = "{digest}"\n' for name, digest in trusted.items()
    )
    path.with_name("config.toml").write_text("".join(tables))
    assert findings("problem") == ""
    install("codex", "--review-wait", "1m")
    assert "/hooks" in findings("problem")


def test_it_finds_a_program_that_is_gone(install, findings, monkeypatch, home):
    monkeypatch.setattr("sys.executable", str(home / "deleted/python"))
    install("gemini")
    assert "deleted/python is gone" in findings("problem")


def test_it_finds_a_stray_line_that_would_hide_a_deny(install, findings, monkeypatch, tmp_path):
    install("gemini")
    (tmp_path / "sitecustomize.py").write_text("print('Welcome!', flush=True)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "Welcome!" in findings("problem")


@pytest.mark.parametrize("content", ["{", '{"v": 1}', '{"v": 2}'])
def test_a_damaged_file_of_its_own_is_named_and_installing_again_mends_it(install, findings, content):
    install("gemini")
    Path(saved_path("gemini")).write_text(content)
    assert "damaged" in findings("problem")
    install("gemini")
    assert findings("problem") == ""


def test_it_warns_when_each_call_would_be_judged_twice(install, findings):
    install("copilot")
    install("claude-code", "--project")
    assert "counts twice" in findings("warning")


def test_a_deleted_project_is_only_a_warning_and_can_be_uninstalled(run, install, findings, tmp_path):
    (project := tmp_path / "old").mkdir()
    install("gemini", "--project", project)
    shutil.rmtree(project)
    assert f"uninstall gemini --project {project}" in findings("warning") and findings("problem") == ""
    run("uninstall", "gemini", "--project", project)
    assert "gone" not in findings("warning")
