"""`hookbus install` and `uninstall`, in a scratch HOME."""

import json
import stat
import subprocess
from pathlib import Path

import pytest

from hookbus.adapters.hosts import HOSTS
from hookbus.adapters.hosts.config import up_path
from tests.hosts import samples
from tests.hosts.mock_gateway import verdict
from tests.hosts.samples import reason_denied

REMOTE = ("--gateway", "https://gateway.example", "--token", "hb_very_secret")  # never called
USER_FILE = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/hooks.json",
    "gemini": ".gemini/settings.json",
    "copilot": ".copilot/hooks/hookbus.json",
    "qwen": ".qwen/settings.json",
    "cursor": ".cursor/hooks.json",
}
THEIRS = {"matcher": "Edit", "hooks": [{"type": "command", "command": "lint --not hookbus"}]}
SETTINGS = {"model": "naïve // not a comment", "hooks": {"PreToolUse": [THEIRS], "SessionEnd": []}, "n": 1.0}
PLAIN = json.dumps(SETTINGS, indent=2, ensure_ascii=False) + "\n"
AS_SAVED = {
    "plain": PLAIN.encode(),
    "with a byte-order mark": PLAIN.encode("utf-8-sig"),
    "in UTF-16": PLAIN.replace("\n", "\r\n").encode("utf-16"),
    "in UTF-16, big end first": ("\ufeff" + PLAIN).encode("utf-16-be"),
    "with CRLF": PLAIN.replace("\n", "\r\n").encode(),
    "with tabs": json.dumps(SETTINGS, indent="\t").encode(),
    "on one line": json.dumps(SETTINGS, separators=(",", ":")).encode(),
    "with comments": b'// mine\n{\n  /* "hooks": {} */\n  "a": 1 // why\n}\n',
    "with trailing commas": b'{\n    "hooks": {\n        "PreToolUse": [{},],\n    },\n}',
    "with a key twice": b'{"hooks": {"Stop": []}, "hooks": {}}',
    "an empty object": b"{}",
    "empty": b"",
    "only a comment": b"// nothing yet\n",
}


def files_under(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def first_handler(path):
    entry = next(iter(json.loads(path.read_text())["hooks"].values()))[-1]
    return entry["hooks"][0] if "hooks" in entry else entry


def as_the_host_would(path, payload):
    handler = first_handler(path)
    line = handler.get("command") or handler["bash"]
    return subprocess.run(
        ["/bin/sh", "-c", line], input=json.dumps(payload), env={}, capture_output=True, text=True
    )


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir()
    (path := home / ".claude/settings.json").write_text(PLAIN)
    return path


@pytest.mark.parametrize("host", USER_FILE)
def test_the_installed_line_works_with_no_environment_from_a_folder_with_an_odd_name(
    run, gateway, home, monkeypatch, host
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home / "it's $HOME; `a` é"))
    gateway.reply = lambda event: verdict(event, "blocked", reason="Not today")
    assert run("install", host, "--gateway", gateway.url, "--token", "hb_1").exit_code == 0
    done = as_the_host_would(home / USER_FILE[host], samples.before(host))
    assert "Not today" in reason_denied(host, json.loads(done.stdout))
    assert gateway.requests[0][1] == "Bearer hb_1"


@pytest.mark.parametrize("host", HOSTS)
@pytest.mark.parametrize("scope", [(), ("--project",)])
def test_uninstall_leaves_nothing_behind_and_the_token_was_only_in_a_private_file(run, tmp_path, host, scope):
    (tmp_path / "home/.config/hookbus/hosts").mkdir(parents=True)
    before = files_under(tmp_path)
    run("install", host, *REMOTE, *scope)
    written = {path: content for path, content in files_under(tmp_path).items() if content}
    [private] = [path for path, content in written.items() if b"hb_very_secret" in content]
    [public] = written.keys() - {private}
    assert stat.S_IMODE(private.stat().st_mode) == 0o600
    assert public.is_relative_to(tmp_path / ("project" if scope else "home"))
    assert "Removed" in run("uninstall", host, *scope).stdout
    assert files_under(tmp_path) == before
    assert "no hook" in run("uninstall", host, *scope).stdout


@pytest.mark.parametrize("form", AS_SAVED)
def test_settings_come_back_byte_for_byte_however_they_were_saved(run, settings, form):
    settings.write_bytes(AS_SAVED[form])
    assert "Added" in run("install", "claude-code", *REMOTE).stdout
    once = settings.read_bytes()
    assert "already" in run("install", "claude-code", *REMOTE).stdout
    assert settings.read_bytes() == once != AS_SAVED[form]
    run("install", "claude-code", *REMOTE, "--fail-open")
    run("uninstall", "claude-code")
    assert settings.read_bytes() == AS_SAVED[form]


def test_what_is_added_follows_the_files_own_layout_and_comes_after_the_users_hooks(run, settings):
    settings.write_bytes(json.dumps(SETTINGS, indent="\t").replace("\n", "\r\n").encode())
    run("install", "claude-code", *REMOTE)
    merged = json.loads(settings.read_bytes())
    assert settings.read_bytes() == json.dumps(merged, indent="\t").replace("\n", "\r\n").encode()
    assert merged["hooks"]["PreToolUse"][0] == THEIRS and merged | {"hooks": SETTINGS["hooks"]} == SETTINGS


def test_what_the_user_changed_since_installing_survives_uninstall(run, settings):
    run("install", "claude-code", *REMOTE)
    edited = json.loads(settings.read_text()) | {"theme": "dark"}
    edited["hooks"]["PostToolUse"][0]["hooks"] += THEIRS["hooks"]
    settings.write_text(json.dumps(edited))
    run("uninstall", "claude-code")
    hooks = SETTINGS["hooks"] | {"PostToolUse": [{"hooks": THEIRS["hooks"]}]}
    assert json.loads(settings.read_text()) == SETTINGS | {"theme": "dark", "hooks": hooks}


def test_an_entry_from_another_copy_of_hookbus_is_replaced_in_its_place(run, settings):
    old = {"hooks": [{"type": "command", "command": "'/old venv/bin/hookbus' hook claude-code"}]}
    settings.write_text(json.dumps({"hooks": {"PreToolUse": [old, THEIRS]}}))
    run("install", "claude-code", *REMOTE)
    ours, theirs = json.loads(settings.read_text())["hooks"]["PreToolUse"]
    assert theirs == THEIRS and "--event PreToolUse" in ours["hooks"][0]["command"]


@pytest.mark.parametrize("link", [Path.symlink_to, Path.hardlink_to])
def test_a_linked_file_stays_linked_and_keeps_its_rights(run, settings, home, link):
    dotfile = settings.rename(home / "dotfile.json")
    dotfile.chmod(0o640)
    link(settings, dotfile)
    run("install", "claude-code", *REMOTE)
    assert settings.samefile(dotfile) and "hook claude-code" in dotfile.read_text()
    assert stat.S_IMODE(dotfile.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'{\n  "a": 1\n  "b": 2\n}', "settings.json:3"),
        (b'{"caf\xe9": 1}', "UTF-8"),
        (b"[]", "JSON object"),
        (b'{"hooks": []}', "must be an object"),
        (b'{"hooks": {"SessionEnd": {}}}', "must be a list"),
        (b"[" * 5000, "nested"),
    ],
)
def test_settings_that_cannot_be_merged_are_refused_and_nothing_is_written(
    run, settings, home, content, words
):
    settings.write_bytes(content)
    before, result = files_under(home), run("install", "claude-code", *REMOTE)
    assert result.exit_code == 2 and words in result.stderr and files_under(home) == before


def test_a_dry_run_shows_the_change_without_the_token_and_writes_nothing(run, settings, home):
    before, result = files_under(home), run("install", "claude-code", *REMOTE, "--dry-run")
    assert "hook claude-code" in result.stdout and "hb_very_secret" not in result.output
    assert files_under(home) == before
    run("install", "claude-code", *REMOTE)
    before, result = files_under(home), run("uninstall", "claude-code", "--dry-run")
    assert "hook claude-code" in result.stdout and files_under(home) == before


def test_install_says_when_the_host_will_not_run_the_hook_yet(run, settings):
    settings.write_bytes(AS_SAVED["with comments"])
    assert "because of comments" in run("install", "claude-code", *REMOTE).stderr
    assert "/hooks" in run("install", "codex", *REMOTE).stderr
    assert "trust" in run("install", "copilot", *REMOTE, "--project").stderr


def test_beside_hookbus_up_it_needs_no_arguments_and_follows_a_restart(run, gateway, home):
    assert "hookbus up" in run("install", "codex").stderr
    (up := Path(up_path())).parent.mkdir(parents=True)
    up.write_text(json.dumps({"v": 1, "gateway": "https://gateway.example", "token": "hb_old"}))
    assert run("install", "codex").exit_code == 0
    up.write_text(json.dumps({"v": 1, "gateway": gateway.url, "token": "hb_new"}))
    assert as_the_host_would(home / USER_FILE["codex"], samples.before("codex")).stdout == ""
    assert gateway.requests[0][1] == "Bearer hb_new"
    up.unlink()
    assert "is not running" in as_the_host_would(home / USER_FILE["codex"], samples.before("codex")).stdout


@pytest.mark.parametrize(("options", "status"), [((), 2), (("--fail-open",), 0)])
def test_the_shell_denies_when_hookbus_itself_is_gone(run, home, monkeypatch, options, status):
    monkeypatch.setattr("sys.executable", str(home / "deleted/python"))
    run("install", "gemini", *REMOTE, *options)
    done = as_the_host_would(home / USER_FILE["gemini"], samples.before("gemini"))
    assert done.returncode == status and ("hookbus install gemini" in done.stderr) == bool(status)


@pytest.mark.parametrize(
    ("host", "key", "unit"),
    [("codex", "timeout", 1), ("gemini", "timeout", 1000), ("copilot", "timeoutSec", 1)],
)
def test_the_hosts_timeout_outlasts_the_wait_for_a_review(run, home, host, key, unit):
    run("install", host, *REMOTE, "--review-wait", "2m", "--timeout", "20")
    assert 120 + 2 * 21 < first_handler(home / USER_FILE[host])[key] / unit < 200


def test_a_second_profile_of_a_host_is_installed_and_removed_on_its_own(run, gateway, home, monkeypatch):
    run("install", "codex", "--gateway", gateway.url, "--token", "hb_1")
    monkeypatch.setenv("CODEX_HOME", str(home / "elsewhere"))
    run("install", "codex", *REMOTE)
    assert (home / "elsewhere/hooks.json").exists()
    run("uninstall", "codex")
    assert not (home / "elsewhere").exists()
    assert as_the_host_would(home / USER_FILE["codex"], samples.before("codex")).stdout == ""


def test_installing_again_keeps_the_gateway_and_its_token_which_no_other_gateway_gets(run, hook, gateway):
    run("install", "codex", "--gateway", gateway.url, "--token", "hb_1")
    run("install", "codex", "--review-wait", "1m")
    hook("codex", samples.before("codex"))
    run("install", "codex", "--gateway", f"{gateway.url}/other")
    hook("codex", samples.before("codex"))
    assert [token for _, token in gateway.requests] == ["Bearer hb_1", None]


@pytest.mark.parametrize(
    "options", [("--review-wait", "2d"), ("--timeout", "0"), ("--gateway", "redis://db"), ("--token", "a b")]
)
def test_options_that_could_never_work_are_refused(run, home, options):
    assert run("install", "codex", *REMOTE, *options).exit_code == 2 and files_under(home) == {}
