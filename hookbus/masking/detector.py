"""A detector finds one shape of secret or personal data in UTF-8 bytes."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import re2

from hookbus.masking.effort import spend
from hookbus.masking.kinds import CUSTOM

Span = tuple[int, int]
Check = Callable[[bytes, int, int], Span | None]
Proof = Callable[[str, bytes, int, int], bool]

# A JSON escape, a URL escape and a terminal's colour end in a letter or digit, yet a new word follows.
_ESCAPE = r"\\[nrt]|\\u00[0-9a-fA-F]{2}|%[0-9A-F]{2}|\x1b\[[0-9;]*m"
# In msgpack a text follows its length, whose last byte may look like a letter.
_PACKED_LENGTH = r"[\xd9\xc4].|[\xda\xc5]..|[\xdb\xc6]\x00..."
_START = f"^|{_ESCAPE}|{_PACKED_LENGTH}"

# What may stand before a word, and before a number that is not the rest of a decimal, a date or a UUID.
EDGE = f"(?-i:{_START}|[^A-Za-z0-9])"
NUMBER_EDGE = rf"(?:{_START}|[^A-Za-z0-9.-]|(?:{_START}|\D)\.|(?:{_START}|[^0-9a-fA-F])[0-9a-fA-F]{{0,3}}-)"
_READ_AGAIN = 256
# One search is linear, but a pattern such as `a(.*z)?` reads to the text's end for every short match.
# So after many matches in one text, the next is looked for nearby first.
_MANY = 100
_NEARBY = 1024


def byte_options() -> Any:
    """RE2 options under which `.` is any one byte, so that no input is invalid."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.dot_nl = True
    options.log_errors = False
    return options


def compile_bytes(pattern: str) -> Any:
    return re2.compile(pattern.encode(), byte_options())


@dataclass(frozen=True)
class Detector:
    """`shape`, where it follows `after`, is a candidate; `check` rejects it or gives its true extent.
    Where evidence is needed, `proof` must also say that it is real, given its kind and its place.

    Neither pattern may use `$` or `\\b`. That way whatever matches in a text also matches in the msgpack
    that holds the text, and the same patterns can serve as the prefilter.
    """

    kind: str
    shape: str
    check: Check | None = None
    after: str = EDGE
    short: bool = False  # the shape's length is bounded, so looking again inside a rejected one stays linear
    proof: Proof | None = None
    hint: str | None = None  # a simpler pattern that occurs wherever this one does

    @property
    def pattern(self) -> str:
        return f"(?:{self.after})({self.shape})"

    @property
    def sign(self) -> str:
        """For the prefilter. A long count there, such as `{40,}`, multiplies its states on base64."""
        return self.hint or self.pattern

    @cached_property
    def _compiled(self) -> Any:
        return compile_bytes(self.pattern)

    def find(self, text: bytes, *, needs_evidence: bool = False) -> Iterator[Span]:
        position = 0
        while position < len(text) and (match := self._compiled.search(text, position)):
            spend()
            start, end = match.span(1)
            span = self.check(text, start, end) if self.check else (start, end)
            if span is None:
                position = max(start if self.short else end, position + 1)
            elif not needs_evidence or self.proof is None or self.proof(self.kind, text, *span):
                yield span
                position = max(span[1], position + 1)
            else:  # a line of code may hold a real one further on; the step keeps the search linear
                position = max(end, span[1] - _READ_AGAIN, position + 1)


def before(text: bytes, position: int, length: int) -> bytes:
    return text[max(0, position - length) : position]


class OwnPattern:
    """A detector for a regular expression that a user gave."""

    kind = CUSTOM

    def __init__(self, pattern: str) -> None:
        if not isinstance(pattern, str):
            raise ValueError(f"A pattern must be text, not {pattern!r}. Put it in quotes.")
        options = re2.Options()
        options.log_errors = False
        try:
            self._compiled = re2.compile(pattern.encode(errors="surrogatepass"), options)
        except re2.error as error:
            cause = error.args[0].decode(errors="replace")
            raise ValueError(
                f"The pattern {pattern!r} is not valid: {cause}. "
                "Patterns use RE2's syntax, which has no lookaround and no backreferences."
            ) from None
        if self._compiled.fullmatch(b""):
            raise ValueError(f"The pattern {pattern!r} matches empty text. Use + in place of * or ?.")

    def find(self, text: bytes) -> Iterator[Span]:
        position = count = 0
        while position < len(text):
            match = self._compiled.search(text, position, position + _NEARBY) if count > _MANY else None
            if match is None or match.end() > position + _NEARBY // 2:
                match = self._compiled.search(text, position)
            if match is None:
                return
            spend()
            yield match.span()
            position, count = max(match.end(), position + 1), count + 1
