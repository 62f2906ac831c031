"""The released workers and agents share a bus with today's, as they do while a fleet is upgraded."""

import io
import subprocess
import tarfile

import pytest

from hookbus.bus.usage import read_usage
from tests.faults.faults import kill_worker
from tests.faults.runs import assert_promises_kept, inflict
from tests.faults.world import World, environment_for
from tests.support import wait_until
from tests.support.docs import ROOT
from tests.support.streams import Gate

pytestmark = [pytest.mark.faults, pytest.mark.timeout(600)]

RELEASED = "0ef8336"
OLD_AND_NEW = ("released", "today's")


@pytest.fixture
def released(tmp_path):
    packages = ("hookbus", "handlers", "producer", "worker")
    archive = subprocess.run(["git", "archive", RELEASED, *packages], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this is no clone with the released commit")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(tmp_path / "released", filter="data")
    return tmp_path / "released"


class MixedWorld(World):
    """Its workers start as the released ones, which know no order keys."""

    def start_agents(self, url):
        for age, env in zip(OLD_AND_NEW, (self.env, environment_for(None)), strict=True):
            for style in ("plain", "async"):
                self.add_agent(url, f"{age}-{style}", style, self.rate / 4, env | {"WITHOUT_ORDER_KEYS": "1"})


def restart(machine, env):
    assert machine.supervisor.terminate() == 0
    machine.env = env
    machine.start()
    machine.worker()


def test_every_promise_is_kept_through_an_upgrade_and_a_rollback(tmp_path, released):
    with MixedWorld(tmp_path, 1, rate=200, timeouts=[10.0], product=released) as world:
        first, second = world.machines
        assert not any(worker.claim for worker in world.live_workers())  # which only today's report
        restart(first, environment_for(None))
        inflict(world, [kill_worker])
        restart(second, environment_for(None))
        assert all(worker.claim for worker in world.live_workers())

        # What today's workers have set aside, the released ones still find.
        gate = Gate(tmp_path)
        world.flood(150, gate=gate.path)
        wait_until(lambda: read_usage(world.bus).deferred["emitted"] > 40)
        for machine in world.machines:
            machine.supervisor.kill()
        gate.open()
        for machine in world.machines:
            machine.env = world.env
            machine.start()
        world.wait_until_recovered()
        history = world.finish()
    assert_promises_kept(history, world)
    answered = {call.source for call in history.calls if call.status == "allowed"}
    assert answered >= {f"{age}-{style}" for age in OLD_AND_NEW for style in ("plain", "async")}
