"""Dead letters: events that failed for good, kept whole so that they can run again."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any

from msgpack import unpackb

from hookbus.bus.acts import about_call, about_calls, record_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.records import entry_time, read_record
from hookbus.bus.scripts import Script
from hookbus.chain.result import Result

_REMOVE = Script(__file__, "remove_dead_letters")
_PAGE = 100
_AT_ONCE = 20  # an event can be megabytes, and verdicts wait while a script runs


@dataclass(slots=True)
class DeadLetter:
    """What people may see of one: all of it is masked. The event itself never leaves Redis."""

    result: Result
    attempts: list[dict[str, Any]]  # each has `at`, `handler` and `error`, and may have `place` and `rerun`
    shard: Shard
    entry_id: bytes

    @property
    def failed_at(self) -> float:
        return entry_time(self.entry_id)

    @property
    def is_rerun(self) -> bool:
        """It was a dead letter before, and somebody retried it."""
        return any(attempt.get("rerun") for attempt in self.attempts)

    @property
    def position(self) -> str:
        """Sorts as `dead_letters` does."""
        milliseconds, number = map(int, self.entry_id.split(b"-"))
        return f"{milliseconds:015}-{self.shard.number:04}-{number:020}"

    def to_dict(self) -> dict[str, Any]:
        return self.result.to_dict() | {"attempts": self.attempts, "failed_at": self.failed_at}


def dead_letters(bus: Bus, after: str | None = None) -> Iterator[DeadLetter]:
    """Those that exist now, of all shards, oldest first."""
    newest = {shard: bus.call(shard, "XREVRANGE", shard.dead, "+", "-", "COUNT", 1) for shard in bus.shards}
    first = int(after.partition("-")[0]) if after else 0
    each_shard = [dead_letters_of(bus, shard, last[0][0], first) for shard, last in newest.items() if last]
    letters = heapq.merge(*each_shard, key=lambda letter: letter.position)
    return (letter for letter in letters if letter.position > (after or ""))


def dead_letters_of(bus: Bus, shard: Shard, last: bytes | int, first: int = 0) -> Iterator[DeadLetter]:
    """A shard's, up to an entry id or a time in milliseconds."""
    start = b"%d" % first
    while page := bus.call(shard, "XRANGE", shard.dead, start, last, "COUNT", _PAGE):
        yield from (_read(shard, *entry) for entry in page)
        start = b"(" + page[-1][0]


def dead_letter_at(bus: Bus, shard: Shard, entry_id: str) -> DeadLetter | None:
    found = bus.call(shard, "XRANGE", shard.dead, entry_id, entry_id)
    return _read(shard, *found[0]) if found else None


def count_dead_letters(bus: Bus) -> int:
    return sum(bus.call(shard, "XLEN", shard.dead) for shard in bus.shards)


def retry(bus: Bus, *letters: DeadLetter, by: str) -> list[DeadLetter]:
    """Run them again, from their original data and with no deadline. Returns those that were still there."""
    return _remove(bus, letters, "retry", by)


def drop(bus: Bus, *letters: DeadLetter, by: str) -> list[DeadLetter]:
    """Delete them for good. Returns those that were still there."""
    return _remove(bus, letters, "drop", by)


def _remove(bus: Bus, letters: Sequence[DeadLetter], action: str, by: str) -> list[DeadLetter]:
    """However many they are, it is one act. That is recorded first, so that none goes without a trace."""
    if not letters:
        return []
    record_act(bus, by, f"dlq {action}", **_about([letter.result for letter in letters]))
    removed: list[DeadLetter] = []
    for shard in bus.shards:
        own = [letter for letter in letters if letter.shard.number == shard.number]
        for start in range(0, len(own), _AT_ONCE):
            some = own[start : start + _AT_ONCE]
            removed += compress(some, bus.run(_REMOVE, shard, action, *(each.entry_id for each in some)))
    return removed


def _read(shard: Shard, entry_id: bytes, fields: Any) -> DeadLetter:
    attempts = unpackb(as_dict(fields)[b"attempts"])
    return DeadLetter(read_record(shard, entry_id, fields), attempts, shard, entry_id)


def _about(calls: Sequence[Result]) -> dict[str, Any]:
    return about_calls(calls) if len(calls) > 1 else about_call(calls[0]) | {"error": calls[0].error}
