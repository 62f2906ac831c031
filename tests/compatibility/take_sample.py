"""Lives through a short day on a real bus, and keeps all that it stored.

`python -m tests.compatibility.take_sample NAME` fills samples/NAME, which needs a `policy` folder.
Take one when a stored format changes. Never take an old one again: it stands for what users have.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from hookbus import Event, Producer, ResultReader
from hookbus.access.up_file import up_file
from hookbus.adapters.hosts import HOSTS
from hookbus.bus.bus import Bus
from hookbus.bus.keys import EMITTED
from tests.compatibility.dumps import dump
from tests.support import RedisServer, wait_until
from tests.support.docs import ROOT
from tests.support.gateways import start_gateway
from tests.support.workers import HOOKBUS, WorkerProcess

SAMPLES = Path(__file__).with_name("samples")
HOME, PYTHON = "/home/on-call", "/opt/hookbus/bin/python"  # in place of this machine's paths
PACKAGES = "/opt/hookbus/site-packages"
# Acts name the real account and machine, so every process of the sample's day gets these in their place.
ELSEWHERE = """
import pwd, socket
socket.gethostname = lambda: "laptop"
pwd.getpwuid = lambda uid: pwd.struct_passwd(("on-call", "x", uid, uid, "", "/home/on-call", "/bin/sh"))
"""
ADMIN_TOKEN = "hb_" + "a" * 43


def refund(amount, **more):
    return Event("before_tool_call", {"tool": "pay_refund", "params": {"amount": amount}}, **more)


def take(sample, bus, scratch):
    bus.set_limits(dead_entries=77)
    policy = shutil.copytree(sample / "policy", scratch / "policy")
    worker = WorkerProcess(
        bus, policy, "--retry-delay", 60, log_path=scratch / "log", env={"LEDGER_IS_DOWN": "1"}
    )
    with Producer(bus.url, namespace=bus.namespace, source="billing-agent", timeout=20) as agent:
        try:
            worker.wait_until_ready()
            _publish_a_day(agent)
            _operate(bus, agent, scratch)
            _hookbus(bus, "archive", scratch / "archive", "--once")
            agent.emit(Event("sync", {"row": 2}, id="retrying"))
            wait_until(lambda: bus.redis.zcard(bus.shards[0].retries(EMITTED)))
            worker.terminate()
        finally:
            worker.kill()
        agent.emit(Event("note", {"text": "while no worker ran"}, id="emitted"))
        agent.publish(Event("note", id="too-late"), timeout=1)

    with up_file(bus, "http://127.0.0.1:8750"):
        for host in HOSTS:
            _hookbus(bus, "install", host, "--timeout", 30)
        _keep_files(scratch, sample)
    (sample / "bus.jsonl").write_text(dump(bus).replace(str(scratch), HOME))


def _publish_a_day(agent):
    for event in (
        Event("note", {"text": "a draft for billing@example.com, 你好"}, id="changed", session="monday"),
        Event("export", id="counted"),
        Event("spend", {"amount": 70.5}, id="charged"),
        Event("after_tool_call", {"tool": "lookup", "error": "no answer"}, id="broke"),
        Event("read", id="seen", session="monday"),
        Event("sync", {"row": 1}, id="dead"),
        refund(600, id="undecided"),
    ):
        agent.publish(event)


def _operate(bus, agent, scratch):
    with start_gateway(bus, scratch) as gateway:
        admin = gateway.client(gateway.token("on-call", "admin"))
        review_id = agent.publish(refund(700, id="approved")).review_id
        for path, body in {
            f"/api/reviews/{review_id}/approve": {"note": "agreed with finance"},
            "/api/freeze": {"source": "runaway-agent", "reason": "it loops"},
            "/api/warnings/no_persistence/acknowledgement": {"why": "a managed service"},
            "/api/hook/register": {"name": "no-wipes", "event_name": "wipe", "use": "block"},
        }.items():
            admin.post(path, json=body).raise_for_status()
    with ResultReader(bus.url, namespace=bus.namespace, group="warehouse", start="oldest") as reader:
        while result := reader.read():
            reader.ack(result)


def _keep_files(scratch, sample):
    """The archive as it is, and what `up` and `install` wrote, for a user whose home is `HOME`."""
    shutil.copytree(scratch / "archive", sample / "archive", ignore=shutil.ignore_patterns(".*", "*.lock"))
    for file in [*scratch.glob("user/**/*.json"), *scratch.glob("user/**/*.js")]:
        text = file.read_text().replace(str(scratch / "user"), HOME).replace(sys.executable, PYTHON)
        text = text.replace(str(ROOT), PACKAGES)
        (kept := sample / "home" / file.relative_to(scratch / "user")).parent.mkdir(
            parents=True, exist_ok=True
        )
        kept.write_text(text)


def _hookbus(bus, *arguments):
    where = {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
    subprocess.run([*HOOKBUS, *map(str, arguments)], env=os.environ | where, check=True)


def main(name):
    sample = SAMPLES / name
    if (sample / "bus.jsonl").exists():
        sys.exit(f"{sample} was taken already.")
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as server, Bus(server.url) as bus:
        scratch = Path(folder)
        user = {"PATH": os.defpath, "HOME": str(scratch / "user"), "PYTHONPATH": folder}
        (scratch / "sitecustomize.py").write_text(ELSEWHERE)
        exec(ELSEWHERE, {})
        with (
            patch.dict(os.environ, user, clear=True),
            patch("secrets.token_urlsafe", side_effect=[ADMIN_TOKEN.removeprefix("hb_"), "b" * 43]),
        ):
            take(sample, bus, scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
