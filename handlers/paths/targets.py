"""The paths that one event names, and where each of them leads."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from hookbus.chain.event import Event
from hookbus.errors import ConfigError, HandlerError
from hookbus.handlers.shell.commands import NamedFile
from hookbus.handlers.shell.files import local_path, named_files
from hookbus.handlers.shell.places import Place
from hookbus.handlers.shell.reader import is_powershell, read_field
from hookbus.handlers.shell.words import TMPDIR, UNKNOWN, NamePattern, Wildcard, alternatives, join_path

MAX_PATHS = 5000
MAX_PATH_LENGTH = 4096
MAX_TOTAL_LENGTH = 500_000
_SHORT_NAME = re.compile(r"/(\w{1,6})~\d(?=/|$)")  # on Windows, `SSH~1` is `.ssh`
_TOO_MANY = "The call names too many paths to judge. Split it."


class BadPaths(HandlerError):
    """The paths cannot be judged. The message is a reason for the caller."""


class PathTarget(NamedTuple):
    file: NamedFile
    path: str
    """Absolute and normal."""
    others: list[str]
    """Where its links lead and, for a wildcard, the files on disk that it matches."""
    folder: str
    """The one of the file's `folders` that the path starts from."""

    @property
    def written(self) -> str:
        return self.file.path

    @property
    def after_failed_cd(self) -> bool:
        return self.folder != self.file.folders[0]


class PathTargets(NamedTuple):
    place: Place
    targets: list[PathTarget]
    unreadable: str | None


def targets_of(event: Event, given: object) -> PathTargets:
    """For the paths `given` and the event's shell line. Hooks that judge the same event share the work."""
    paths = () if given is None else given if isinstance(given, (list, tuple)) else (given,)
    for path in paths:
        if not isinstance(path, (str, os.PathLike)) or "\0" in str(path):
            raise BadPaths("One of the paths is not text, or holds a NUL. Send each path as a string.")
    data = event.data
    line, cwd, home = data.get("command"), str(data.get("cwd", "")), str(data.get("home", ""))
    find = _find_targets if line is None or isinstance(line, str) else _find_targets.__wrapped__
    # Links change, so what was seen on disk holds only for this event, and only for a second.
    kind = str(data.get("kind"))
    moment = (event.occurrence, int(time.monotonic()))
    return find(tuple(map(str, paths)), kind, line, is_powershell(data), cwd, home, moment)


@lru_cache(maxsize=16)
def _find_targets(
    paths: tuple[str, ...],
    kind: str,
    line: object,
    in_powershell: bool,
    cwd: str,
    home: str,
    moment: object,
) -> PathTargets:
    named = (file for path in paths for file in _files_for(local_path(path), kind))
    files = list(islice(named, 2 * MAX_PATHS))
    if next(named, None):
        raise BadPaths(_TOO_MANY)
    unreadable = None
    for reading in () if line is None else read_field(line, in_powershell):
        files += named_files(reading)
        unreadable = unreadable or reading.unreadable
    place = Place(cwd, home)
    return PathTargets(place, _follow(files, place), unreadable)


def _files_for(path: str, kind: str) -> Iterator[NamedFile]:
    """A search tool may take a glob where others take a path."""
    reads = kind == "read"
    written = NamePattern(path) if "*" in path else path
    yield NamedFile(written, ("",), True, reads, only_written=kind == "write")
    if reads and ("{" in path or "?" in path) and len(path) <= MAX_PATH_LENGTH:
        try:
            patterns = alternatives(path)
        except ConfigError:
            raise BadPaths("A glob stands for too many patterns. Use fewer braces.") from None
        for each in patterns:
            yield NamedFile(NamePattern(each) if "*" in each or "?" in each else each, ("",), False, reads)


def _follow(files: list[NamedFile], place: Place) -> list[PathTarget]:
    targets: dict[tuple[object, ...], PathTarget] = {}
    length = 0
    for file in files:
        if len(written := file.path) > MAX_PATH_LENGTH:
            if file.certain:
                raise BadPaths(f"A path is longer than {MAX_PATH_LENGTH} characters. Shorten it.")
            continue
        for folder in file.folders:
            absolute = place.absolute(join_path(folder, written).replace(TMPDIR, UNKNOWN))
            if (key := (absolute, type(written), folder == file.folders[0], *file[2:])) not in targets:
                length += len(absolute)
                if len(targets) >= MAX_PATHS or length > MAX_TOTAL_LENGTH:
                    raise BadPaths(_TOO_MANY)
                path, *others = place.destinations(absolute)
                if "~" in path and (long_names := _SHORT_NAME.sub(r"/.\1", path)) != path:
                    others.append(long_names)
                if type(written) is Wildcard:
                    matches = place.matches_on_disk(absolute)
                    others += [each for match in matches for each in place.destinations(match)]
                targets[key] = PathTarget(file, path, others, folder)
    return list(targets.values())
