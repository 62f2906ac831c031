"""Brace expansion: `a{b,c}` is `ab` and `ac`."""

from __future__ import annotations

import re

from hookbus.errors import ConfigError
from hookbus.handlers.shell.syntax import Budget, TooLarge
from hookbus.handlers.shell.words import CLOSE, COMMA, OPEN

_MARK = str.maketrans("{,}", OPEN + COMMA + CLOSE)
_UNMARK = str.maketrans(OPEN + COMMA + CLOSE, "{,}")
_INNERMOST = re.compile(f"{OPEN}([^{OPEN}{CLOSE}]*+){CLOSE}")
_RANGE = re.compile(r"(?:(-?\d{1,18})\.\.(-?\d{1,18})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?\d+)?", re.ASCII)
_LONGEST_RANGE = 10


def mark_braces(unquoted: str) -> str:
    return unquoted.translate(_MARK)


def alternatives(pattern: str) -> list[str]:
    """What a policy's `a{b,c}` stands for."""
    try:
        return expand_braces(mark_braces(pattern), Budget())
    except TooLarge:
        raise ConfigError(f"{pattern!r} stands for too many patterns. Use fewer braces.") from None


def expand_braces(marked: str, budget: Budget) -> list[str]:
    """The words that a text stands for. Only the braces that went through `mark_braces` count."""
    done: dict[str, None] = {}
    waiting = [marked]
    while waiting:
        text = waiting.pop()
        budget.spend_on_text(len(text))
        if found := _INNERMOST.search(text):
            before, after = text[: found.start()], text[found.end() :]
            choices = _choices(found[1])
            budget.spend_on_text(len(text) * len(choices))
            waiting += [before + choice + after for choice in reversed(choices)]
        else:
            done[text.translate(_UNMARK)] = None
    return list(done)


def _choices(inside: str) -> list[str]:
    if COMMA in inside:
        return inside.split(COMMA)
    if not (ends := _RANGE.fullmatch(inside)):
        return ["{" + inside + "}"]
    first, last = (int(ends[1]), int(ends[2])) if ends[1] else (ord(ends[3]), ord(ends[4]))
    if ends[1] and abs(last - first) >= _LONGEST_RANGE:
        return [ends[1], ends[2]]  # the numbers between tell a rule nothing new
    step = 1 if first <= last else -1
    return [str(each) if ends[1] else chr(each) for each in range(first, last + step, step)]
