"""Globs for paths: `*`, `?`, `[…]` and `{a,b}` within a name, and `**` for any number of folders."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import NamedTuple
from unicodedata import normalize

from hookbus.errors import ConfigError
from hookbus.handlers.shell.places import UNKNOWN_HOME, Place, in_posix_form
from hookbus.handlers.shell.words import alternatives, expands_to, has_wildcard

_SPECIAL = re.compile(r"[*?]+|\[.*\]")
_SPECIFIC = re.compile(r"\.|[^*?\[]{3}")
_ANY_FOLDERS = "**"
_USUAL_HOMES = ("/home/*", "/Users/*", "/?:/Users/*", "/root", UNKNOWN_HOME)


def folded(path: str) -> str:
    """macOS and Windows open `.ENV` as `.env`."""
    return path.lower() if path.isascii() else normalize("NFC", path).casefold()


class _Segment(NamedTuple):
    text: str
    matches: Callable[[str], object] | None = None
    """None for a plain name."""


class Glob:
    """One pattern, as the plain folder that it starts from and the segments after that."""

    def __init__(self, text: str, *, denies: bool, written: str) -> None:
        self.written, self.denies = written, denies
        self.is_exception = text.startswith("!")
        text = in_posix_form(re.sub(r"^\$(HOME|\{HOME\})(?=/|$)", "~", text.removeprefix("!")))
        if denies and not text.startswith("~") and "/" not in text.rstrip("/") and text.strip("./"):
            text = f"**/{text}"
        if text.endswith("/") or not _SPECIAL.search(text):
            text += "/**"
        self.text = text
        names = text.split("/")
        plain = next(at for at, name in enumerate(names) if _SPECIAL.search(name))
        self.start = "/".join(names[:plain]) or ("/" if plain or names[0] == _ANY_FOLDERS else ".")
        rest = [folded(name) if denies else name for name in names[plain:] if name not in ("", ".")]
        if ".." in rest:
            raise ConfigError(
                f"{written!r} has `..` after a wildcard, so it would never apply. Leave it out."
            )
        self.segments = [_segment(name) for name in rest]
        self.needle = max((piece for name in rest for piece in _SPECIAL.split(name)), key=len)

    def in_any_home(self) -> list[Glob]:
        """What `~/…` denies when the event does not say where the agent's home is."""
        if not (self.denies and self.text.startswith("~/")):
            return []
        homes = ("**",) if self.text.startswith("~/.") else _USUAL_HOMES
        sign = "!" * self.is_exception
        return [Glob(sign + home + self.text[1:], denies=True, written=self.written) for home in homes]


class PlacedGlob(NamedTuple):
    """A pattern for one agent's folder and home."""

    clue: str
    """Text that every matching path holds. It rules out nearly all paths at once."""
    segments: list[_Segment]
    glob: Glob


class GlobList:
    """A `deny` or `allow` list. A path is in it when a pattern matches, and no `!` pattern does."""

    def __init__(self, globs: list[Glob], *, denies: bool) -> None:
        self._globs, self._denies = globs, denies
        self._in_any_home = [each for glob in globs for each in glob.in_any_home()]
        self._placed = lru_cache(maxsize=256)(self._place)

    def find(self, path: str, place: Place, *, wildcard: bool = False) -> Glob | None:
        """The pattern that holds a normal, absolute path or, for a shell's `wildcard`, a file it may name."""
        path = folded(path) if self._denies else path
        # The second is part of the key so that a changed link in a pattern's own folders is soon seen.
        placed, has_a_clue = self._placed(place.cwd, place.home, place.is_home_given, int(time.monotonic()))
        if not wildcard:
            if not has_a_clue(path):
                return None
            placed = [each for each in placed if each.clue in path]
        names = [name for name in path.split("/") if name]
        wild = set(filter(has_wildcard, names)) if wildcard else set()
        found = [
            glob
            for _, segments, glob in placed
            if _matches(segments, names, set() if glob.is_exception else wild)
        ]
        return found[0] if found and not any(glob.is_exception for glob in found) else None

    def _place(
        self, cwd: str, home: str, is_home_given: bool, second: int
    ) -> tuple[list[PlacedGlob], Callable[[str], object]]:
        place = Place(cwd, home)
        placed = []
        for glob in self._globs if is_home_given else self._globs + self._in_any_home:
            for start in ["/"] if glob.start == "/" else set(place.destinations(place.absolute(glob.start))):
                start = folded(start) if self._denies else start
                segments = [_Segment(name) for name in start.split("/") if name] + glob.segments
                placed.append(PlacedGlob(max(glob.needle, start, key=len), segments, glob))
        clues = {each.clue for each in placed if not each.glob.is_exception}
        return placed, re.compile("|".join(map(re.escape, sorted(clues)))).search


def globs_for(pattern: str, *, denies: bool) -> Iterator[Glob]:
    if re.search(r"\$(?!HOME\b|\{HOME\})[A-Z{]", pattern):
        raise ConfigError(
            f"{pattern!r} holds a variable, which is not expanded. Use `~`, or write the path out."
        )
    return (Glob(each, denies=denies, written=each) for each in alternatives(pattern))


def _segment(name: str) -> _Segment:
    if name == _ANY_FOLDERS or not _SPECIAL.search(name):
        return _Segment(name)
    return _Segment(name, re.compile(translate(name.replace("[^", "[!"))).match)


def _matches(segments: list[_Segment], names: list[str], wildcards: set[str]) -> bool:
    """Tracks every way to line the two up at once, so there is no backtracking."""
    ends: Sequence[int] = [0]  # how many names the segments so far can account for
    anchored = True
    for text, matches in segments:
        if text == _ANY_FOLDERS:
            ends, anchored = range(ends[0], len(names) + 1), False
            continue
        ends = [
            at + 1
            for at in ends
            if at < len(names)
            and (
                names[at] == text
                or (matches and matches(names[at]))
                or (names[at] in wildcards and _may_expand_to(names[at], text, anchored))
            )
        ]
        if not ends:
            return False
        anchored = True
    return ends[-1] == len(names)


def is_vague(wildcard: str) -> bool:
    """`*` and `*.py` are, and `hooks.*` is not."""
    return not _SPECIFIC.match(wildcard)


def _may_expand_to(wildcard: str, segment: str, anchored: bool) -> bool:
    """`~/.aws/*` surely names `~/.aws/credentials`, but not every `*` names a `**/credentials`."""
    return (anchored or not is_vague(wildcard)) and expands_to(wildcard, _SPECIAL.sub("", segment))
