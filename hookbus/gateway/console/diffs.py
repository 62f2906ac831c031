"""Two texts, or a patch, as marked lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from markupsafe import Markup

from hookbus.gateway.console.hidden_text import Revealed, reveal

_MOST_COMPARED = 2000  # lines. Comparing takes quadratic time, so more are shown as one replacement.
_LINES = re.compile(r"[^\n]*\n|[^\n]+").findall
_WORDS = re.compile(r"\s+|\S+").findall
_TAGS = {"-": "del", "+": "ins", " ": "span", "…": "small"}

Line = tuple[str, str, str, str]  # its sign; then its text before, within and after the words that differ


def diff(old: str, new: str, context: int | None = None) -> Revealed:
    """Every line of both, unless `context` says how many unchanged ones to keep around a change."""
    return _draw(_compare(_LINES(old), _LINES(new), context))


def is_patch(text: str) -> bool:
    """Only of a form that no shell would run, since a command must not pass for a diff."""
    return text.startswith("*** Begin Patch\n") and text.count("\n") <= _MOST_COMPARED


def patch(text: str) -> Revealed:
    lines = _LINES(text)
    return _draw((line[0], line[1:], "", "") if line[0] in "+- " else (" ", "", line, "") for line in lines)


def _compare(old: list[str], new: list[str], context: int | None) -> Iterator[Line]:
    if len(old) + len(new) > _MOST_COMPARED:
        yield from (("-", "".join(old), "", ""), ("+", "".join(new), "", ""))
        return
    for kind, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        removed, added = old[old_start:old_end], new[new_start:new_end]
        if kind == "equal" and context is not None and len(removed) > 2 * context + 1:
            yield from _signed(" ", removed[:context])
            yield "…", f"{len(removed) - 2 * context} unchanged lines", "", ""
            yield from _signed(" ", removed[len(removed) - context :])
        elif kind == "equal":
            yield from _signed(" ", removed)
        elif len(removed) == len(added):
            pairs = [*zip(removed, added, strict=True)]
            yield from (("-", *_around_change(line, other)) for line, other in pairs)
            yield from (("+", *_around_change(line, other)) for other, line in pairs)
        else:
            yield from (*_signed("-", removed), *_signed("+", added))


def _signed(sign: str, lines: list[str]) -> Iterator[Line]:
    return ((sign, line, "", "") for line in lines)


def _around_change(line: str, other: str) -> tuple[str, str, str]:
    """Cut between words, so that a look-alike letter stays beside those that give it away."""
    words, others = _WORDS(line), _WORDS(other)
    start = _shared(words, others)
    end = len(words) - _shared(words[start:][::-1], others[start:][::-1])
    return "".join(words[:start]), "".join(words[start:end]), "".join(words[end:])


def _shared(words: list[str], others: list[str]) -> int:
    """How many words both begin with."""
    differing = (at for at, (one, other) in enumerate(zip(words, others, strict=False)) if one != other)
    return next(differing, min(len(words), len(others)))


def _draw(lines: Iterable[Line]) -> Revealed:
    rows, marks = [], 0
    for sign, *pieces in lines:
        before, within, after = revealed = [*map(reveal, pieces)]
        marks += sum(each.marks for each in revealed)
        stressed = within.html and f"<b>{within.html}</b>"
        rows.append(f"<{_TAGS[sign]}>{before.html}{stressed}{after.html}</{_TAGS[sign]}>")
    return Revealed(Markup(f'<div class="diff" dir="ltr">{"".join(rows)}</div>'), marks)
