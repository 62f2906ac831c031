"""Reads the result stream, all shards as one: `search` for what is there, `Tail` for what comes."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.link import as_dict
from hookbus.bus.records import read_record
from hookbus.chain.errors import ConfigError
from hookbus.chain.result import Result
from hookbus.operations.result_filters import Filters, Sieve

__all__ = ["Filters", "Position", "Tail", "latest", "search"]

_FIRST_PAGE, _LARGEST_PAGE = 32, 512
_LAST_SEQUENCE = (1 << 64) - 1


@dataclass(frozen=True, order=True, slots=True)
class Position:
    """A result's place among those of all shards. As text, it is `Result.position`."""

    milliseconds: int
    shard: int
    sequence: int

    @classmethod
    def read(cls, text: str | None) -> Position:
        if not (found := re.fullmatch(r"([0-9]{1,15})-([0-9]{1,15})/([0-9]{1,3})", text or "")):
            raise ConfigError(f"{text!r} is not a result's position, such as 1767605400000-0/0.")
        return cls(int(found[1]), int(found[3]), int(found[2]))

    @classmethod
    def of(cls, result: Result) -> Position:
        return cls.read(result.position)

    def bound(self, shard: Shard) -> str:
        """Where this falls on one shard's stream, as an exclusive bound in either direction."""
        if shard.number == self.shard:
            return f"({self.milliseconds}-{self.sequence}"
        # No entry has the last sequence number, so it can stand for the gap between two milliseconds.
        millisecond = self.milliseconds if shard.number < self.shard else max(self.milliseconds - 1, 0)
        return f"{millisecond}-{_LAST_SEQUENCE}"


def search(
    bus: Bus, filters: Filters, *, newest_first: bool = False, beyond: Position | None = None
) -> Iterator[Result]:
    """The results that are there now, read as they are asked for. `beyond` goes on from an earlier page."""
    sieve, each_shard = Sieve(filters, bus), []
    for shard, end in _ends(bus).items():
        start, stop = (end, sieve.first_id) if newest_first else (sieve.first_id, end)
        each_shard.append(
            _scan(bus, shard, sieve, beyond.bound(shard) if beyond else start, stop, newest_first)
        )
    return heapq.merge(*each_shard, key=Position.of, reverse=newest_first)


def latest(bus: Bus, filters: Filters, limit: int) -> list[Result]:
    """The newest `limit` results, oldest first."""
    return [*islice(search(bus, filters, newest_first=True), limit)][::-1]


class Tail:
    """The results that are added after it was made. After an outage it goes on where it was."""

    def __init__(self, bus: Bus, filters: Filters) -> None:
        self._bus, self._sieve = bus, Sieve(filters, bus)
        self._seen = _ends(bus)
        self.is_behind = False  # the latest poll left some unread

    def earlier(self, limit: int = 0) -> Iterator[Result]:
        """What came before, oldest first: all, or the newest `limit`. Ask before the first poll."""
        bus, sieve, ends = self._bus, self._sieve, self._seen.items()
        if not limit:
            forwards = [_scan(bus, shard, sieve, sieve.first_id, end) for shard, end in ends]
            return heapq.merge(*forwards, key=Position.of)
        backwards = [_scan(bus, shard, sieve, end, sieve.first_id, newest_first=True) for shard, end in ends]
        return reversed([*islice(heapq.merge(*backwards, key=Position.of, reverse=True), limit)])

    def poll(self) -> list[Result]:
        """Some of those not seen yet, oldest first. It does not wait."""
        pages = {
            shard: self._bus.call(shard, "XRANGE", shard.results, f"({seen}", "+", "COUNT", _LARGEST_PAGE)
            for shard, seen in self._seen.items()
        }
        found = [result for shard, page in pages.items() for result in _sift(shard, page, self._sieve)]
        self._seen |= {shard: page[-1][0].decode() for shard, page in pages.items() if page}
        self.is_behind = any(len(page) == _LARGEST_PAGE for page in pages.values())
        return sorted(found, key=Position.of)


def _ends(bus: Bus) -> dict[Shard, str]:
    newest = {
        shard: bus.call(shard, "XREVRANGE", shard.results, "+", "-", "COUNT", 1) for shard in bus.shards
    }
    return {shard: page[0][0].decode() if page else "0-0" for shard, page in newest.items()}


def _scan(
    bus: Bus, shard: Shard, sieve: Sieve, start: str, stop: str, newest_first: bool = False
) -> Iterator[Result]:
    if newest_first:
        start = sieve.no_later(start)
    else:
        stop = sieve.no_later(stop)
    command, count = "XREVRANGE" if newest_first else "XRANGE", _FIRST_PAGE
    while page := bus.call(shard, command, shard.results, start, stop, "COUNT", count):
        yield from _sift(shard, page, sieve)
        start, count = f"({page[-1][0].decode()}", min(count * 2, _LARGEST_PAGE)


def _sift(shard: Shard, page: list[Any], sieve: Sieve) -> Iterator[Result]:
    for entry_id, fields in page:
        entry = as_dict(fields)
        if sieve.may_pass(entry) and sieve.passes(result := read_record(shard, entry_id, entry)):
            yield result
