"""What runs beside an agent needs nothing that only a Unix has. The bus itself runs as usual."""

import json
import os
import subprocess
import sys

import pytest

from hookbus.bus.bus import Bus
from tests.support.docs import ROOT
from tests.support.gateways import start_gateway
from tests.support.workers import WorkerProcess

PREAMBLE = f"import runpy; runpy.run_path({str(ROOT / 'tests/support/without_unix.py')!r})['take_away']()\n"
COMMAND = "from hookbus.__main__ import main; main()"
POLICY = "{version: 1, hooks: [{name: no-rm, event: before_tool_call, use: shell, with: {deny: [rm]}}]}"

CHAIN = """
import asyncio, threading
from hookbus import Event, HookManager
from hookbus.adapters import guard

hooks = HookManager()
hooks.on("hangs", name="hangs", timeout=0.01, on_error="block")(lambda event: threading.Event().wait())

@hooks.on("before_tool_call")
async def closed(event):
    event.stop("not today")

print(hooks.publish(Event("hangs")).blocked_by)
print(asyncio.run(hooks.apublish(Event("before_tool_call"))).blocked_by)
print(guard(hooks, tools={"run": "shell"})(lambda command: "ran")("ls").verdict.blocked_by)
"""
PRODUCERS = """
import asyncio
from hookbus import AsyncProducer, Event, Producer

def calls():
    return [Event("before_tool_call", {"command": command}) for command in ("ls", "rm a")]

async def ask():
    async with AsyncProducer(timeout=30) as bus:
        print(*[(await bus.publish(call)).status for call in calls()])

with Producer(timeout=30) as bus:
    print(*[bus.publish(call).status for call in calls()])
    print(*[result.status for result in bus.publish_batch(calls())])
asyncio.run(ask())
"""


def run(program, *arguments, env=None, input=None):
    # Windows reads a file that is opened with no encoding in a legacy one.
    strict = ("-X", "warn_default_encoding", "-W", "error::EncodingWarning")
    command = [sys.executable, "-P", *strict, "-c", PREAMBLE + program, *arguments]
    done = subprocess.run(command, env=os.environ | (env or {}), input=input, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def ways(redis_url, tmp_path_factory):
    """The variables that lead to a served bus, by each way."""
    folder = tmp_path_factory.mktemp("bus")
    (folder / "hooks.yaml").write_text(POLICY)
    with Bus(redis_url, f"without-unix-{os.getpid()}") as bus:
        worker = WorkerProcess(bus, folder / "hooks.yaml", log_path=folder / "worker.log")
        try:
            with start_gateway(bus, folder) as gateway:
                worker.wait_until_ready()
                yield {
                    "redis": {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace},
                    "gateway": {"HOOKBUS_URL": gateway.url, "HOOKBUS_TOKEN": gateway.token("laptop")},
                }
        finally:
            worker.kill()


def test_the_chain_runs_times_out_and_guards_a_function():
    assert run(CHAIN).split() == ["hangs", "closed", "closed"]


@pytest.mark.parametrize("way", ["redis", "gateway"])
def test_both_producers_get_verdicts(ways, way):
    assert run(PRODUCERS, env=ways[way]).splitlines() == ["allowed blocked"] * 3


def test_with_no_url_both_producers_say_that_there_is_no_bus():
    assert run(PRODUCERS).splitlines() == ["unavailable unavailable"] * 3


def test_the_hook_is_installed_and_answers(ways, tmp_path):
    url, token = ways["gateway"].values()
    user = dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "XDG_CONFIG_HOME"), str(tmp_path))
    run(COMMAND, "install", "claude-code", "--gateway", url, "--token", token, "--timeout", "30", env=user)

    def answer(command):
        call = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_input": {"command": command}}
        return run(COMMAND, "hook", "claude-code", env=user, input=json.dumps(call))

    assert answer("ls") == ""
    assert "no-rm" in answer("rm a")
