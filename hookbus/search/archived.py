"""Reads results and acts from an archive's files."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence

from hookbus.archive.files import Folder, Line, describe_gap, time_text, unseal
from hookbus.bus.records import entry_time
from hookbus.chain.result import Result
from hookbus.errors import ConfigError
from hookbus.search.acts import Act, ActMatcher
from hookbus.search.filters import Filters, Matcher

_DAY = 86_400
_KIND = re.compile(rb'\{"v": 1, "seq": [0-9]+, "kind": "([a-z]+)"')
_SAME_IN_JSON = re.compile(rb"[\w./@-]+")

Warn = Callable[[str], None]  # is told of whatever makes the answer incomplete


def archived_results(path: str, matcher: Matcher, warn: Warn) -> Iterator[Result]:
    """Oldest first."""
    needles = [needle for needle in matcher.needles if _SAME_IN_JSON.fullmatch(needle)]
    lines = _lines(Folder(path), "result", matcher.filters, needles, warn)
    return filter(matcher.passes, map(Result.from_dict, lines))


def archived_acts(path: str, matcher: ActMatcher, warn: Warn) -> Iterator[Act]:
    """Oldest first."""
    for line in _lines(Folder(path), "act", matcher.filters, [], warn):
        act = {"id": line["entry"], "at": entry_time(line["entry"])}
        if matcher.passes(act := act | {name: line[name] for name in ("actor", "action", "details")}):
            yield act


def _lines(
    folder: Folder, kind: str, filters: Filters, needles: Sequence[bytes], warn: Warn
) -> Iterator[Line]:
    since = _as_text(filters.since or 0)
    until = _as_text(float("inf") if filters.until is None else filters.until)
    last_day = _as_text(float("inf") if filters.until is None else filters.until + _DAY)[:10]
    try:
        if not (days := folder.days()):
            raise ConfigError(f"There is no archive in {folder.path}. Check the path.")
        # An entry from just before midnight can be in the next day's file.
        for day in (day for day in days if since[:10] <= day <= last_day):
            for line in _lines_of_day(folder, day, kind.encode(), needles, warn):
                if line["kind"] == kind:
                    yield line
                elif _is_gap_in(line, kind, since, until):
                    warn(describe_gap(line))
    except OSError as error:
        raise folder.unusable(error) from None


def _lines_of_day(
    folder: Folder, day: str, kind: bytes, needles: Sequence[bytes], warn: Warn
) -> Iterator[Line]:
    """The gaps, and the lines of this kind that hold all the needles."""
    damaged = 0
    for raw in folder.raw_lines(day):
        if not raw.endswith(b"\n"):
            continue  # the archiver is writing it
        found = _KIND.match(raw)
        if found and found[1] != b"gap" and not (found[1] == kind and all(each in raw for each in needles)):
            continue
        if line := unseal(raw):
            yield line
        else:
            damaged += 1
    if damaged:
        check = f"hookbus archive {folder.path} --verify"
        warn(f"Left out {damaged:,} damaged line(s) of {folder.file(day)}. Run `{check}`.")


def _is_gap_in(line: Line, kind: str, since: str, until: str) -> bool:
    is_gap = line["kind"] == "gap" and line["stream"].startswith(kind)
    return bool(is_gap and since <= line["at"] and (line["since"] or "") <= until)


def _as_text(seconds: float) -> str:
    return time_text(min(max(seconds, 0), 2e11))
