"""Entries that reach a stream by another way than a worker's, exactly once however often they are sent."""

from __future__ import annotations

from collections.abc import Mapping

from hookbus.bus.acts import pack_for_lua
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.records import RECORD_VERSION
from hookbus.bus.scripts import Argument, Script

KEPT_KEYS, KEPT_SECONDS = 10_000, 30 * 86_400  # in one ledger

_ADD = Script(__file__, "add_once")


def add_once(bus: Bus, shard: Shard, stream: str, ledger: str, entries: Mapping[str, list[Argument]]) -> int:
    """Add the entries whose keys the ledger lacks, and return how many those were."""
    packed = (part for key, fields in entries.items() for part in (key, pack_for_lua(fields)))
    return int(bus.run(_ADD, shard, stream, ledger, KEPT_KEYS, KEPT_SECONDS, *packed))


def result_entry(status: str, record: bytes) -> list[Argument]:
    """A masked record as the fields of an entry of the result stream."""
    about: list[Argument] = ["status", status, "blocked", int(status != "allowed"), "retries", 0]
    return ["v", RECORD_VERSION, *about, "result", record]
