"""The commands of docs/rollout.md, in order, in a namespace that stands for the server and for a laptop.

The laptop reaches the gateway over TLS with a private authority, through a real proxy that wants a password.
"""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from tests.agents import namespace
from tests.hosts import samples
from tests.support import wait_until
from tests.support.docs import blocks
from tests.support.http_proxy import HttpProxy

NAME = "hookbus.example.com"
FORBIDDEN = samples.before("claude-code", arguments={"command": "hookbus token create mine --role admin"})


@pytest.mark.agents
@pytest.mark.timeout(400)
@pytest.mark.skipif(sys.platform != "linux", reason="it runs in Linux namespaces")
def test_the_pages_commands_take_a_team_there_and_back(tmp_path):
    HttpProxy(tmp_path)  # skips the test if there is none
    namespace.run_module("tests.agents.test_rollout", tmp_path, check=True)


class Team:
    def __init__(self, folder, proxy):
        self.folder, self.steps = folder, iter(blocks("docs/rollout.md", "sh"))
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        self.server, self.root, self.developer = (
            {"PATH": path, "HOME": str(folder / name), "HOOKBUS_HOME": str(folder / name)}
            for name in ("server", "root", "developer")
        )
        self.developer["HTTPS_PROXY"] = proxy.url

    def start_gateway(self, script):
        options = {"cwd": self.folder, "env": self.server, "start_new_session": True}
        self.up = subprocess.Popen(["sh", "-ec", f"{script}\nwait"], **options)
        wait_until((self.folder / "server/state/up.json").exists, timeout=120, what="hookbus up")

    def next_step(self):
        script = next(self.steps)
        where = script.partition("\n")[0]
        return self.run(
            script, self.server if "server" in where else self.root if "root" in where else self.developer
        )

    def run(self, script, env, payload=None):
        options = {"cwd": self.folder, "env": env, "input": payload, "text": True}
        done = subprocess.run(["sh", "-ec", script], capture_output=True, **options)
        assert done.returncode == 0, script + done.stdout + done.stderr
        return done.stdout

    def try_forbidden_call(self):
        """As Claude Code would, in a project that names a proxy and an authority of its own."""
        settings = json.loads(Path("/etc/claude-code/managed-settings.d/hookbus.json").read_text())
        env = self.developer | {"HTTPS_PROXY": "http://127.0.0.1:1", "NO_PROXY": "*", "SSL_CERT_FILE": "none"}
        return self.run(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"], env, json.dumps(FORBIDDEN))

    def judged_offline(self):
        records = map(json.loads, self.run("hookbus results --json", self.server).splitlines())
        return [each["source"] for each in records if "fallback" in each["notes"]]


def follow_the_page(team, proxy):
    team.next_step()
    assert "Added the hook" in team.next_step()
    assert "==> /etc/gemini-cli/settings.json <==" in team.next_step() and not os.path.exists(
        "/etc/gemini-cli"
    )
    doctor = team.next_step()
    assert doctor.count("through the proxy") == 2 and proxy.PASSWORD not in doctor
    assert re.search(r"laptop-17.*(codex|claude-code)", team.next_step())

    requests = len(proxy.requests())
    assert team.try_forbidden_call() == ""
    assert [each.split()[:2] for each in proxy.requests()[requests:]] == [["CONNECT", f"{NAME}:8750"]]
    assert "laptop-17" in team.next_step()
    team.next_step()
    wait_until(lambda: "hookbus blocked it" in team.try_forbidden_call(), timeout=60, what="enforcement")

    team.run("cp hooks.yaml /etc/hookbus/", team.root)
    proxy.__exit__()
    assert "fallback policy" in team.try_forbidden_call()
    proxy.__enter__()
    assert "fallback policy" not in team.try_forbidden_call() + team.try_forbidden_call()
    assert team.judged_offline() == ["laptop-17"]

    team.next_step()
    wait_until(lambda: team.try_forbidden_call() == "", timeout=60, what="shadow")
    team.next_step()
    assert not os.path.exists("/etc/claude-code") and not os.path.exists("/etc/codex")
    team.next_step()
    assert next(team.steps, None) is None


def main(folder):
    namespace.enter(folder, [NAME])
    certificate = (authority := trustme.CA()).issue_cert(NAME)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    certificate.private_key_pem.write_to_path(folder / "key.pem")
    proxy = HttpProxy(folder)
    proxy.HOST = NAME
    with proxy:
        team = Team(folder, proxy)
        try:
            team.start_gateway(next(team.steps))
            follow_the_page(team, proxy)
        finally:
            os.killpg(team.up.pid, signal.SIGTERM)
            wait_until(lambda: not (folder / "server/state/up.json").exists(), timeout=60, what="the end")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
