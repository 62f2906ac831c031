"""Splits a text into its JSON values, one at a time. A broken value costs only itself."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, TextIO

LONGEST_VALUE = 64 << 20  # characters

_CHUNK = 1 << 16
_LOOKAHEAD = 256
_DECODER = json.JSONDecoder()
# Between values: commas, comments, Markdown's fences, and the marks that editors, `cat` and RFC 7464 leave.
_GAP = re.compile(r"(?>[\s,\ufeff\x1a\x1e]+|(?://|#|```).*)*+")
_END_OF_LINE = re.compile(r"[ \t]*,?[ \t]*(?:[\n{\ufeff\x1a]|\Z)")
_END_OF_ITEM = re.compile(r"[ \t]*(?:[\n,\]]|\Z)")
_STRUCTURE = re.compile(r'"(?>[^"\\\n]++|\\.)*+"?|[{}\[\],]|\n[ \t]*')
_UNDECODED = re.compile("[\udc80-\udcff]")


class Value(NamedTuple):
    line: int
    value: Any = None
    problem: str | None = None


class JsonValues:
    """Reads JSON Lines, one JSON array, or objects that each take several lines, as `jq` prints them."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._text, self._at, self._line = "", 0, 1
        self._indent = 0  # of the latest line on which a value began
        self._is_at_end = self._is_in_array = False

    def __iter__(self) -> Iterator[Value]:
        may_open_array = True
        while first := self._skip_gap():
            if first == ("]" if self._is_in_array else "[") and may_open_array:
                self._is_in_array = not self._is_in_array
                self._advance(self._at + 1)
            else:
                taken = self._take_value()
                may_open_array &= self._is_in_array or bool(taken.problem)
                yield taken
        if self._is_in_array:
            yield Value(self._line, problem="The array has no closing ]. The file may be cut off.")

    def _skip_gap(self) -> str:
        """The next value's first character, or nothing at the end."""
        while True:
            gap = found[0] if (found := _GAP.match(self._text, self._at)) else ""
            if "\n" in gap:
                self._indent = len(gap) - gap.rindex("\n") - 1
            elif self._at == 0 and self._line == 1:
                self._indent = len(gap)
            end = self._at + len(gap)
            if end + _LOOKAHEAD <= len(self._text) or not self._read_more():
                self._advance(end)
                if end < len(self._text) or self._is_at_end:
                    return self._text[self._at : self._at + 1]

    def _take_value(self) -> Value:
        line = self._line
        try:
            value, end = self._decode()
        except (ValueError, RecursionError) as error:
            problem = self._describe(error)
            self._skip_broken()
            return Value(line, problem=problem)
        is_undecoded = _UNDECODED.search(self._text, self._at, end)
        self._advance(end)
        if is_undecoded:
            return Value(line, problem="This is not UTF-8 or UTF-16. Save the file as UTF-8.")
        return Value(line, value)

    def _decode(self) -> tuple[Any, int]:
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                if end + _LOOKAHEAD > len(self._text) and self._read_more():
                    continue
                if not (_END_OF_ITEM if self._is_in_array else _END_OF_LINE).match(self._text, end):
                    raise json.JSONDecodeError("Extra data", self._text, end)
                return value, end
            except json.JSONDecodeError as error:
                ran_out = error.msg.startswith("Unterminated") or error.pos + _LOOKAHEAD > len(self._text)
                if not (ran_out and self._read_more()):
                    raise

    def _describe(self, error: Exception) -> str:
        if len(self._text) - self._at >= LONGEST_VALUE:
            return f"This is longer than {LONGEST_VALUE >> 20} MiB. Send less."
        if not isinstance(error, json.JSONDecodeError):
            return "This JSON is nested too deeply, or has a number that is too long."
        found = self._text[error.pos : error.pos + 20].partition("\n")[0]
        where = f"at {found!r}" if found else "at the end of a line"
        return f"This is not JSON ({error.msg.removesuffix(' at')} {where}). Mend or remove it."

    def _skip_broken(self) -> None:
        """Go to the next line that is no deeper than the value's first, or in an array to the next item."""
        depth = 0
        while True:
            found = _STRUCTURE.search(self._text, self._at)
            if (not found or found.end() == len(self._text)) and self._read_more():
                continue
            if not found:
                self._advance(len(self._text))
                if self._is_at_end:
                    return
                continue
            mark, following = found[0], self._text[found.end() : found.end() + 1]
            if mark[0] == "\n":
                has_ended = depth <= 0 or (len(mark) - 1 <= self._indent and following not in "}]")
            else:
                has_ended = self._is_in_array and depth <= 0 and mark in ",]"
            if has_ended:
                self._advance(found.start())
                return
            depth += (mark in "{[") - (mark in "}]")
            self._advance(found.end())

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _read_more(self) -> bool:
        """Double what is held of the current value, so that reading a long one takes linear time."""
        held = len(self._text) - self._at
        if self._is_at_end or held >= LONGEST_VALUE:
            return False
        if more := self._stream.read(max(held, _CHUNK)):
            self._text, self._at = self._text[self._at :] + more, 0
        self._is_at_end = not more
        return bool(more)
