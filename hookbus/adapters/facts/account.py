"""A session's account of what is not its own: what was on disk at its start, and what a person did since.

It is two files. `NAME.account` is written once: a checksum, then JSON. `NAME.journal` gains a line of JSON
for each later note. The session's start is the account file's change time, which no program can set back.
So an account that is lost, damaged or rewritten is taken anew, and then more counts as older, never less.
"""

from __future__ import annotations

import json
import math
import os
import stat
import sys
import time
import zlib
from collections import deque
from contextlib import suppress
from typing import Any

from hookbus.adapters.facts import git

VERSION = 1
MOST_ENTRIES = 50_000
MOST_SESSIONS = 200
_MOST_CHECKOUTS = 16
_MOST_JOURNAL_BYTES = 1 << 20
_LISTING_SECONDS, _GIT_SECONDS = 0.7, 2.0
_NOT_LISTED = frozenset([".git", ".tox", ".venv", "__pycache__", "node_modules"])

Listing = dict[str, dict[str, int]]
"""By folder, the inode of each name in it."""


class Account:
    def __init__(self, stem: str, saved: dict[str, Any]) -> None:
        self._journal = f"{stem}.journal"
        self.start = os.stat(f"{stem}.account").st_ctime_ns
        self.project: str = saved["project"]
        self.listing: Listing = saved["listing"]
        self.checkouts: list[str] = saved["checkouts"]
        """Those whose state git told in time."""
        self.commits: list[str] = saved["commits"]
        """The tips of the project's branches."""
        self.branches: list[str] | None = saved.get("branches")
        """None if git did not tell."""
        self.uncommitted: set[str] = set(saved["uncommitted"])
        """A person's changed files, and their untracked files and folders that are not ignored."""
        self.pauses: list[tuple[int, int]] = []
        """The times between the agent's turns."""
        self.moved: set[str] = set()
        """Where the session has moved older files to."""
        with open(self._journal, encoding="utf-8") as journal:
            for line in journal:
                self._apply(json.loads(line))

    @classmethod
    def open(cls, stem: str, cwd: str) -> Account:
        with suppress(OSError, ValueError, KeyError, TypeError):
            with open(f"{stem}.account", "rb") as file:
                checksum, text = int(file.readline()), file.read()
            is_sound = (
                checksum == zlib.crc32(text) and os.path.getsize(f"{stem}.journal") < _MOST_JOURNAL_BYTES
            )
            if is_sound and (saved := json.loads(text))["version"] == VERSION:
                return cls(stem, saved)
        return cls.take(stem, cwd)

    @classmethod
    def take(cls, stem: str, cwd: str) -> Account:
        """Start the session now."""
        os.makedirs(os.path.dirname(stem), mode=0o700, exist_ok=True)
        _remove_oldest(os.path.dirname(stem))
        with open(draft := f"{stem}.{os.getpid()}", "wb") as file:
            saved = _describe(os.path.realpath(cwd))
            text = json.dumps(saved).encode()
            file.write(b"%d\n%s" % (zlib.crc32(text), text))
        os.replace(draft, f"{stem}.account")
        open(f"{stem}.journal", "wb").close()
        return cls(stem, saved)

    def note_pause(self) -> None:
        """What changed since the agent's last call ended was changed by someone else."""
        since = os.stat(self._journal).st_mtime_ns
        changed = []
        for path in _uncommitted(self.checkouts)[1]:
            with suppress(OSError):
                if path not in self.uncommitted and os.lstat(path).st_mtime_ns > since:
                    changed.append(path)
        os.utime(self._journal)  # to read the clock that stamps files
        self._note({"pause": [since, os.stat(self._journal).st_mtime_ns], "uncommitted": changed})

    def note_moved(self, path: str, *, is_only_copy: bool) -> None:
        if path not in self.moved:
            self._note({"moved": [path], "uncommitted": [path] * is_only_copy})

    def was_moved(self, path: str) -> bool:
        return _lies_in(path, self.moved)

    def is_uncommitted(self, path: str) -> bool:
        return _lies_in(path, self.uncommitted)

    def is_older(self, path: str) -> bool:
        """Whether a real path that exists is not the session's own."""
        folder, name = os.path.split(path)
        if path == self.project or name in self.listing.get(folder, ()) or self.was_moved(path):
            return True
        status = os.lstat(path)
        if status.st_ctime_ns < self.start:
            return True
        is_folder, born = stat.S_ISDIR(status.st_mode), _birth(path)
        times = [born or status.st_ctime_ns] if is_folder else [born or 0, status.st_mtime_ns]
        if any(since < time < until for since, until in self.pauses for time in times):
            return True
        if not is_folder and status.st_nlink > 1:  # `git clone` and package managers link older files
            return False
        if born:
            return born < self.start
        # A copy can have an old time too. Inside the project, its inode tells it from a file that was moved.
        is_old = min(status.st_mtime_ns, getattr(status, "st_birthtime", math.inf) * 1e9) < self.start
        is_outside = not _lies_in(path, {self.project})
        return is_old and (
            is_outside or any(status.st_ino in each.values() for each in self.listing.values())
        )

    def is_own_commit(self, commit: str, seconds: int) -> bool:
        is_in_a_pause = any(since < seconds * 10**9 < until for since, until in self.pauses)
        return commit not in self.commits and seconds >= self.start // 10**9 and not is_in_a_pause

    def _note(self, note: dict[str, Any]) -> None:
        self._apply(note)
        with open(self._journal, "a", encoding="utf-8") as journal:
            journal.write(json.dumps(note) + "\n")

    def _apply(self, note: dict[str, Any]) -> None:
        if "pause" in note:
            since, until = note["pause"]
            self.pauses.append((since, until))
        self.uncommitted.update(note.get("uncommitted", ()))
        self.moved.update(note.get("moved", ()))


def _describe(cwd: str) -> dict[str, Any]:
    home = os.path.realpath(os.path.expanduser("~"))
    checkout = git.checkout_of(cwd)
    project = checkout if checkout and checkout != home else cwd
    # Listing a home folder would make macOS ask for permission to read Documents and Desktop.
    listing = {} if project in (home, os.path.dirname(project)) else _list(project)
    nested = [folder for folder, names in listing.items() if ".git" in names and folder != checkout]
    checkouts, uncommitted = _uncommitted([*filter(None, [checkout]), *nested][:_MOST_CHECKOUTS])
    found = {"project": project, "listing": listing, "checkouts": checkouts, "uncommitted": uncommitted}
    commits: list[str] = []
    branches, deadline = None, time.monotonic() + _GIT_SECONDS
    with suppress(git.NoAnswer):
        if project in checkouts:
            commits = git.tips(project, deadline)
            branches = git.branches(project, deadline)
    return {"version": VERSION, **found, "commits": commits, "branches": branches}


def _lies_in(path: str, paths: set[str]) -> bool:
    while path not in paths:
        if (parent := os.path.dirname(path)) == path:
            return False
        path = parent
    return True


def _birth(path: str) -> int | None:
    """When a file was made, where Linux records that. Neither a move nor a copy can disguise it."""
    if sys.platform != "linux":
        return None
    import ctypes  # `os.stat` does not tell it
    import struct

    here, no_follow, birth_time, answer = -100, 0x100, 0x800, ctypes.create_string_buffer(256)
    statx = getattr(ctypes.CDLL(None), "statx", None)
    if not statx or statx(here, os.fsencode(path), no_follow, birth_time, answer):
        return None
    known, seconds, nanoseconds = struct.unpack_from("I76xqI", answer)
    return seconds * 10**9 + nanoseconds if known & birth_time else None


def _list(project: str) -> Listing:
    """Breadth first, so that a large project loses only its deepest folders to the limits."""
    listing: Listing = {}
    waiting, room, deadline = deque([project]), MOST_ENTRIES, time.monotonic() + _LISTING_SECONDS
    while waiting and time.monotonic() < deadline:
        folder, names = waiting.popleft(), {}
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if (room := room - 1) < 0:
                    return listing
                names[entry.name] = entry.inode()
                if entry.name not in _NOT_LISTED and entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
            listing[folder] = names
    return listing


def _uncommitted(checkouts: list[str]) -> tuple[list[str], list[str]]:
    """The checkouts that git told about in time, and what it told."""
    answered, paths, deadline = [], [], time.monotonic() + _GIT_SECONDS
    for checkout in checkouts:
        with suppress(git.NoAnswer):
            paths += git.uncommitted(checkout, deadline)
            answered.append(checkout)
    return answered, paths


def _remove_oldest(folder: str) -> None:
    """Keeps the files of the sessions that were active last."""
    with suppress(OSError):  # another session may be doing the same
        files = sorted(os.scandir(folder), key=lambda file: file.stat().st_ctime_ns, reverse=True)
        kept = list(dict.fromkeys(file.name.partition(".")[0] for file in files))[: MOST_SESSIONS - 1]
        for file in files:
            if file.name.partition(".")[0] not in kept:
                os.remove(file.path)
