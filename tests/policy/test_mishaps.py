"""Everyday mishaps that must not stop verdicts, on real workers."""

import json
import os
import signal
import subprocess

import pytest

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import latest_data_loss, live_workers, policy_in_force
from hookbus.bus.policies import policy_versions
from hookbus.policy.registered import check_registration
from tests.support import RedisServer, wait_until
from tests.support.workers import HOOKBUS

OLD = "{name: old, event: e, use: block}"
SLOW_TO_BUILD = """
    import time

    class Slow:
        def __init__(self, context):
            (context.folder / "building").touch()
            while not (context.folder / "built").exists():
                time.sleep(0.01)

        def __call__(self, event):
            event.stop()
"""


def test_the_old_policy_serves_through_a_slow_reload_a_typo_and_a_lost_process(
    write, policy, tmp_path, bus, start_worker, producer
):
    def replace_the_process():
        os.kill(killed := worker.pids()[0], signal.SIGKILL)
        wait_until(lambda: set(worker.pids()) - {killed})

    write(SLOW_TO_BUILD, "slow.py")
    worker = start_worker(policy(OLD), "--lease", 2)
    policy("{name: new, event: e, use: 'slow:Slow'}")
    wait_until((tmp_path / "building").exists)
    until = bus.now() + 3.5  # longer than a worker may be silent

    def has_served_long_enough():
        assert (producer.publish(Event("e")).blocked_by, len(live_workers(bus))) == ("old", 1)
        return bus.now() > until

    wait_until(has_served_long_enough)
    (tmp_path / "built").touch()
    wait_until(lambda: producer.publish(Event("e")).blocked_by == "new")

    policy("{name: newer, event: e, use: blok}")
    wait_until(lambda: policy_in_force(live_workers(bus)).refusals)
    replace_the_process()
    assert producer.publish(Event("e")).blocked_by == "new"
    wait_until(lambda: [each.problem and "'block'?" in each.problem for each in live_workers(bus)] == [True])
    assert len(policy_versions(bus)) == 2


@pytest.mark.long
def test_the_old_policy_serves_while_2000_hooks_load(policy, bus, start_worker, producer):
    start_worker(policy(OLD))
    policy(*(f"{{name: h{n}, event: e, use: block, when: 'data.n == {n}'}}" for n in range(2000)))
    while (result := producer.publish(Event("e", {"n": 7}), timeout=3)).blocked_by == "old":
        assert live_workers(bus)
    assert result.blocked_by == "h7"


def test_when_redis_restarts_empty_freezes_and_registered_hooks_come_back_first(
    policy, tmp_path, start_worker, cli
):
    def stoppers():
        with Producer(server.url, source="rogue", timeout=30) as rogue:
            frozen = rogue.publish(Event("any")).blocked_by
        with Producer(server.url, source="honest", timeout=30) as honest:
            return frozen, honest.publish(Event("halted")).blocked_by

    with RedisServer(tmp_path / "redis") as server, Bus(server.url, "default") as bus:
        where = {"HOOKBUS_URL": server.url, "HOOKBUS_NAMESPACE": "default"}
        assert cli("freeze", "rogue", env=where).returncode == 0
        hook = check_registration({"name": "halt", "event": "halted", "use": "block"})
        bus.redis.hset(bus.keys.registered, "halt", json.dumps(hook))
        worker = start_worker(policy(OLD), bus=bus)
        assert (stoppers(), latest_data_loss(bus)) == (("freeze", "halt"), None)

        server.stop()
        server.start()
        assert stoppers() == ("freeze", "halt")
        assert wait_until(lambda: latest_data_loss(bus))[1:] == (1, 1)
        wait_until(lambda: policy_versions(bus))
        assert stoppers() == ("freeze", "halt")
        acts = [fields[b"action"] for _, fields in bus.redis.xrange(bus.keys.acts)]
        assert acts == [b"restore", b"policy"]
        [line] = [line for line in worker.log() if "lost its data" in line["message"]]
        assert (line["freezes"], line["registered"]) == (["rogue"], ["halt"])
        worker.kill()


def test_a_worker_whose_hooks_need_redis_to_be_built_waits_for_it(policy, tmp_path, start_worker):
    server = RedisServer(tmp_path / "redis")
    with Bus(server.url, "default") as bus:
        worker = start_worker(policy("{name: mask, event: e, use: redact}"), bus=bus, wait=False)
        wait_until(lambda: "trying again" in worker.log_path.read_text())
        with server:
            worker.wait_until_ready().kill()


@pytest.mark.parametrize(
    "log", ["unread", *(pytest.param(each, marks=pytest.mark.long) for each in ("gone", "closed", "full"))]
)
def test_verdicts_go_on_whatever_becomes_of_the_log(policy, bus, producer, log):
    path = policy(f"{{name: loud, event: e, use: block, with: {{reason: {'because ' * 1000}}}}}")
    command = [*HOOKBUS, "worker", path, "--url", bus.url, "--namespace", bus.namespace]
    redirect = {"closed": ">&- 2>&-", "full": ">/dev/full 2>&1"}.get(log, "")
    with subprocess.Popen(
        ["sh", "-c", f'exec "$@" {redirect}', "sh", *command], stderr=subprocess.PIPE, start_new_session=True
    ) as worker:
        try:
            if log == "gone":
                worker.stderr.close()
            results = [producer.publish(Event("e")) for _ in range(40)]  # several times what a pipe holds
            assert {result.blocked_by for result in results} == {"loud"}
            worker.terminate()
            assert worker.wait(30) == 0
        finally:
            if worker.poll() is None:
                os.killpg(worker.pid, signal.SIGKILL)
