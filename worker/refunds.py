"""Gives back what handlers counted for an event that was not allowed, when the usual settling missed it.

It does if a refund met an outage, or if a charge came after it: from a handler that had timed out, or
from a worker that woke after a takeover. While the ending is unknown a charge stays, as that can never
overspend, and whoever ends the event settles it.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, cast

import structlog
from msgpack import unpackb

from hookbus.bus.message import seen_name
from hookbus.bus.records import entry_time
from hookbus.bus.scripts import Script
from hookbus.bus.verdicts import Marker
from hookbus.chain.result import Status
from hookbus.chain.run import Turn
from hookbus.worker.entry import Entry
from hookbus.worker.reviewing import return_approval

if TYPE_CHECKING:
    from hookbus.worker.job import Job

_READ_ENDING = Script(__file__, "read_ending")
_TRIES = 3

log = structlog.get_logger()


def refunding_turns(job: Job, *, with_approval: bool) -> Iterator[Turn]:
    """For a job that has no ending left to write."""
    run, lane = job.run, job.lane
    run.watchers = []
    for _ in range(_TRIES if run.settlers or with_approval else 0):
        if (status := _status_on_record(job)) is None or status == "allowed":
            return
        if with_approval:
            lane.outages.persist(partial(return_approval, lane.bus, job.entry, run.event.occurrence))
        steps = len(run.steps)
        yield from run.settling_turns(status)
        if len(run.steps) == steps:  # a settling adds a step only when it fails
            return


def refund_late_turn(job: Job, turn: Turn) -> None:
    """On the thread of a turn that came back after its time was up."""
    settle = getattr(turn.handler.func, "settle", None)
    if not (settle and turn.is_step and turn.event):
        return
    if (status := _status_on_record(job)) not in (None, "allowed"):
        try:
            turn.handler.complete(settle(turn.event, status))
        except BaseException:
            log.exception("Cannot give back what a late handler counted", handler=turn.handler.name)


def _status_on_record(job: Job) -> Status | None:
    """Waits out an outage."""
    lane, entry = job.lane, job.entry
    ask = partial(lane.bus.run, _READ_ENDING, lane.shard, lane.name, entry.id, seen_name(entry.header))
    progress, stored = lane.outages.persist(ask)
    if (marker := Marker.read(stored)).verdict and marker.fingerprint == entry.fields.get(b"fingerprint"):
        # Any later, and the marker may be that of a new event under the same id.
        age = entry_time(marker.result_entry) - entry.time_ms / 1000
        if 0 <= age < job.rules.limits.remember:
            return cast(Status, unpackb(marker.verdict)["status"])
    held = Entry(entry.id, [], progress=progress).held or entry.held
    return cast(Status, held.status) if held else None
