"""Recovery, under load. Leases last ten minutes here, so nothing is mended by one running out."""

import os
import signal
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.faults import faults
from tests.faults.runs import assert_promises_kept, inflict
from tests.faults.workload import cannot_pass
from tests.faults.world import World
from tests.support import wait_until

pytestmark = [pytest.mark.faults, pytest.mark.timeout(600)]

LONG_LEASE = 600
KILLS = 3


def runs_noted(path, count):
    """The process and the time of each run of an event, once there have been that many."""

    def read():
        lines = path.read_text().splitlines() if path.exists() else []
        return len(lines) >= count and [(int(pid), float(at)) for pid, at in map(str.split, lines)]

    return wait_until(read, what=f"run {count} of an event")


@pytest.mark.parametrize(
    "machines", [2, pytest.param(1, marks=pytest.mark.long)], ids=["by-another-process", "by-its-replacement"]
)
def test_a_dead_processes_events_are_taken_over_and_their_callers_get_verdicts(tmp_path, machines, report):
    delays = []
    with (
        World(tmp_path, 1, rate=200, lease=LONG_LEASE, machines=machines) as world,
        ThreadPoolExecutor() as aside,
    ):
        for number in range(KILLS):
            notes = tmp_path / f"runs-{number}"
            call = aside.submit(world.send, timeout=30, seconds=0.5, note_runs_in=str(notes))
            [(pid, _)] = runs_noted(notes, 1)
            time.sleep(world.random.uniform(0, 0.25))  # at any point between two of the workers' looks
            killed_at = time.time()
            os.kill(pid, signal.SIGKILL)
            assert call.result().status == "allowed"
            delays.append(runs_noted(notes, 2)[1][1] - killed_at)
            world.wait_until_recovered()
        assert_promises_kept(world.finish(), world)
    report(f"running again {statistics.median(delays):.2f} s after the kill, at worst {max(delays):.2f} s")
    if machines > 1:  # then it is a matter of timers, and not of how fast Python starts
        assert statistics.median(delays) < 1


@pytest.mark.long
def test_events_that_crash_their_process_are_dead_letters_and_their_neighbours_are_not(tmp_path):
    with World(tmp_path, 1, lease=LONG_LEASE) as world:
        notes = [tmp_path / f"runs-{number}" for number in range(3)]
        crashing = {world.send(crash=True, note_runs_in=str(path)).id for path in notes}
        for path in notes:
            runs_noted(path, 1)
        world.wait_until_recovered()
        history = world.finish()
    assert_promises_kept(history, world)
    assert crashing <= set(history.dead_letters)
    assert all(len(runs_noted(path, 1)) <= 3 for path in notes)  # fewer, if another killed the process first


@pytest.mark.long
def test_the_same_processes_serve_again_after_every_kind_of_outage(tmp_path):
    outages = [fault for fault in faults.ON_ONE_SERVER if fault not in faults.ON_PROCESSES]
    with World(tmp_path, 1, lease=LONG_LEASE) as world:
        workers = {machine.worker().pid for machine in world.machines}
        inflict(world, outages)

        def have_all_served():
            world.send(timeout=5, note_runs_in=str(tmp_path / "runs"))
            return {pid for pid, _ in runs_noted(tmp_path / "runs", 1)} == workers

        wait_until(have_all_served, what="each of the first processes to run an event")
        assert_promises_kept(world.finish(), world)


def test_a_rolling_restart_blocks_nobody(tmp_path, report):
    with World(tmp_path, 1, lease=LONG_LEASE, timeouts=[5.0]) as world:
        for machine in world.machines:
            assert machine.supervisor.terminate() == 0
            machine.start()
            machine.worker()
        history = world.finish()
    assert_promises_kept(history, world)
    for call in history.calls:
        is_over_budget = call.blocked_by == "budget" and "over the budget" in call.reason
        assert call.status in ("allowed", "confirmed") or is_over_budget or cannot_pass(call.data), call
    assert not any("Took over" in machine.log_path.read_text() for machine in world.machines)
    quick = [call for call in history.calls if not call.data["params"].keys() & {"seconds", "failures"}]
    slowest = max(call.ended - call.began for call in quick)
    report(f"2 restarts, {len(history.calls):,} calls, none refused; the slowest took {slowest:.2f} s")
