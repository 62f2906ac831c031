"""Runs the detectors over one text and puts tags in place of what they find."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import re2

from hookbus.masking import contacts, credentials, numbers
from hookbus.masking.detector import Detector, byte_options
from hookbus.masking.names import NAMES
from hookbus.masking.patterns import OwnPattern
from hookbus.masking.tags import TAG, Tagger

Finding = tuple[int, int, str]

# Where two find the same stretch, the earlier one names its kind.
DETECTORS = (
    *credentials.DETECTORS,
    *numbers.DETECTORS,
    *contacts.DETECTORS,
    *(detector for name in NAMES for detector in name.detectors()),
)

_BLANK = b"\x1a"  # hides a tag from the detectors, which would take `[password:…]` for a password
_NOT_BLANK = re.compile(rb"[^\x1a]+")
_NOT_BLANK_OR_OPERATOR = re.compile(rb"(?:[^\x1a\n;&|<>`$()]|\$(?!\())+")
_PASSES = 4


def pattern_set(patterns: Iterable[str]) -> Any:
    """Tells in one pass which of the patterns occur."""
    options = byte_options()
    options.max_mem = 32 << 20  # a cap on the states that it remembers; ordinary text needs far less
    compiled = re2.Set.SearchSet(options)
    for pattern in patterns:
        compiled.Add(pattern.encode())
    compiled.Compile()
    return compiled


@cache
def _detectors_of(kinds: frozenset[str]) -> tuple[list[Detector], Any]:
    detectors = [detector for detector in DETECTORS if detector.kind in kinds]
    return detectors, pattern_set(detector.pattern for detector in detectors)


class Scanner:
    def __init__(
        self, tag: Tagger, kinds: frozenset[str], patterns: Sequence[OwnPattern], *, show_operators: bool
    ) -> None:
        self._tag = tag
        self._to_hide = _NOT_BLANK_OR_OPERATOR if show_operators else _NOT_BLANK
        self._patterns = patterns
        self.detectors, candidates = _detectors_of(kinds)
        self._candidates = candidates.Match

    def mask(self, text: bytes) -> bytes:
        """The same object if there is nothing to mask."""
        # A tag can give its neighbour the word boundary that it lacked, so look again.
        for _ in range(_PASSES):
            if not (findings := self._find(text)):
                break
            text = self._replace(text, findings, len(text))
        return text

    def mask_start(self, text: bytes, length: int) -> bytes:
        """The first `length` bytes, masked. The rest only serves to recognise what lies across the cut."""
        findings = [finding for finding in self._find(text) if finding[0] < length]
        return self.mask(self._replace(text, findings, length))

    def _find(self, text: bytes) -> list[Finding]:
        candidates = self._candidates(text)
        if not candidates and not self._patterns:
            return []
        finders = [*(self.detectors[index] for index in sorted(candidates or ())), *self._patterns]
        view = TAG.sub(lambda tag: _BLANK * len(tag[0]), text)
        findings = _merged(
            (start, end, finder.kind) for finder in finders for start, end in finder.find(view)
        )
        return [
            (*piece.span(), kind)
            for start, end, kind in findings
            for piece in self._to_hide.finditer(view, start, end)
        ]

    def _replace(self, text: bytes, findings: list[Finding], length: int) -> bytes:
        pieces, position = [], 0
        for start, end, kind in findings:
            pieces += [text[position:start], self._tag(kind, text[start:end])]
            position = end
        return b"".join([*pieces, text[position:length]])


def _merged(findings: Iterable[Finding]) -> list[Finding]:
    """Findings that overlap become one, so that no part of either shows."""
    merged: list[Finding] = []
    for start, end, kind in sorted(findings, key=lambda finding: (finding[0], -finding[1])):
        if merged and start < merged[-1][1]:
            first, last, first_kind = merged[-1]
            merged[-1] = first, max(last, end), first_kind
        elif start < end:
            merged.append((start, end, kind))
    return merged
