"""A policy's `records`, for whatever writes records and is no worker."""

from __future__ import annotations

import json

from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.bus.policies import RecordRules
from hookbus.handlers.conditions.matching import within
from hookbus.worker.policy import Recorders, TeamRecords


def recorders_in_force(bus: Bus) -> Recorders | None:
    """Those of the newest live worker. None if there is none, since nothing then says what to leave out."""
    if not (workers := live_workers(bus)):
        return None
    newest = max(workers, key=lambda worker: worker.started_at)
    about, stored = bus.call(bus.keys, "HMGET", bus.keys.worker(newest.consumer), "about", "records")
    if not about:  # it left just now
        return None
    company, teams = json.loads(stored) if stored else ([], [])  # a worker of 0.1 does not say
    of_teams = [TeamRecords(scopes, within(scopes), _rules(rules)) for scopes, rules in teams]
    return Recorders(bus.mask_key, _rules(company), of_teams)


def _rules(stored: list[list[str]]) -> RecordRules:
    return RecordRules(*map(tuple, stored))
