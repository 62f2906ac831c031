"""What each release's `install` wrote still works: the host's own command line, `doctor` and `uninstall`."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hookbus
from tests.compatibility.take_sample import HOME, PYTHON, SAMPLES
from tests.hosts import samples
from tests.hosts.mock_gateway import MockGateway, verdict
from tests.hosts.samples import reason_denied

PACKAGE, GATEWAY = "/opt/hookbus/lib/hookbus", "http://127.0.0.1:8750"


@pytest.fixture
def restore(tmp_path, home, gateway):
    """Puts a sample's folders in the place of the scratch home and /etc."""

    def restore(sample):
        shutil.copytree(SAMPLES / sample, tmp_path, dirs_exist_ok=True)
        places = {HOME: home, PYTHON: sys.executable, PACKAGE: Path(hookbus.__file__).parent}
        places |= {GATEWAY: gateway.url, "/etc/": f"{tmp_path}/system/etc/"}
        for file in tmp_path.rglob("*.json"):
            text = file.read_text()
            for old, new in places.items():
                text = text.replace(old, str(new))
            file.write_text(text)

    return restore


def answer_of(settings, **variables):
    line = json.loads(settings.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
    payload = json.dumps(samples.before("claude-code"))
    env = {"HOME": str(Path.home()), **variables}
    done = subprocess.run(["/bin/sh", "-c", line], input=payload, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout or "null")


def test_a_hook_from_0_1_runs_and_obeys_the_variables_until_it_is_installed_again(
    restore, run, home, gateway
):
    restore("0.1")
    settings = home / ".claude/settings.json"
    gateway.reply = lambda event: verdict(event, "blocked", reason="Not today")
    assert "Not today" in reason_denied("claude-code", answer_of(settings))
    assert run("doctor", "claude-code").exit_code == 0
    with MockGateway() as other:
        assert answer_of(settings, HOOKBUS_GATEWAY=other.url) is None
        run("install", "claude-code")
        assert "Not today" in reason_denied("claude-code", answer_of(settings, HOOKBUS_GATEWAY=other.url))
    assert len(json.loads(settings.read_text())["hooks"]["PreToolUse"]) == 1
    run("uninstall", "claude-code")
    assert not settings.exists()


def test_a_managed_hook_from_0_2_finds_its_token_keeps_its_freeze_and_hands_over_its_spool(
    restore, run, tmp_path, gateway
):
    restore("0.2/hosts")
    settings = tmp_path / "system/etc/claude-code/managed-settings.d/hookbus.json"
    gateway.reply = lambda event: b""
    assert "Ask on-call" in reason_denied("claude-code", answer_of(settings))
    gateway.reply = verdict
    assert answer_of(settings) is None and gateway.requests[-1][1] == "Bearer hb_sample"
    assert [record["status"] for record in gateway.spooled] == ["allowed"]
    assert run("doctor").exit_code == 0 and "Removed" in run("uninstall", "claude-code", "--managed").stdout
