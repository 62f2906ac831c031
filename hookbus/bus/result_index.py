"""An index of the result stream, by which a search skips the blocks that cannot hold what it wants.

A block is a run of results. Its entry in the index has the id of the last one, and holds:

    after   the id of the result before the block
    facts   four bytes for each value of a field that can be filtered by, such as a trace id
    words   each word in the block, once

The index only ever rules blocks out. What it does not cover is read, so an index that lags, or is
missing, costs time and never a result.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple
from zlib import crc32

from msgpack import packb, unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.records import RECORD_VERSION
from hookbus.bus.scripts import Script

INDEX_VERSION = 1
BLOCK_RESULTS, BLOCK_BYTES = 256, 512 * 1024
ID_FIELDS = ("id", "trace_id", "batch_id")
ID_START = 8  # an id that hookbus made is noise among words, so it is found by this much of its start

_FACT_FIELDS = (*ID_FIELDS, "name", "status", "source", "session", "blocked_by")
_TEXT_FIELDS = ("name", "source", "session", "blocked_by", "reason", "error", "notes", "labels", "shadowed")
_DATA_FIELDS = ("data", "original", "undo")
_BETWEEN_WORDS = bytes.maketrans(b"'\"\\,:()[]{}", b" " * 11)
_MOST_WORDS_ASKED = 8
_FIND = Script(__file__, "find_blocks")
_ADD = Script(__file__, "add_block")

Clue = tuple[str, bytes]  # a field of a block's entry, and what must be in it
Wish = list[list[Clue]]  # a block must have all the clues of any one of these lists

is_made_id = re.compile(r"[0-9a-f]{32}").fullmatch


def as_number(entry_id: bytes | str) -> int:
    """A stream's id as one number, so that the next and the previous id are one away."""
    milliseconds, sequence = (entry_id.decode() if isinstance(entry_id, bytes) else entry_id).split("-")
    return int(milliseconds) << 64 | int(sequence)


def as_entry_id(number: int) -> str:
    return "{}-{}".format(*divmod(number, 1 << 64))


def fact(field: str, value: object) -> Clue:
    if field in ID_FIELDS and isinstance(value, str) and is_made_id(value):
        field, value = "start", value[:ID_START]  # which tells it apart as well as four bytes can
    return "facts", crc32(f"{field}={value}".encode(errors="surrogatepass")).to_bytes(4)


def word_clues(text: str) -> list[Clue]:
    """What a block that holds this text must have. The text may begin and end within a word."""
    words = _words("".join(each if each.isprintable() else " " for each in text))
    return [("words", word) for word in sorted(words, key=len, reverse=True)[:_MOST_WORDS_ASKED]]


def rough_text(record: Mapping[str, Any]) -> str:
    """All that a text search reads of a record, and some punctuation. `repr` is by far the quickest way."""
    given_ids = [value for field in ID_FIELDS if (value := record.get(field)) and not is_made_id(value)]
    return repr([*map(record.get, _TEXT_FIELDS + _DATA_FIELDS), given_ids])


def _words(text: str) -> set[bytes]:
    return set(text.casefold().encode().translate(_BETWEEN_WORDS).split())


class Draft:
    """A block that is being filled."""

    def __init__(self, after: bytes) -> None:
        self.after = self.last = after
        self._count = self._bytes = 0
        self._facts: set[tuple[str, object]] = set()
        self._words: set[bytes] = set()
        self._is_readable = True

    @property
    def is_full(self) -> bool:
        return self._count >= BLOCK_RESULTS or self._bytes >= BLOCK_BYTES

    def add(self, entry_id: bytes, entry: Mapping[bytes, bytes]) -> None:
        self.last, self._count = entry_id, self._count + 1
        self._bytes += len(entry.get(b"result", b""))
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            if int(entry[b"v"]) <= RECORD_VERSION:
                return self._note(unpackb(entry[b"result"]))
        self._is_readable = False  # so that searches read the block, and report what is wrong with it
        return None

    def save(self, bus: Bus, shard: Shard) -> bool:
        """False if the index no longer ends where this block begins."""
        fields: list[str | bytes | int] = ["v", INDEX_VERSION, "after", self.after]
        if self._is_readable:
            fields += "facts", b"".join({fact(*each)[1] for each in self._facts})
            if len(words := b" ".join(self._words)) <= self._bytes // 2:  # else they save too little
                fields += "words", words
        return bool(bus.run(_ADD, shard, self.after, self.last, *fields))

    def _note(self, record: dict[str, Any]) -> None:
        self._facts.update(zip(_FACT_FIELDS, map(record.get, _FACT_FIELDS), strict=True))
        for hook in record.get("shadowed", ()):
            self._facts.update((("shadowed", True), ("shadowed_by", hook)))
        self._words |= _words(rough_text(record))


class IndexBlock(NamedTuple):
    first: int
    last: int
    may_match: bool


def find_blocks(
    bus: Bus, shard: Shard, wishes: list[Wish], start: int, *, newest_first: bool
) -> Iterator[IndexBlock]:
    """Some blocks in a row, from the one nearest to `start`. One call holds up the server only briefly."""
    asked = packb(wishes, use_bin_type=False)  # the server's msgpack knows no other kind of bytes
    found = bus.run(_FIND, shard, INDEX_VERSION, as_entry_id(start), int(newest_first), asked)
    return (IndexBlock(as_number(after) + 1, as_number(last), bool(may)) for after, last, may in found)
