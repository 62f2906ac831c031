"""Faults under load. A seed fixes their order, targets and lengths; the machine's timing adds the rest.

HOOKBUS_TEST_SEEDS picks the seeds, as in 7, 1-10 or 3,8.
"""

import os
from random import Random

import pytest

from tests.faults.faults import ON_ONE_SERVER, WITH_SENTINEL, cut_links, kill_worker, pause_worker
from tests.faults.runs import assert_promises_kept, deal, inflict, summary
from tests.faults.world import SentinelWorld, World

pytestmark = [pytest.mark.faults, pytest.mark.timeout(600)]

LONG_FAULTS, LONG_EVENTS = 200, 200_000


def seeds():
    ranges = (part.partition("-") for part in (os.environ.get("HOOKBUS_TEST_SEEDS") or "1").split(","))
    return [seed for first, _, last in ranges for seed in range(int(first), int(last or first) + 1)]


@pytest.mark.parametrize("seed", seeds())
def test_every_promise_is_kept_under_every_fault(tmp_path, seed, report):
    faults = deal(Random(seed), ON_ONE_SERVER, len(ON_ONE_SERVER))
    with World(tmp_path, seed) as world:
        inflict(world, faults)
        history = world.finish()
    report(summary(history, faults))
    assert_promises_kept(history, world)
    # A run that never met these would have proved little.
    assert {"budget", "currencies", "no-drops"} <= {record.blocked_by for record in history.records}
    assert history.charges
    assert sum(bool(record.ran_at) for record in history.all_records) > 100
    assert any(abs(record.at - record.created_at) > 60 for record in history.all_records)


@pytest.mark.parametrize("seed", seeds())
def test_a_failover_loses_only_what_the_replica_lacked(tmp_path, seed, report):
    faults = deal(Random(seed), WITH_SENTINEL, len(WITH_SENTINEL))
    with SentinelWorld(tmp_path, seed) as world:
        inflict(world, faults)
        history = world.finish()
    report(summary(history, faults))
    assert_promises_kept(history, world)


@pytest.mark.long
@pytest.mark.timeout(3600)
def test_every_promise_is_kept_in_a_long_run(tmp_path, report):
    random = Random(seed := seeds()[0])
    faults = deal(random, ON_ONE_SERVER, LONG_FAULTS)
    with World(tmp_path, seed, rate=1500) as world:
        inflict(world, faults)
        while world.result_count() < LONG_EVENTS * 1.01:
            inflict(world, more := random.sample([kill_worker, pause_worker, cut_links], 3))
            faults += more
        history = world.finish()
    report(summary(history, faults))
    assert_promises_kept(history, world)
    assert len({call.id for call in history.calls if call.was_accepted}) >= LONG_EVENTS
