"""Which files a `find` expression picks, and which names a `grep` after it lets through.

A test that is not followed here, such as `-mtime`, may go either way. So more is picked, never less.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from hookbus.handlers.shell.commands import Command
from hookbus.handlers.shell.syntax import MAX_DEPTH
from hookbus.handlers.shell.words import has_unknown, names

FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_BEFORE_THE_ROOTS = ("-H", "-L", "-P", "-E")
_ALWAYS_TRUE = names(
    "-depth -d -xdev -mount -follow -noleaf -daystart -true -ls -print -print0 -prune -delete"
)
_WITHOUT_VALUE = _ALWAYS_TRUE | names("-empty -executable -false -nouser -nogroup -quit -readable -writable")
_PRINTS = names("-print -print0 -printf")
_DELETES = frozenset(["-delete", *FIND_ACTIONS])
_MOST_WORDS = 400


class Entry(NamedTuple):
    path: str
    """As `find` would print it."""
    kind: str
    """`f`, `d` or `l`."""
    is_empty: bool


class _Test(NamedTuple):
    """A test with its value, or `-a`, `-o` or `!` with its parts."""

    name: str
    value: str = ""
    parts: tuple[_Test, ...] = ()


class Find:
    """The expression of a `find` that deletes what it finds, or with `prints`, that hands it on."""

    def __init__(self, arguments: Sequence[str], *, prints: bool) -> None:
        start = next((at for at, word in enumerate(arguments) if _starts_expression(word)), len(arguments))
        self.words = list(arguments[start:])
        self._acting = _PRINTS if prints else _DELETES
        self._waiting = self.words[::-1] if len(self.words) <= _MOST_WORDS else []
        self._test = self._either(0)
        if self._acting.isdisjoint(self.words) or len(self.words) > _MOST_WORDS:
            self._test = _Test("-a", parts=(self._test, _Test(min(self._acting))))
        self.least_depth, self.most_depth = self._depth("-mindepth", 0), self._depth("-maxdepth", 10_000)

    def visit(self, entry: Entry) -> tuple[bool, bool]:
        """Whether it may be picked, and whether the search is sure to leave out what is in it."""
        reached: dict[str, bool] = {}
        _evaluate(self._test, entry, True, reached)
        is_pruned = reached.get("-prune", False) and "-delete" not in self.words
        return not self._acting.isdisjoint(reached), is_pruned

    def names(self) -> list[str] | None:
        """Patterns, one of which fits the name of all that is picked. None if any name may be."""
        _, at_actions = _bounds(self._test, None, self._acting)
        return None if None in at_actions else [name for each in at_actions for name in each or ()]

    def _depth(self, option: str, default: int) -> int:
        given = [value for name, value in zip(self.words, self.words[1:], strict=False) if name == option]
        return int(given[0]) if given and given[0].isdecimal() and len(given[0]) < 6 else default

    def _either(self, depth: int) -> _Test:
        parts = [self._all(depth)]
        while self._waiting and self._waiting[-1] in ("-o", "-or", ","):
            if self._waiting.pop() == ",":
                parts[-1] = _Test("-a", parts=(parts[-1], _Test("-unknown")))
            parts.append(self._all(depth))
        return _Test("-o", parts=tuple(parts))

    def _all(self, depth: int) -> _Test:
        parts = []
        while self._waiting and self._waiting[-1] not in ("-o", "-or", ",", ")"):
            parts.append(self._one(depth))
        return _Test("-a", parts=tuple(parts))

    def _one(self, depth: int) -> _Test:
        word = self._waiting.pop()
        if word in ("!", "-not", "(") and (depth > MAX_DEPTH or not self._waiting):
            return _Test("-unknown")
        if word in ("!", "-not"):
            return _Test("!", parts=(self._one(depth + 1),))
        if word == "(":
            inside = self._either(depth + 1)
            del self._waiting[-1:]
            return inside
        if word in FIND_ACTIONS:
            while self._waiting and self._waiting.pop() not in (";", "+"):
                pass
        elif word in ("-a", "-and"):
            return _Test("-true")
        elif word not in _WITHOUT_VALUE and self._waiting and self._waiting[-1] not in _DELETES:
            return _Test(word, self._waiting.pop())
        return _Test(word)


def find_roots(arguments: list[str]) -> list[str]:
    """The folders that it searches."""
    before = takewhile(lambda word: not _starts_expression(word), arguments)
    return [word for word in before if word not in _BEFORE_THE_ROOTS] or ["."]


def _starts_expression(word: str) -> bool:
    return word.startswith(("-", "(", "!")) and word not in _BEFORE_THE_ROOTS


def _evaluate(test: _Test, entry: Entry, is_sure: bool, reached: dict[str, bool]) -> bool | None:
    """None for "may be". Notes each word that may be reached, and whether it is sure to be."""
    name, value, parts = test
    if name == "!":
        result = _evaluate(parts[0], entry, is_sure, reached)
        return None if result is None else not result
    if name in ("-a", "-o"):
        decisive, in_doubt = name == "-o", False
        for part in parts:
            if (result := _evaluate(part, entry, is_sure and not in_doubt, reached)) is decisive:
                return decisive
            in_doubt |= result is None
        return None if in_doubt else not decisive
    reached[name] = is_sure
    if has_unknown(value):
        return None
    if name in ("-name", "-iname", "-path", "-ipath", "-wholename"):
        text = entry.path.rstrip("/").rpartition("/")[2] if name in ("-name", "-iname") else entry.path
        return fnmatchcase(text.lower(), value.lower()) if name[1] == "i" else fnmatchcase(text, value)
    if name == "-type":
        return entry.kind in value
    if name == "-empty":
        return entry.is_empty
    return True if name in _ALWAYS_TRUE or name.endswith("depth") else None


_Names = list[str] | None


def _bounds(test: _Test, bound: _Names, acting: frozenset[str]) -> tuple[_Names, list[_Names]]:
    """The names that can pass a test, given those that reach it. Also those that reach each action in it."""
    if test.name in acting:
        return bound, [bound]
    if test.name in ("-name", "-iname"):
        return [test.value], []
    if test.name in ("-path", "-ipath") and bound is None:
        return [test.value.removesuffix("/*").rpartition("/")[2]], []
    if test.name == "-empty":
        return [], []
    at_actions: list[_Names] = []
    passing: list[_Names] = []
    for part in test.parts:
        after, found = _bounds(part, bound, acting)
        at_actions += found
        passing.append(after)
        bound = after if test.name == "-a" else bound
    if test.name == "-o" and None not in passing:
        return [name for each in passing for name in each or ()], at_actions
    return bound, at_actions


def name_filters(commands: Sequence[Command]) -> Iterator[Callable[[str], bool]]:
    """A test for each plain `grep` that a listing goes through."""
    for command in takewhile(lambda each: each.name != "xargs", commands):
        arguments = command.sorted
        is_plain = arguments.options.keys() <= {"-E", "-v"} and len(arguments.operands) == 1
        if command.name not in ("grep", "egrep") or not is_plain or has_unknown(arguments.operands[0]):
            continue
        [pattern] = arguments.operands
        if not (arguments.has("-E") or command.name == "egrep"):  # there, a backslash makes these special
            pattern = re.sub(r"(\\?)([|(){}+?])", lambda found: "\\" * (not found[1]) + found[2], pattern)
        if "[:" not in pattern and "\\<" not in pattern:
            yield _filter(pattern, wanted=not arguments.has("-v"))


def _filter(pattern: str, *, wanted: bool) -> Callable[[str], bool]:
    return lambda name: bool(re.search(pattern, name)) == wanted
