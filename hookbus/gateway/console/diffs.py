"""Two texts, or a patch, as marked lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from markupsafe import Markup

from hookbus.gateway.console.hidden_text import Revealed, reveal

MOST_COMPARED = 2000  # lines. Comparing takes quadratic time, so more are shown as one replacement.

_LINES = re.compile(r"[^\n]*\n|[^\n]+").findall
_WORDS = re.compile(r"\s+|\S+").findall
_TAGS = {"-": "del", "+": "ins", " ": "span", "…": "small"}

Line = tuple[str, str, str, str]  # its sign; then its text before, within and after the words that differ


def diff(old: str, new: str, context: int | None = None, most: int = MOST_COMPARED) -> Revealed:
    """Every line of both, unless `context` says how many unchanged ones to keep around a change."""
    return _draw(_compare(_LINES(old), _LINES(new), context, most))


def is_patch(text: str) -> bool:
    """Only in the form of `apply_patch`: a line of a command, too, can start with a minus."""
    return text.startswith("*** Begin Patch\n") and text.count("\n") <= MOST_COMPARED


def patch(text: str) -> Revealed:
    lines = _LINES(text)
    return _draw((line[0], line[1:], "", "") if line[0] in "+- " else (" ", "", line, "") for line in lines)


def _compare(old: list[str], new: list[str], context: int | None, most: int) -> Iterator[Line]:
    head, old_middle, tail = _around_change(old, new)
    _, new_middle, _ = _around_change(new, old)
    yield from _unchanged(head, context)
    if len(old_middle) + len(new_middle) > most:
        yield from (*_block("-", old_middle), *_block("+", new_middle))
    else:
        matcher = SequenceMatcher(None, old_middle, new_middle)
        for kind, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            removed, added = old_middle[old_from:old_to], new_middle[new_from:new_to]
            yield from _unchanged(removed, context) if kind == "equal" else _replaced(removed, added)
    yield from _unchanged(tail, context)


def _unchanged(lines: list[str], context: int | None) -> list[Line]:
    if context is None or len(lines) <= 2 * context + 1:
        return _block(" ", lines)
    gap = "…", f"{len(lines) - 2 * context} unchanged lines", "", ""
    return [*_block(" ", lines[:context]), gap, *_block(" ", lines[len(lines) - context :])]


def _replaced(removed: list[str], added: list[str]) -> Iterator[Line]:
    for sign, lines, others in (("-", removed, added), ("+", added, removed)):
        for number, line in enumerate(lines):
            other = others[number] if len(lines) == len(others) else line
            # Cut between words, so that a look-alike letter stays beside those that give it away.
            before, within, after = map("".join, _around_change(_WORDS(line), _WORDS(other)))
            yield sign, before, within, after


def _block(sign: str, lines: list[str]) -> list[Line]:
    return [(sign, "".join(lines), "", "")] if lines else []


def _around_change(parts: list[str], others: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The start that both share, what differs, and the end that both share."""
    start = _shared(parts, others)
    end = len(parts) - _shared(parts[start:][::-1], others[start:][::-1])
    return parts[:start], parts[start:end], parts[end:]


def _shared(parts: list[str], others: list[str]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(parts, others, strict=False)) if one != other)
    return next(differing, min(len(parts), len(others)))


def _draw(lines: Iterable[Line]) -> Revealed:
    rows, marks = [], 0
    for sign, *pieces in lines:
        before, within, after = revealed = [*map(reveal, pieces)]
        marks += sum(each.marks for each in revealed)
        stressed = within.html and f"<b>{within.html}</b>"
        rows.append(f"<{_TAGS[sign]}>{before.html}{stressed}{after.html}</{_TAGS[sign]}>")
    return Revealed(Markup(f'<div class="diff" dir="ltr">{"".join(rows)}</div>'), marks)
