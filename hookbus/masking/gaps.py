"""Stretches that the detectors skip: a terminal's colours, and the bulk of encoded or compressed data.

Prose visits a few hundred states of the detectors' automaton. Random letters visit a new one at almost every
step, which takes hundreds of times as long, and finds only what is there by chance.
"""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate
from string import ascii_letters, digits

from hookbus.masking.detector import Span

COLOUR_SIGN = r"(?:\x1b|\\u001[bB]|\\x1b)\["
COLOUR = re.compile(rb"(?:%b[0-9;]{0,32}[mK])+" % COLOUR_SIGN.encode())

SHORTEST_BULK = 512
_HEAD, _TAIL = 128, 48  # enough for any token's shape, and for a private key's last line
_LETTERS = (ascii_letters + digits + "+/_-").encode()
_ENCODED = bytes(byte in _LETTERS for byte in range(256))
_PRINTABLE = bytes(32 <= byte < 127 or byte in b"\t\r\n" for byte in range(256))
_LOOKS_ENCODED = re.compile(rb"[A-Za-z0-9+/_-]{30}|[A-Za-z0-9+/]{0,29}(?:\r?\n|(?:\\r)?\\n)[A-Za-z0-9+/]{30}")
# Two lines of one width that start alike are a list of tokens.
_WRAPPED = re.compile(rb"(\r?\n|(?:\\r)?\\n)(?=(...))([A-Za-z0-9+/]{60,76})\1(?!\2)")
_WORDS = re.compile(rb"\x01\x01\x01\x01\x01\x01\x01\x01+")


class Abridged:
    """A text without its gaps, which knows where its parts stood."""

    def __init__(self, whole: bytes, gaps: Iterable[Span]) -> None:
        edges = [0, *(edge for gap in gaps for edge in gap), len(whole)]
        parts = [whole[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True)]
        self.text = b"".join(parts)
        self._starts = [0, *accumulate(map(len, parts[:-1]))]
        self._shifts = [old - new for old, new in zip(edges[::2], self._starts, strict=True)]

    def in_whole(self, start: int, end: int) -> Span:
        """What reaches across a gap covers it."""
        first, last = bisect_right(self._starts, start) - 1, max(bisect_left(self._starts, end) - 1, 0)
        return start + self._shifts[first], end + self._shifts[last]


def bulk_in(text: bytes) -> list[Span]:
    return [*(_between_words(text) if is_compressed(text) else _inside_base64(text))]


def is_compressed(data: bytes) -> bool:
    """In an image or an archive no byte is common, as some are in any text or msgpack."""
    if len(data) < 16_384:
        return False
    middle = len(data) // 2
    sample = data[middle : middle + 512]
    return len(set(sample)) > 180 and max(Counter(sample).values()) < 20


def _between_words(data: bytes) -> Iterator[Span]:
    """All but the readable parts, as `strings` would list them, and a byte on each side of those."""
    position = 0
    for words in _WORDS.finditer(data.translate(_PRINTABLE)):
        if words.start() - 1 > position:
            yield position, words.start() - 1
        position = words.end() + 1
    yield min(position, len(data)), len(data)


def _inside_base64(text: bytes) -> Iterator[Span]:
    """Prose only pays for a look every so often."""
    marks, position, done = b"", SHORTEST_BULK // 2, 0
    while position < len(text):
        if _LOOKS_ENCODED.match(text, position) and len(set(text[position : position + 64])) > 20:
            marks = marks or text.translate(_ENCODED) + b"\0"
            start, end = max(marks.rfind(b"\0", done, position) + 1, done), marks.find(b"\0", position)
            is_long = end - start >= SHORTEST_BULK and not text.startswith((b"----", b"____"), start)
            gap = (start + _HEAD, end - _TAIL) if is_long else _lines(text, marks, end)
            if gap:
                yield gap
                done = gap[1]
            position = max(done, end)
        position += SHORTEST_BULK


def _lines(text: bytes, marks: bytes, start: int) -> Span | None:
    """Lines of one width, from the end of the line at `start`, without the last of them."""
    if not (first := _WRAPPED.match(text, start)):
        return None
    line = marks[start : first.end(3)]
    end, step = start, 1
    while step:  # doubling, since an image has thousands of lines
        if marks.startswith(line * step + b"\0", end):
            end, step = end + len(line) * step, step * 2
        else:
            step //= 2
    return (start + len(line), end - len(line)) if end - start > 4 * len(line) else None
