"""`paths`: judges the files that a tool opens, and those that a shell line names or redirects to."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import partial

from hookbus.chain.errors import ConfigError
from hookbus.chain.event import Event
from hookbus.handlers.allow_deny import (
    OnUnreadable,
    Rules,
    blocks_unreadable,
    cannot_read,
    missing_field,
    rules_option,
)
from hookbus.handlers.context import Context
from hookbus.handlers.options import field_option
from hookbus.handlers.path_globs import Glob, GlobList, globs_for
from hookbus.handlers.path_places import UNKNOWN_FOLDER, Place, normal
from hookbus.handlers.shell_reader import read_field
from hookbus.handlers.shell_reader.files import local_path, named_files
from hookbus.handlers.shell_reader.reading import NamedFile
from hookbus.handlers.shell_reader.words import UNKNOWN, Wildcard, join_path, shown

MAX_PATHS = 5000
MAX_PATH_LENGTH = 4096
MAX_TOTAL_LENGTH = 500_000
_STREAM = re.compile(r"/dev/(?:null|zero|u?random|tty|std(?:in|out|err)|fd/\d+)")
_UNKNOWN_START = re.compile(f"(?:/{UNKNOWN})+(?=/)")


class Paths:
    """Stops a call that names a denied path, or one that is not allowed.

    `deny`: globs of paths to stop, such as `~/.ssh/**`. They win over `allow`.
    `allow`: globs of the only paths to let through.
    `unreadable`: block or allow a shell line whose commands cannot all be told from its text.
    `field`: where the paths are. A shell line in `data.command` is judged too.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        deny: Rules = None,
        allow: Rules = None,
        unreadable: OnUnreadable = "block",
        field: str = "data.paths",
        reason: str | None = None,
    ) -> None:
        if not deny and allow is None:
            raise ConfigError('Give deny or allow, such as deny: ["~/.ssh/**"].')
        self._deny = _glob_list("deny", deny)
        self._allow = None if allow is None else _glob_list("allow", allow)
        self._blocks_unreadable = blocks_unreadable(unreadable)
        self._field = field_option("field", field)
        self._reason = reason

    def __call__(self, event: Event) -> None:
        if objection := next(self._objections(event), None):
            event.stop(self._reason or objection)

    def _objections(self, event: Event) -> Iterator[str]:
        given, line = self._field.get(event), event.data.get("command")
        if given is None and (missing := missing_field(event, self._field, ("read", "write"))):
            yield missing
        files = []
        for path in () if given is None else given if isinstance(given, (list, tuple)) else [given]:
            if not isinstance(path, (str, os.PathLike)) or "\0" in str(path):
                yield f"{self._field} holds something that is not a path. Send paths as text."
            # A search tool may take a glob where others take a path.
            path = local_path(str(path))
            files.append(NamedFile(Wildcard(path) if "*" in path else path, ("",), True))
        readings = [] if line is None else read_field(line)
        for reading in readings:
            files += named_files(reading)
        if files:
            yield from self._judge(files, Place(event.data.get("cwd"), event.data.get("home")))
        if self._blocks_unreadable:
            yield from (cannot_read(each.unreadable) for each in readings if each.unreadable)

    def _judge(self, files: list[NamedFile], place: Place) -> Iterator[str]:
        judged: set[tuple[str, bool, bool]] = set()
        length = 0
        for written, folders, certain in files:
            if len(written) > MAX_PATH_LENGTH:
                if certain:
                    yield f"A path is longer than {MAX_PATH_LENGTH} characters. Shorten it."
                continue
            is_wildcard = isinstance(written, Wildcard)
            for folder in folders:
                path = place.absolute(join_path(folder, written))
                must_be_allowed = certain and folder is folders[0]
                if (key := (path, is_wildcard, must_be_allowed)) in judged:
                    continue
                judged.add(key)
                if len(judged) > MAX_PATHS or (length := length + len(path)) > MAX_TOTAL_LENGTH:
                    yield "The call names too many paths to judge. Split it."
                destinations = _destinations(path, place, is_wildcard)
                if glob := self._denial(destinations, place, is_wildcard):
                    yield f"The path {shown(written)} is denied by `{glob.written}`."
                if must_be_allowed and (refusal := self._refusal(destinations, place)):
                    yield f"The path {shown(written)} {refusal}."

    def _denial(self, destinations: list[str], place: Place, is_wildcard: bool) -> Glob | None:
        as_written = destinations[0]
        guesses = []
        if unknown := _UNKNOWN_START.match(as_written):  # `$DIR/.ssh/id_rsa` may well start at home
            guesses = [normal(start + as_written[unknown.end() :]) for start in (place.home, place.cwd, "")]
        for path in [as_written, *guesses]:
            if glob := self._deny.find(path, place, wildcard=is_wildcard):
                return glob
        return next(filter(None, (self._deny.find(path, place) for path in destinations[1:])), None)

    def _refusal(self, destinations: list[str], place: Place) -> str | None:
        if self._allow is None or _STREAM.fullmatch(destinations[0]):
            return None
        if UNKNOWN in destinations[0].removeprefix(place.cwd + "/") and destinations[0] != place.cwd:
            return "is not known until the command runs; write it out in full"
        if all(self._allow.find(path, place) for path in destinations):
            return None
        if destinations[0].startswith(UNKNOWN_FOLDER):
            return "is relative and the event has no cwd; send one, or an absolute path"
        return "is outside the allowed paths"


def _destinations(path: str, place: Place, is_wildcard: bool) -> list[str]:
    paths = [path, *place.matches_on_disk(path)] if is_wildcard else [path]
    return [destination for each in paths for destination in place.destinations(each)]


def _glob_list(option: str, patterns: Rules) -> GlobList:
    denies = option == "deny"
    globs = rules_option(option, patterns, partial(globs_for, denies=denies))
    if globs and all(glob.is_exception for glob in globs):
        raise ConfigError(f"{option} has only `!` exceptions. Add the pattern that they are exceptions to.")
    return GlobList(globs, denies=denies)
