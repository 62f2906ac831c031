"""The hook against `hookbus up`, with the policy and the commands of docs/coding-agents.md."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.hosts import samples
from tests.hosts.samples import HOSTS, reason_denied
from tests.support import free_port, wait_until
from tests.support.docs import blocks

PAGE = "docs/coding-agents.md"


@pytest.fixture(scope="module")
def up(tmp_path_factory, redis_url):
    """The variables that lead to a running `hookbus up`."""
    folder = tmp_path_factory.mktemp("up")
    (folder / "hooks.yaml").write_text(blocks(PAGE, "yaml")[0])
    where = {
        "HOOKBUS_URL": redis_url,
        "HOOKBUS_NAMESPACE": f"hosts-{os.getpid()}",
        "XDG_STATE_HOME": str(folder),
    }
    command = [sys.executable, "-P", "-m", "hookbus", "up", "--processes", "1", "--port", str(free_port())]
    with subprocess.Popen(command, cwd=folder, env=os.environ | where) as process:
        try:
            wait_until((folder / "hookbus/up.json").exists, timeout=90, what="hookbus up")
            yield where
        finally:
            process.terminate()


@pytest.fixture(autouse=True)
def beside_up(up, home, monkeypatch):
    for name, value in up.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)


def refund(amount):
    return samples.before("copilot", "shop-refund", {"amount": amount})


def waiting_review(run):
    return json.loads(wait_until(lambda: run("reviews", "list", "--json").stdout))["review_id"]


def test_the_pages_commands_run():
    done = subprocess.run(["sh", "-ec", "\n".join(blocks(PAGE, "sh"))], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "was allowed" in done.stdout and "no-hard-reset" in done.stdout and "Removed" in done.stdout


@pytest.mark.parametrize("host", HOSTS)
def test_one_policy_fits_every_host(hook, host):
    patch = {"command": "*** Begin Patch\n*** Delete File: uv.lock\n*** End Patch"}
    tool, arguments = {
        "claude-code": ("Write", {"file_path": "uv.lock"}),
        "codex": ("apply_patch", patch),
        "gemini": ("replace", {"file_path": "uv.lock"}),
        "copilot": ("edit", {"path": "uv.lock"}),
        "opencode": ("edit", {"filePath": "uv.lock"}),
        "qwen": ("edit", {"file_path": "uv.lock"}),
    }[host]
    assert hook(host, samples.before(host)) is None
    assert "package manager" in reason_denied(host, hook(host, samples.before(host, tool, arguments)))


def test_a_call_approved_after_the_wait_was_denied_in_time_and_then_passes_once(hook, run):
    assert "Try again later" in reason_denied("copilot", hook("copilot", refund(1), "--review-wait", "200ms"))
    run("reviews", "approve", waiting_review(run))
    assert hook("copilot", refund(1)) is None
    assert "waiting for a person" in reason_denied("copilot", hook("copilot", refund(1)))
    run("reviews", "reject", waiting_review(run))
    assert "rejected" in reason_denied("copilot", hook("copilot", refund(1), "--fail-open"))


def test_a_call_approved_during_the_wait_runs(hook, run):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(hook, "copilot", refund(2), "--review-wait", "25s")
        run("reviews", "approve", waiting_review(run))
        assert answer.result() is None
