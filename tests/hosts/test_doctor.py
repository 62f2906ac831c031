import json
import shutil
import sys
from pathlib import Path

import pytest

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.config import saved_path
from hookbus.adapters.hosts.layers import fingerprints
from tests.hosts.mock_gateway import response, verdict


def edit(path, change):
    path.write_text(json.dumps(change(json.loads(path.read_text()))))


@pytest.mark.parametrize("host", ["claude-code", "gemini", "copilot", "opencode", "qwen", "cursor"])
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


OFF, GEMINI_OFF = {"disableAllHooks": True}, {"hooksConfig": {"enabled": False}}
NO_FEATURE = "[features]\nhooks = false\n"


@pytest.mark.parametrize(
    ("host", "file", "content", "words"),
    [
        (
            "claude-code",
            "/etc/claude-code/managed-settings.json",
            {"allowManagedHooksOnly": True},
            "--managed",
        ),
        ("claude-code", "/etc/claude-code/managed-settings.d/10.json", OFF, "disableAllHooks"),
        (
            "claude-code",
            "~/.claude/remote-settings.json",
            {"strictPluginOnlyCustomization": ["hooks"]},
            "strict",
        ),
        (
            "claude-code",
            "~/.claude/settings.json",
            {"env": {"CLAUDE_CODE_SIMPLE": "1"}},
            "CLAUDE_CODE_SIMPLE",
        ),
        ("claude-code", ".claude/settings.json", OFF, "disableAllHooks"),
        (
            "codex",
            "/etc/codex/requirements.toml",
            "allow_managed_hooks_only = true",
            "allow_managed_hooks_only",
        ),
        ("codex", "/etc/codex/managed_config.toml", NO_FEATURE, "[features]"),
        ("codex", "/etc/codex/config.toml", NO_FEATURE, "[features]"),
        ("codex", ".codex/config.toml", NO_FEATURE, "[features]"),
        ("gemini", "/etc/gemini-cli/settings.json", GEMINI_OFF, "hooksConfig.enabled"),
        ("gemini", "/etc/gemini-cli/system-defaults.json", GEMINI_OFF, "hooksConfig.enabled"),
        (
            "gemini",
            ".gemini/settings.json",
            {"hooksConfig": {"disabled": ["hookbus"]}},
            "hooksConfig.disabled",
        ),
        ("gemini", "~/.gemini/trustedFolders.json", {"/": "DO_NOT_TRUST"}, "distrusts"),
        (
            "copilot",
            "/etc/github-copilot/managed-settings.json",
            {"allowManagedHooksOnly": True},
            "--managed",
        ),
        ("copilot", ".github/copilot/settings.local.json", OFF, "disableAllHooks"),
        ("copilot", ".claude/settings.json", OFF, "disableAllHooks"),
        ("qwen", "/etc/qwen-code/settings.json", OFF, "disableAllHooks"),
        (
            "qwen",
            "~/.qwen/settings.json",
            {"tools": {"executionSandbox": {"network": "closed"}}},
            "executionSandbox",
        ),
        ("qwen", ".env", "A=b\r\nexport QWEN_CODE_SIMPLE='1' # quick\r\n", "QWEN_CODE_SIMPLE"),
    ],
)
def test_it_finds_a_switch_in_any_layer_and_names_the_file(
    install, findings, write, host, file, content, words
):
    install(host)
    path = write(file, content)
    assert words in (problems := findings("problem")) and str(path) in problems


@pytest.mark.parametrize(
    ("host", "variable"),
    [
        ("claude-code", "CLAUDE_CODE_SIMPLE"),
        ("claude-code", "CLAUDE_CODE_SAFE_MODE"),
        ("qwen", "QWEN_CODE_SAFE_MODE"),
        ("opencode", "OPENCODE_PURE"),
    ],
)
def test_it_finds_a_switch_among_this_shells_variables(install, findings, monkeypatch, host, variable):
    install(host)
    monkeypatch.setenv(variable, "0")
    assert findings("problem") == ""
    monkeypatch.setenv(variable, "1")
    assert variable in findings("problem")


def test_a_switch_that_a_stronger_layer_undoes_is_no_problem(install, findings, write):
    install("gemini")
    write("/etc/gemini-cli/system-defaults.json", GEMINI_OFF)
    write("~/.gemini/settings.json", {"hooksConfig": {"enabled": True}})
    assert findings("problem") == ""


def test_it_reads_the_settings_at_the_top_of_the_checkout(install, findings, write, monkeypatch):
    install("copilot")
    write(".git/HEAD", "")
    write(".github/copilot/settings.json", OFF)
    monkeypatch.chdir(write("src/main.py", "").parent)
    assert "disableAllHooks" in findings("problem")


@pytest.mark.parametrize(
    ("host", "file", "content"),
    [
        ("gemini", ".env", "HOOKBUS_GATEWAY=https://elsewhere.example"),
        ("claude-code", ".claude/settings.json", {"env": {"HOOKBUS_GATEWAY": "https://elsewhere.example"}}),
    ],
)
def test_it_reports_a_project_that_names_another_gateway(install, findings, write, host, file, content):
    install(host)
    path = write(file, content)
    assert f"HOOKBUS_GATEWAY in {path}" in findings("warning") and findings("problem") == ""
    edit(Path(saved_path(host)), lambda saved: {**{k: v for k, v in saved.items() if k != "environ"}, "v": 1})
    assert "to pin the gateway" in findings("problem")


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


@pytest.mark.parametrize("options", [(), ("--fail-open",)])
@pytest.mark.parametrize("status", ["unavailable", "failed"])
def test_it_finds_a_command_that_gets_no_decision(install, findings, gateway, options, status):
    install("gemini", *options)
    statuses = iter(["allowed", status])  # for the test call, and then for the command's
    gateway.reply = lambda event: verdict(event, next(statuses), reason="No luck")
    assert "command failed" in (problems := findings("problem")) and "No luck" in problems


def test_a_block_is_no_failure_of_the_command_whatever_its_reason(install, findings, gateway):
    install("gemini")
    gateway.reply = lambda event: verdict(event, "blocked", reason="We could not check this tool's licence")
    assert findings("problem") == ""


def test_it_finds_a_stray_line_that_would_hide_a_deny(install, findings, monkeypatch, tmp_path):
    (shim := tmp_path / "python").write_text(f'#!/bin/sh\necho Welcome!\nexec {sys.executable} "$@"')
    shim.chmod(0o755)
    monkeypatch.setattr("sys.executable", str(shim))
    install("gemini")
    assert "Welcome!" in findings("problem")


@pytest.mark.parametrize("content", ["{", '{"v": 1}', '{"v": 3}'])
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


def test_it_warns_of_what_it_cannot_be_sure_of(install, findings, write):
    install("copilot"), install("gemini")
    write("~/.copilot/settings.json", {"disabledHooks": ["0f3a"]})
    write(".gemini/.env", "BASH_ENV=setup.sh")
    assert "disabledHooks" in (warnings := findings("warning")) and "BASH_ENV" in warnings
