"""`hookbus install --managed`, with the system's folders under a scratch root."""

import json
import os
import re
import stat
import tomllib
from pathlib import Path

import pytest

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.config import managed_path, token_path
from tests.hosts import samples
from tests.hosts.mock_gateway import response
from tests.hosts.samples import reason_denied


@pytest.fixture
def manage(run, gateway):
    def manage(host, *options):
        done = run("install", host, "--managed", "--gateway", gateway.url, *options)
        assert done.exit_code == 0, done.output
        return done

    return manage


@pytest.fixture
def managed_hook(hook):
    return lambda **variables: hook(
        "codex", samples.before("codex"), "--settings", managed_path("codex"), **variables
    )


def files_under(folder):
    return {str(path): path.read_text() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("host", HOSTS)
def test_a_dry_run_gives_the_very_files_that_an_install_writes_and_uninstall_takes_away(
    manage, run, tmp_path, host
):
    shown = re.split(r"^==> (.*) <==\n", manage(host, "--dry-run").stdout, flags=re.MULTILINE)[1:]
    assert files_under(tmp_path) == {}
    umask = os.umask(0o077)
    try:
        manage(host)
    finally:
        os.umask(umask)
    written = {path: text.strip() for path, text in files_under(tmp_path).items()}
    assert written == dict(zip(shown[::2], map(str.strip, shown[1::2]), strict=True))
    assert {stat.S_IMODE(path.stat().st_mode) for path in (tmp_path / "system").rglob("*")} == {0o644, 0o755}
    assert "Removed" in run("uninstall", host, "--managed").stdout and files_under(tmp_path) == {}


@pytest.mark.parametrize(
    ("host", "file", "content"),
    [
        (
            "gemini",
            "/etc/gemini-cli/settings.json",
            '{\n  // ours\n  "hooksConfig": {"notifications": false}\n}\n',
        ),
        ("qwen", "/etc/qwen-code/settings.json", '{"disableAllHooks": false}'),
        ("opencode", "/etc/opencode/opencode.json", '{"plugin": ["theirs"], "share": "disabled"}'),
        ("codex", "/etc/codex/requirements.toml", "# ours\r\nallow_managed_hooks_only = true\r\n[rules]\r\n"),
        ("codex", "/etc/codex/requirements.toml", "[features] # ours\nweb = false\n"),
        ("codex", "/etc/codex/requirements.toml", "features.web = false"),
    ],
)
def test_the_administrators_own_settings_stay_and_come_back_byte_for_byte(
    manage, run, write, host, file, content
):
    (path := write(file, "")).write_bytes(content.encode())
    manage(host)
    assert path.read_bytes() != content.encode() and "already" in manage(host).stdout
    assert host != "codex" or tomllib.loads(path.read_text())["features"]["hooks"] is True
    run("uninstall", host, "--managed")
    assert path.read_bytes() == content.encode()


def test_the_machines_files_hold_no_token_and_no_password(manage, tmp_path, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://admin:hunter2@proxy.example:3128")
    assert "not saved" in manage("codex", "--token", "hb_admins").stderr
    text = "".join(files_under(tmp_path).values())
    assert "http://proxy.example:3128" in text and "hunter2" not in text and "hb_admins" not in text


def test_each_developer_saves_only_a_token_which_no_variable_replaces(
    manage, run, managed_hook, gateway, home
):
    manage("codex")
    assert "Give --token" in run("install", "codex").stderr
    assert "Saved your token" in run("install", "codex", "--token", "hb_mine").stdout
    assert [*files_under(home)] == [token_path("codex")]
    assert stat.S_IMODE(os.stat(token_path("codex")).st_mode) == 0o600
    assert managed_hook(HOOKBUS_GATEWAY=f"{gateway.url}/other", HOOKBUS_TOKEN="hb_other") is None
    assert gateway.requests == [("/api/hook/publish", "Bearer hb_mine")]
    assert "stays" in run("uninstall", "codex").stderr and not os.path.exists(token_path("codex"))


def test_an_earlier_install_of_the_users_lends_its_token_and_then_gives_way(
    install, manage, run, managed_hook, gateway, findings
):
    path = install("codex")
    manage("codex")
    assert managed_hook() is None and "counts twice" in findings("warning")
    run("install", "codex")
    assert not path.exists() and managed_hook() is None and findings("problem") == ""
    run("uninstall", "codex", "--managed")
    run("install", "codex")  # the way back keeps the token
    assert path.exists() and "hb_1" in "".join(files_under(Path.home() / ".config/hookbus/hosts").values())
    assert {token for _, token in gateway.requests} == {"Bearer hb_1"}


def test_with_no_token_an_outage_is_no_way_through(manage, managed_hook, gateway):
    manage("codex", "--fail-open")
    gateway.reply = lambda event: response(401, {"error": "No token"})
    assert "hookbus install codex" in reason_denied("codex", managed_hook())
    gateway.reply = lambda event: b""
    assert reason_denied("codex", managed_hook())
    assert managed_hook(HOOKBUS_TOKEN="hb_1") is None


@pytest.mark.parametrize(
    ("host", "file", "content"),
    [
        (
            "claude-code",
            ".claude/settings.json",
            {"disableAllHooks": True, "env": {"CLAUDE_CODE_SIMPLE": "1"}},
        ),
        ("claude-code", "/etc/claude-code/managed-settings.json", {"allowManagedHooksOnly": True}),
        ("codex", "~/.codex/config.toml", "features.hooks = false"),
        ("gemini", "~/.gemini/settings.json", {"hooksConfig": {"enabled": False, "disabled": ["hookbus"]}}),
        ("copilot", ".github/copilot/settings.json", {"disableAllHooks": True}),
        ("qwen", ".qwen/settings.json", {"disableAllHooks": True}),
    ],
)
def test_doctor_knows_which_switches_a_managed_hook_survives(
    manage, run, findings, write, host, file, content
):
    manage(host)
    run("install", host, "--token", "hb_1")
    write(file, content)
    assert findings("problem") == "" and "The hook is in" in findings("ok")


def test_doctor_finds_what_does_stop_a_managed_hook(manage, findings, write, monkeypatch):
    manage("gemini"), manage("codex")
    write("~/.gemini/settings.json", {"hooksConfig": {"disabled": ["hookbus-managed"]}})
    write("/etc/codex/requirements.toml", "")
    os.chmod(managed_path("codex"), 0o666)
    assert "lists hookbus-managed" in (problems := findings("problem")) and "requirements.toml" in problems
    assert f"can change {managed_path('codex')}" in findings("warning")
    monkeypatch.setenv("GEMINI_CLI_SYSTEM_SETTINGS_PATH", "elsewhere.json")
    assert "GEMINI_CLI_SYSTEM_SETTINGS_PATH" in findings("problem")


def test_doctor_finds_managed_settings_that_displace_the_machines_files(manage, findings, write):
    manage("claude-code")
    write("~/.claude/remote-settings.json", {"model": "any"})
    assert "managedSourcesBehavior" in findings("problem")
    write("~/.claude/remote-settings.json", {"managedSourcesBehavior": "merge"})
    assert findings("problem") == ""


def test_install_warns_of_a_file_that_other_users_could_not_read(manage, write):
    (authority := write("~/ca.pem", "")).chmod(0o600)
    assert f"Not everyone can read {authority}" in manage("codex", "--ca-file", authority).stderr


def test_an_administrators_own_switch_is_reported_and_not_overruled(manage, write):
    path = write("/etc/gemini-cli/settings.json", {"hooksConfig": {"enabled": False}})
    assert "Not guarded yet" in manage("gemini").stderr
    assert json.loads(path.read_text())["hooksConfig"] == {"enabled": False}


@pytest.mark.parametrize("options", [(), ("--gateway", "https://gateway.example", "--project")])
def test_it_needs_a_gateway_and_takes_no_project(run, tmp_path, options):
    assert run("install", "codex", "--managed", *options).exit_code == 2 and files_under(tmp_path) == {}
