"""Reads the result stream, all shards as one: `search` for what is there, `results_after` for what comes."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import Shard
from hookbus.bus.records import Page, read_pages, read_record
from hookbus.bus.result_index import as_entry_id, as_number, find_blocks
from hookbus.chain.result import Result
from hookbus.errors import ConfigError
from hookbus.search.filters import Filters, Matcher

_POLLED_AT_ONCE = 512

Ends = list[str]  # the id of an entry on each shard, up to which the results have been seen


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

    @classmethod
    def at(cls, shard: Shard, entry: int) -> Position:
        milliseconds, sequence = divmod(entry, 1 << 64)
        return cls(milliseconds, shard.number, sequence)

    def neighbours(self, shard: Shard) -> tuple[int, int]:
        """On one shard's stream, the last possible entry before this and the first after it."""
        if shard.number == self.shard:
            entry = self.milliseconds << 64 | self.sequence
            return entry - 1, entry + 1
        after = (self.milliseconds + (shard.number < self.shard)) << 64
        return after - 1, after

    def __str__(self) -> str:
        return f"{self.milliseconds}-{self.sequence}/{self.shard}"


class Found(NamedTuple):
    results: list[Result]
    beyond: Position | None  # where to go on from; None if nothing is left


class NewResults(NamedTuple):
    results: list[Result]
    seen: Ends
    is_behind: bool  # more are there already


Progress = tuple[Position, Result | None]  # all up to here has been searched; and the result here, if any


def search(
    bus: Bus, filters: Filters, *, newest_first: bool = False, beyond: Position | None = None
) -> Iterator[Result]:
    """The results that are there now, read as they are asked for. `beyond` goes on from an earlier page."""
    return _results(_walk(bus, filters, end_of_results(bus), newest_first, beyond))


def find(
    bus: Bus,
    filters: Filters,
    limit: int,
    seconds: float,
    *,
    newest_first: bool = True,
    beyond: Position | None = None,
    through: Ends | None = None,
) -> Found:
    """One page of a search: up to `limit` results, or those that it has when the time is up."""
    until, results = monotonic() + seconds, list[Result]()
    ends = through or end_of_results(bus)
    for position, result in _walk(bus, filters, ends, newest_first, beyond):
        if result:
            if len(results) == limit:
                return Found(results, beyond)
            results.append(result)
        beyond = position
        if monotonic() > until:
            return Found(results, beyond)
    return Found(results, None)


def result_at(bus: Bus, position: Position) -> Result | None:
    if position.shard >= len(bus.shards):
        return None
    shard, entry_id = bus.shards[position.shard], f"{position.milliseconds}-{position.sequence}"
    found = bus.call(shard, "XRANGE", shard.results, entry_id, entry_id)
    return read_record(shard, *found[0]) if found else None


def end_of_results(bus: Bus) -> Ends:
    newest = (bus.call(shard, "XREVRANGE", shard.results, "+", "-", "COUNT", 1) for shard in bus.shards)
    return [page[0][0].decode() if page else "0-0" for page in newest]


def results_after(bus: Bus, filters: Filters, seen: Ends) -> NewResults:
    """Some of the results that came after `seen`, oldest first. It does not wait."""
    matcher, found, now_seen, is_behind = Matcher(filters, lambda: bus.mask_key), list[Result](), [], False
    for shard, last in _by_shard(bus, seen).items():
        entries = bus.call(shard, "XRANGE", shard.results, f"({last}", "+", "COUNT", _POLLED_AT_ONCE)
        found += _results(_matches(shard, [(each, as_dict(fields)) for each, fields in entries], matcher))
        now_seen.append(entries[-1][0].decode() if entries else last)
        is_behind |= len(entries) == _POLLED_AT_ONCE
    return NewResults(sorted(found, key=Position.of), now_seen, is_behind)


def _by_shard(bus: Bus, ends: Ends) -> dict[Shard, str]:
    if len(ends) != len(bus.shards) or not all(re.fullmatch(r"[0-9]{1,15}-[0-9]{1,15}", end) for end in ends):
        raise ConfigError("That is not the end of this bus's results. Give it as an earlier answer had it.")
    return dict(zip(bus.shards, ends, strict=True))


def _results(progress: Iterable[Progress]) -> Iterator[Result]:
    return (result for _, result in progress if result)


def _walk(
    bus: Bus, filters: Filters, ends: Ends, newest_first: bool, beyond: Position | None
) -> Iterator[Progress]:
    matcher, each_shard = Matcher(filters, lambda: bus.mask_key), []
    for shard, end in _by_shard(bus, ends).items():
        low, high = matcher.first_entry, min(as_number(end), matcher.last_entry)
        if beyond:
            before, after = beyond.neighbours(shard)
            low, high = (low, min(high, before)) if newest_first else (max(low, after), high)
        each_shard.append(_ShardSearch(bus, shard, matcher, newest_first).between(low, high))
    return heapq.merge(*each_shard, key=lambda progress: progress[0], reverse=newest_first)


@dataclass(frozen=True)
class _ShardSearch:
    """Entries are numbers here, and both bounds are inclusive."""

    bus: Bus
    shard: Shard
    matcher: Matcher
    newest_first: bool

    def between(self, low: int, high: int) -> Iterator[Progress]:
        """Reads all that the index does not rule out."""
        bus, shard, wishes, backwards = self.bus, self.shard, self.matcher.wishes, self.newest_first
        while wishes and low <= high:
            near = find_blocks(bus, shard, wishes, high if backwards else low, newest_first=backwards)
            if not (blocks := [block for block in near if block.first <= high and block.last >= low]):
                break
            for first, last, may_match in blocks:
                if backwards:
                    yield from self._read(max(first if may_match else last + 1, low), high)
                    high = first - 1
                else:
                    yield from self._read(low, min(last if may_match else first - 1, high))
                    low = last + 1
            if low <= high:
                yield Position.at(shard, high + 1 if backwards else low - 1), None
        yield from self._read(low, high)

    def _read(self, low: int, high: int) -> Iterator[Progress]:
        if low > high:
            return
        bounds = map(as_entry_id, (high, low) if self.newest_first else (low, high))
        for page in read_pages(self.bus, self.shard, *bounds, newest_first=self.newest_first):
            yield from _matches(self.shard, page, self.matcher)
            yield Position.at(self.shard, as_number(page[-1][0])), None


def _matches(shard: Shard, page: Page, matcher: Matcher) -> Iterator[Progress]:
    for entry_id, entry in page:
        if matcher.may_pass(entry) and matcher.passes(result := read_record(shard, entry_id, entry)):
            yield Position.at(shard, as_number(entry_id)), result
