"""Which results somebody wants to see."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.result_index import ID_FIELDS, ID_START, Wish, fact, is_made_id, rough_text, word_clues
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker
from hookbus.text.globs import compile_glob, is_glob

_EXACT = ("id", "source", "session", "trace_id", "batch_id", "blocked_by")
_END_OF_TIME = 1e12


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A result must meet all that are set. A session or text that records mask is found by its tag."""

    id: str | None = None
    status: tuple[str, ...] = ()  # any of these
    name: str | None = None  # a name or a glob
    source: str | None = None
    session: str | None = None
    trace_id: str | None = None
    batch_id: str | None = None
    blocked_by: str | None = None
    shadowed: bool = False  # a hook in shadow would have stopped it
    shadowed_by: str | None = None  # this one would have
    since: float | None = None  # when it was recorded, in seconds on the server's clock
    until: float | None = None
    text: str | None = None  # anywhere in the result, in any case; of a made id, 8 or more from its start


class Sieve:
    """Filters, made ready for many results. Each stage lets through fewer, and none says a false no:

    the range of entries, `wishes` for the index, `may_pass` for an entry as it is stored, and `passes`.
    """

    def __init__(self, filters: Filters, bus: Bus) -> None:
        self._filters = filters
        self._exact = {name: {value} for name in _EXACT if (value := getattr(filters, name)) is not None}
        self._texts: set[str] = set()
        if filters.session:
            self._exact["session"].add(Masker(bus.mask_key).value(filters.session, "session"))
        if filters.text:
            self._texts = {filters.text.casefold(), Masker(bus.mask_key).text(filters.text).casefold()}
        self._id_start = next((text for text in self._texts if _may_start_an_id(text)), None)
        self._words = [[word.decode() for _, word in word_clues(text)] for text in self._texts]
        self._name = None if filters.name is None else compile_glob(filters.name)
        self._statuses = {status.encode() for status in filters.status}
        needles = [text for values in self._exact.values() for text in values if len(values) == 1]
        needles += re.split(r"[*?]", filters.name or "")
        needles += [filters.shadowed_by or "", "shadowed" * filters.shadowed]
        self._needles = [text.encode(errors="surrogatepass") for text in needles if text]

        self.first_entry = _milliseconds(filters.since or 0) << 64
        until = _END_OF_TIME if filters.until is None else filters.until
        self.last_entry = (_milliseconds(until) + 1 << 64) - 1
        self.wishes = [*self._wishes()]

    def may_pass(self, entry: Mapping[bytes, bytes]) -> bool:
        if self._statuses and entry[b"status"] not in self._statuses:
            return False
        packed = entry[b"result"]
        for needle in self._needles:
            if needle not in packed:
                return False
        if not self._texts or (self._id_start and self._id_start.encode() in packed):
            return True
        rough = rough_text(unpackb(packed)).casefold()
        return any(all(word in rough for word in words) for words in self._words)

    def passes(self, result: Result) -> bool:
        filters, milliseconds = self._filters, int((result.position or "0").partition("-")[0])
        return (
            all(getattr(result, name) in values for name, values in self._exact.items())
            and (self._name is None or bool(self._name(result.name)))
            and (bool(result.shadowed) or not filters.shadowed)
            and (filters.shadowed_by is None or filters.shadowed_by in result.shadowed)
            and self.first_entry <= milliseconds << 64 <= self.last_entry
            and (not self._texts or self._holds_text(result))
        )

    def _wishes(self) -> Iterator[Wish]:
        filters = self._filters
        for name, values in self._exact.items():
            yield [[fact(name, value)] for value in values]
        if filters.status:
            yield [[fact("status", status)] for status in filters.status]
        if filters.name is not None:
            words = word_clues(re.sub(r"[*?]", " ", filters.name))
            yield [words if is_glob(filters.name) else [fact("name", filters.name)]]
        if filters.shadowed:
            yield [[fact("shadowed", True)]]
        if filters.shadowed_by is not None:
            yield [[fact("shadowed_by", filters.shadowed_by)]]
        if self._texts:
            as_id = [[fact("start", self._id_start[:ID_START])]] if self._id_start else []
            yield [*map(word_clues, self._texts), *as_id]

    def _holds_text(self, result: Result) -> bool:
        ids = [value for name in ID_FIELDS if (value := getattr(result, name))]
        if self._id_start and any(each.startswith(self._id_start) for each in ids):
            return True
        parts = [
            *(result.name, result.source, result.session, result.blocked_by, result.reason, result.error),
            *(result.notes, result.labels, result.shadowed, result.data, result.original),
            *(each for each in ids if not is_made_id(each)),
        ]
        whole = "\n".join(_texts_in(parts)).casefold()
        return any(text in whole for text in self._texts)


def _milliseconds(seconds: float) -> int:
    return int(min(max(seconds, 0), _END_OF_TIME) * 1000)


def _may_start_an_id(text: str) -> bool:
    return len(text) >= ID_START and bool(is_made_id(text.ljust(32, "0")))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif value is not None:
        yield str(value)
