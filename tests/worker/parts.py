"""A worker's parts in the test's own process, on a clock that the test sets. Nothing happens unasked."""

import threading
from types import SimpleNamespace

from hookbus.bus.connection import entries_of
from hookbus.bus.keys import GROUP, LANES
from hookbus.bus.policies import RecordRules
from hookbus.chain.event import new_id
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker
from hookbus.testing import Clock
from hookbus.worker.attempt import WorkerServices
from hookbus.worker.executor import Executor
from hookbus.worker.lane import Entry, Lane
from hookbus.worker.leases import Leases
from hookbus.worker.outages import Outages
from hookbus.worker.policy import PolicySnapshot, Recorders
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.tally import Tally
from tests.support import wait_until

KEY = b"k" * 32


class Parts:
    def __init__(self, bus, hooks, *, heartbeat=None, clock=None, **settings):
        self.bus, self.clock, self.consumer = bus, clock or Clock(1000.0), new_id()
        self.heartbeat = heartbeat or SimpleNamespace(fresh_snapshot=lambda: self.heartbeat.snapshot)
        if not heartbeat:
            self.use(hooks)
        settings = WorkerSettings(**settings)
        self.executor = Executor(
            WorkerServices(settings, self.heartbeat, Tally()), settings.concurrency, self.clock
        )
        self.lanes, self.leases = [], []
        for shard in bus.shards:
            wake = threading.Event()
            lanes = [Lane(bus, shard, name, self.consumer, Outages(), wake, self.clock) for name in LANES]
            self.lanes += lanes
            self.leases.append(Leases(lanes, self.executor, threading.Event()))
        self.reclaim()

    def use(self, hooks):
        recorders = Recorders(KEY, RecordRules.of(hooks), ())
        self.heartbeat.snapshot = PolicySnapshot(
            hooks, self.bus.limits, {}, recorders, Masker(KEY, kinds=SECRETS)
        )

    def fetch(self, most=1000):
        """Each lane with its new entries, which are now this consumer's."""
        for lane in self.lanes:
            read = ("XREADGROUP", "GROUP", GROUP, self.consumer, "COUNT", most, "STREAMS", lane.key, ">")
            if entries := [Entry(*each) for each in entries_of(self.bus.call(lane.shard, *read))]:
                yield lane, entries

    def read(self, most=1000):
        """The attempts that may run now, not yet begun."""
        return [
            attempt for lane, entries in self.fetch(most) for attempt in self.executor.accept(lane, entries)
        ]

    def run(self, attempts):
        for attempt in attempts:
            assert self.executor.run(attempt)
            self.executor.finish(attempt)
        return attempts

    def reclaim(self):
        for leases in self.leases:
            leases.reclaim()

    def claim_deferred(self):
        """What it claims runs on the executor's threads."""
        while any([leases.claim_deferred() for leases in self.leases]):  # noqa: C419
            pass

    def wait_until_idle(self):
        wait_until(lambda: self.executor.slots.in_hand == 0, what="the attempts in hand to end")

    def drain(self):
        """Run until nothing more can run."""
        for _ in range(1000):
            attempts = self.run(self.read())
            self.wait_until_idle()
            self.reclaim()
            has_deferred = any(
                lane.has_more_deferred or lane.deferred or lane.newly_deferred for lane in self.lanes
            )
            self.claim_deferred()
            if not (attempts or has_deferred or self.executor.slots.in_hand):
                return
        raise AssertionError("The work never ends.")

    def write_counts(self):
        for lane in self.lanes:
            lane.write_counts()
