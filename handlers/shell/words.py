"""Words and their expansion: plain text, with a mark wherever a value is known only at run time."""

from __future__ import annotations

import re
from fnmatch import fnmatchcase

from hookbus.errors import ConfigError
from hookbus.handlers.shell.syntax import Effort, TooLarge

# Unicode sets these code points aside for a program's internal use, so no real text holds them.
UNKNOWN = "\ufdd0"
"""The value of a variable or a substitution."""
ITEM = "\ufdd1"
"""A name that `find`, `xargs` or `mktemp` supplies."""
SPLIT, _OPEN, _COMMA, _CLOSE = "\ufdd2", "\ufdd3", "\ufdd4", "\ufdd5"
"""During expansion only: where a word falls apart, and the braces and commas that were not quoted."""

TMPDIR = f"{UNKNOWN}\ufdd6"
"""The value of `$TMPDIR`: unknown, but a temporary folder if it is set."""

MARKS = re.compile("[\ufdd0-\ufdd6]")
TEMPORARY = f"/tmp/tmp.{ITEM}"
"""What `mktemp` prints."""
_LONGEST_NAME = 255
_MARK = str.maketrans("{,}", _OPEN + _COMMA + _CLOSE)
_UNMARK = str.maketrans(_OPEN + _COMMA + _CLOSE, "{,}")
_INNERMOST = re.compile(f"{_OPEN}([^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_RANGE = re.compile(r"(?:(-?\d{1,18})\.\.(-?\d{1,18})|([A-Za-z])\.\.([A-Za-z]))(?:\.\.-?\d+)?", re.ASCII)
_LONGEST_RANGE = 10


class Wildcard(str):
    """A word that the shell would replace with the names of the files that it matches."""

    __slots__ = ()


class NamePattern(Wildcard):
    """A pattern that a program matches by itself, at any depth, as in `find -name`."""

    __slots__ = ()


def names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


def has_unknown(word: str) -> bool:
    return UNKNOWN in word or ITEM in word


def has_wildcard(word: str) -> bool:
    return "*" in word or "?" in word or "[" in word


def could_be(word: str, text: str) -> bool:
    """Whether a word that is not fully known might turn out to be `text`."""
    if has_unknown(word):
        pieces = MARKS.split(word)
        return text.startswith(pieces[0]) and text.endswith(pieces[-1])
    return isinstance(word, Wildcard) and word.count("/") == text.count("/") and expands_to(word, text)


def expands_to(wildcard: str, name: str) -> bool:
    """As the shell matches a file's name: only a dot matches a leading dot."""
    if len(wildcard) > _LONGEST_NAME or (name.startswith(".") and not wildcard.startswith(".")):
        return False
    return fnmatchcase(name, wildcard.replace("[^", "[!"))


def readable(word: str) -> str:
    return MARKS.sub("…", word.replace(TMPDIR, "$TMPDIR"))


def shown(word: str) -> str:
    """A word of the agent's, fit for a reason. A long one is left out, since half a secret is not masked."""
    return repr(readable(word)) if len(word) <= 200 else f"a name of {len(word):,} characters"


def program_name(word: str) -> str:
    """`/usr/bin/Git.exe` is `git`: macOS and Windows find a program in any case."""
    return word.rpartition("/")[2].rpartition("\\")[2].lower().removesuffix(".exe").removesuffix(".cmd")


def join_path(folder: str, path: str) -> str:
    if not folder or path.startswith(("/", "~", UNKNOWN, ITEM)) or path[1:3] in (":/", ":\\"):
        return path
    return f"{folder}/{path}"


# Brace expansion: `a{b,c}` is `ab` and `ac`


def mark_braces(unquoted: str) -> str:
    return unquoted.translate(_MARK)


def alternatives(pattern: str) -> list[str]:
    """What a policy's `a{b,c}` stands for."""
    try:
        return expand_braces(mark_braces(pattern), Effort())
    except TooLarge:
        raise ConfigError(f"{pattern!r} stands for too many patterns. Use fewer braces.") from None


def expand_braces(marked: str, effort: Effort) -> list[str]:
    """The words that a text stands for. Only the braces that went through `mark_braces` count."""
    done: dict[str, None] = {}
    waiting = [marked]
    while waiting:
        text = waiting.pop()
        effort.spend_on_text(len(text))
        if found := _INNERMOST.search(text):
            before, after = text[: found.start()], text[found.end() :]
            choices = _choices(found[1])
            effort.spend_on_text(len(text) * len(choices))
            waiting += [before + choice + after for choice in reversed(choices)]
        else:
            done[text.translate(_UNMARK)] = None
    return list(done)


def _choices(inside: str) -> list[str]:
    if _COMMA in inside:
        return inside.split(_COMMA)
    if not (ends := _RANGE.fullmatch(inside)):
        return ["{" + inside + "}"]
    first, last = (int(ends[1]), int(ends[2])) if ends[1] else (ord(ends[3]), ord(ends[4]))
    if ends[1] and abs(last - first) >= _LONGEST_RANGE:
        return [ends[1], ends[2]]  # the numbers between tell a rule nothing new
    step = 1 if first <= last else -1
    return [str(each) if ends[1] else chr(each) for each in range(first, last + step, step)]
