"""The suite can fail: each of these copies of hookbus has one thing broken on purpose, and is caught."""

import shutil
from typing import NamedTuple

import pytest

from tests.faults import checker, faults
from tests.faults.runs import inflict
from tests.faults.world import World
from tests.support.docs import ROOT


class Break(NamedTuple):
    file: str
    right: str
    wrong: str
    faults: list
    caught_by: object


def cut_off_the_agents(world):
    faults.disturb([world.agents_proxy], "refusing", 2.0)


def silence_the_agents(world):
    faults.disturb([world.agents_proxy], "silenced", 0.5)


BREAKS = {
    "a worker need not own what it finishes": Break(
        "worker/lua/finish.lua",
        "if not owned[entry] then return 0 end",
        "",
        [faults.pause_worker] * 2,
        checker.no_event_has_two_results,
    ),
    "a resent event is not recognised": Break(
        "bus/lua/publish.lua",
        "call('GET', dedup_key) or take(",
        "take(",
        [faults.drop_replies_to_agents],
        checker.no_event_has_two_results,
    ),
    "a dead process's events are thrown away": Break(
        "worker/lua/release.lua",
        "call('XCLAIM', stream, 'workers', ARGV[1], 0, each[1], 'TIME', 1, 'JUSTID')",
        "call('XACK', stream, 'workers', each[1]) call('XDEL', stream, each[1])",
        [faults.flush_data, *[faults.kill_worker] * 3],  # the flush must not excuse it
        checker.no_event_is_lost,
    ),
    "an event need not wait for its turn": Break(
        "bus/lua/order.lua",
        "if call('LINDEX', prefix .. 'order:' .. name, 0) == place or",
        "if true or",
        [faults.kill_worker, faults.cut_links],
        checker.events_with_one_order_key_run_in_turn,
    ),
    "no slot is kept for other sources": Break(
        "worker/slots.py",
        "math.ceil((tenths_free - own) / 11)",
        "math.ceil((tenths_free - self.in_hand) / 11)",
        [faults.flood_the_workers],
        checker.a_flood_holds_up_no_other_source,
    ),
    "a forked child goes on as a worker": Break(
        "worker/executor.py",
        "if self._is_forked:",
        "if False:",
        [faults.fork_in_a_handler],
        checker.nothing_forbidden_is_allowed,
    ),
    "leases never run out": Break(
        "worker/lua/reclaim.lua",
        "'IDLE', lease,",
        "'IDLE', '999999999',",
        [faults.kill_machine] * 2,
        checker.nothing_is_left_pending,
    ),
    "the producer fails open": Break(
        "producer/producer.py",
        "if self.fail_open and result.status",
        "if result.status",
        [cut_off_the_agents],
        checker.nothing_forbidden_is_allowed,
    ),
    "each worker keeps a budget of its own": Break(
        "handlers/rate_limit.py",
        'f"budget:v1:{group}"',
        "f\"budget:v1:{group}:{__import__('os').getpid()}\"",
        [faults.kill_worker, faults.skew_clock] * 3,
        checker.no_budget_is_overspent,
    ),
    "a link is waited on past the deadline": Break(
        "bus/connection.py",
        "if (timeout := deadline - monotonic()) > READ_TIMEOUT:",
        "if True:",
        [silence_the_agents] * 2,
        checker.no_caller_waits_past_its_timeout,
    ),
}
IN_CI = (
    "a worker need not own what it finishes",
    "an event need not wait for its turn",
    "no slot is kept for other sources",
)


@pytest.mark.parametrize("name", BREAKS)
def test_each_break_still_fits_the_source(name):
    assert (ROOT / "hookbus" / BREAKS[name].file).read_text().count(BREAKS[name].right) == 1


@pytest.mark.faults
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if name in IN_CI else pytest.mark.long) for name in BREAKS]
)
def test_the_checker_catches_a_broken_copy(tmp_path, name):
    file, right, wrong, faults_to_show_it, rule = BREAKS[name]
    copy = shutil.copytree(ROOT / "hookbus", tmp_path / "product" / "hookbus")
    (copy / file).write_text((copy / file).read_text().replace(right, wrong))
    # Steady traffic would pass its slots on to the quiet source, and so hide that none is kept.
    rate = 5 if rule is checker.a_flood_holds_up_no_other_source else 1000
    with World(tmp_path, 1, rate=rate, product=copy.parent) as world:
        world.patience = 2
        inflict(world, faults_to_show_it)
        history = world.finish(patience=3)
    assert rule.__name__ in checker.breaches(history)
