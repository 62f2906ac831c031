"""Users' text as HTML in which nothing hides: what a person approves must be what the tool gets."""

from __future__ import annotations

import re
import unicodedata
from itertools import groupby
from typing import NamedTuple

from markupsafe import Markup, escape

from hookbus.text.invisible import is_all_seen

_LOOKALIKES = "\u0370-\u03ff\u0400-\u052f"  # Greek and Cyrillic
_NOT_PLAIN = re.compile(r"\r(?=\n)|(?:(?!\r\n)[^\t\n -~])+")
_LOOKALIKE_RUN = re.compile(f"[{_LOOKALIKES}]+").fullmatch
_TAGS = range(0xE0020, 0xE007F)  # an invisible copy of ASCII, which models read
_CARRIAGE_RETURN = '<i class="cr"></i>'  # of a Windows line end: shown faintly, and no cause for alarm
_MOST_MARKS = 500  # in one text. Past that they are written out plainly, to keep the page small.


class Revealed(NamedTuple):
    html: Markup
    marks: int


def shown(value: object) -> Markup:
    """Isolated, so that its direction cannot reorder the page's own words."""
    return Markup("<bdi>{}</bdi>").format(reveal(str(value)).html)


def reveal(text: str) -> Revealed:
    if text.isascii() and text.isprintable():
        return Revealed(escape(text), 0)
    parts: list[str] = []
    marks = done = 0
    for found in _NOT_PLAIN.finditer(text):
        start, done_before, done = found.start(), done, found.end()
        parts.append(escape(text[done_before:start]))
        if text.startswith("\r\n", start):
            parts.append(_CARRIAGE_RETURN)
            continue
        beside = text[max(start - 1, 0) : start] + text[done : done + 1]
        if _LOOKALIKE_RUN(found[0]) and any(map(str.isalpha, beside)):
            pieces = [(f"{found[0]} {_codes(found[0])}", "lookalike")]
        else:
            pieces = _pieces(found[0])
        for piece, kind in pieces:
            marks += bool(kind)
            if kind and marks <= _MOST_MARKS:
                parts.append(f'<mark class="unseen" title="{escape(kind)}">{escape(piece)}</mark>')
            else:
                parts.append(escape(f"⟦{piece}⟧" if kind else piece))
    return Revealed(Markup("".join(parts) + str(escape(text[done:]))), marks)


def _pieces(run: str) -> list[tuple[str, str]]:
    """Each piece's text, and for one that stands in for hidden characters, what those are."""
    if is_all_seen(run):
        return [(run, "")]
    run = re.sub("(?<=[\u2190-\u2bff\U0001f000-\U0001faff])\ufe0f", "", run)  # it only colours an emoji
    pieces = []
    for kind, characters in groupby(run, _kind):
        text = "".join(characters)
        if kind == "tags":
            pieces.append(
                ("hidden text: " + "".join(chr(ord(each) - 0xE0000) for each in text), "tag characters")
            )
        elif kind:
            name = unicodedata.name(kind, "control character" if kind < "\xa0" else "no character")
            pieces.append((_codes(kind) + (f" ×{len(text)}" if len(text) > 1 else ""), name.lower()))
        else:
            pieces.append((text, ""))
    return pieces


def _kind(character: str) -> str:
    if ord(character) in _TAGS:
        return "tags"
    return "" if is_all_seen(character) else character


def _codes(text: str) -> str:
    return " ".join(f"U+{ord(each):04X}" for each in text)
