"""Runs the detectors over one text and puts tags in place of what they find."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import re2

from hookbus.masking import credentials, personal
from hookbus.masking.detector import Detector, OwnPattern, Span, byte_options
from hookbus.masking.gaps import COLOUR, COLOUR_SIGN, SHORTEST_BULK, Abridged, bulk_in
from hookbus.masking.kinds import SECRETS, TAG, Tagger
from hookbus.masking.kubernetes import SecretFinder
from hookbus.masking.named_values import end_for_a_reviewer
from hookbus.masking.names import NAMES

Finding = tuple[int, int, str]
Finder = Detector | SecretFinder

# Where two find the same stretch, the earlier one names its kind.
DETECTORS: tuple[Finder, ...] = (
    *credentials.DETECTORS,
    *personal.DETECTORS,
    *(detector for name in NAMES for detector in name.detectors()),
    SecretFinder(),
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
def _detectors_of(kinds: frozenset[str]) -> tuple[list[Finder], Any]:
    detectors = [detector for detector in DETECTORS if detector.kind in kinds]
    return detectors, pattern_set([*(detector.sign for detector in detectors), COLOUR_SIGN])


class Scanner:
    def __init__(
        self,
        tag: Tagger,
        kinds: frozenset[str],
        patterns: Sequence[OwnPattern],
        *,
        show_operators: bool,
        needs_evidence: bool,
    ) -> None:
        self._tag = tag
        self._show_operators, self._needs_evidence = show_operators, needs_evidence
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
        bulk = bulk_in(text) if len(text) > SHORTEST_BULK else ()
        if not (bulk or self._patterns or self._candidates(text)):
            return []
        view = TAG.sub(lambda tag: _BLANK * len(tag[0]), text)
        findings = [
            *_skipping(bulk, view, self._through_colours),
            *((*span, pattern.kind) for pattern in self._patterns for span in pattern.find(view)),
        ]
        to_hide = _NOT_BLANK_OR_OPERATOR if self._show_operators else _NOT_BLANK
        return [
            (*piece.span(), kind)
            for start, end, kind in _merged(findings)
            for piece in to_hide.finditer(view, start, end)
        ]

    def _through_colours(self, text: bytes) -> Iterator[Finding]:
        """A terminal's colour may stand inside a word, as grep puts it, or be all that parts two words."""
        is_coloured = b"\x1b" in text or b"1b[" in text or b"1B[" in text
        if is_coloured and (colours := [colour.span() for colour in COLOUR.finditer(text)]):
            yield from _skipping(colours, text, self._detect)
            text = COLOUR.sub(lambda colour: b"\n" * len(colour[0]), text)
        yield from self._detect(text)

    def _detect(self, text: bytes) -> Iterator[Finding]:
        indexes = sorted(self._candidates(text) or ())
        for detector in (self.detectors[index] for index in indexes if index < len(self.detectors)):
            may_hide_a_command = self._show_operators and detector.kind in SECRETS
            for start, end in detector.find(text, needs_evidence=self._needs_evidence):
                if may_hide_a_command:
                    end = end_for_a_reviewer(text, start, end)
                yield start, end, detector.kind

    def _replace(self, text: bytes, findings: list[Finding], length: int) -> bytes:
        pieces, position = [], 0
        for start, end, kind in findings:
            pieces += [text[position:start], self._tag(kind, COLOUR.sub(b"", text[start:end]))]
            position = end
        return b"".join([*pieces, text[position:length]])


def _skipping(
    gaps: Sequence[Span], text: bytes, find: Callable[[bytes], Iterator[Finding]]
) -> Iterable[Finding]:
    if not gaps:
        return find(text)
    abridged = Abridged(text, gaps)
    return ((*abridged.in_whole(start, end), kind) for start, end, kind in find(abridged.text))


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
