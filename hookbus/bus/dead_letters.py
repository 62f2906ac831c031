"""Dead letters: events that failed for good, kept whole so that they can run again."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgpack import unpackb

from hookbus.bus.acts import record_act
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.link import as_dict
from hookbus.bus.records import entry_time, read_record
from hookbus.bus.scripts import Script
from hookbus.chain.result import Result

_REMOVE = Script(__file__, "remove_dead_letter")
_PAGE = 100


@dataclass(slots=True)
class DeadLetter:
    """What people may see of one: all of it is masked. The event itself never leaves Redis."""

    result: Result
    attempts: list[dict[str, Any]]  # each has `at`, `handler` and `error`
    shard: Shard
    entry_id: bytes

    @property
    def failed_at(self) -> float:
        return entry_time(self.entry_id)

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"attempts": self.attempts, "failed_at": self.failed_at}


def dead_letters(bus: Bus) -> Iterator[DeadLetter]:
    """Those that exist now, of all shards, oldest first."""
    newest = {shard: bus.call(shard, "XREVRANGE", shard.dead, "+", "-", "COUNT", 1) for shard in bus.shards}
    each_shard = [dead_letters_of(bus, shard, last[0][0]) for shard, last in newest.items() if last]
    return heapq.merge(*each_shard, key=lambda letter: letter.failed_at)


def dead_letters_of(bus: Bus, shard: Shard, last: bytes | int) -> Iterator[DeadLetter]:
    """A shard's, up to an entry id or a time in milliseconds."""
    start = b"-"
    while page := bus.call(shard, "XRANGE", shard.dead, start, last, "COUNT", _PAGE):
        yield from (_read(shard, *entry) for entry in page)
        start = b"(" + page[-1][0]


def dead_letter_at(bus: Bus, shard: Shard, entry_id: str) -> DeadLetter | None:
    found = bus.call(shard, "XRANGE", shard.dead, entry_id, entry_id)
    return _read(shard, *found[0]) if found else None


def count_dead_letters(bus: Bus) -> int:
    return sum(bus.call(shard, "XLEN", shard.dead) for shard in bus.shards)


def retry(bus: Bus, letter: DeadLetter, *, by: str) -> bool:
    """Run it again, from its original data and with no deadline. False if somebody else took it first."""
    if was_there := bool(bus.run(_REMOVE, letter.shard, letter.entry_id, "retry")):
        record_act(bus, by, "dlq retry", **_about(letter))
    return was_there


def drop(bus: Bus, letter: DeadLetter, *, by: str) -> bool:
    """Delete it for good. The act is recorded first, so that none goes without a trace."""
    record_act(bus, by, "dlq drop", **_about(letter))
    return bool(bus.run(_REMOVE, letter.shard, letter.entry_id, "drop"))


def _read(shard: Shard, entry_id: bytes, fields: Any) -> DeadLetter:
    attempts = unpackb(as_dict(fields)[b"attempts"])
    return DeadLetter(read_record(shard, entry_id, fields), attempts, shard, entry_id)


def _about(letter: DeadLetter) -> dict[str, Any]:
    result = letter.result
    return {"id": result.id, "name": result.name, "source": result.source, "error": result.error}
