"""Where a path leads: from the agent's folder and home, and through the links that this machine can see."""

from __future__ import annotations

import os
import posixpath
import re
import time
from functools import lru_cache
from itertools import accumulate, islice, takewhile

from hookbus.handlers.shell.words import ITEM, UNKNOWN, expands_to, has_wildcard, join_path

UNKNOWN_HOME = "/~"
UNKNOWN_FOLDER = f"/{UNKNOWN}" * 16  # deep, so that `..` leaves it as unknown as it was
_DRIVE = re.compile(r"(?:\\\\\?\\|/)?([A-Za-z]):(?=[\\/])")
_DRIVE_IN_BASH = re.compile(r"^(?:/mnt|/cygdrive)?/([A-Za-z])(?=/)")  # as Git Bash, WSL and Cygwin write it
_HOME_IN = re.compile(r"/root(?=/|$)|(?:/[A-Z]:)?/(?:home|Users)/[^/]+")
_MOST_LINKS = 40
_MOST_ENTRIES = 2000


def in_posix_form(path: str) -> str:
    """`C:\\Users\\dev` is `/C:/Users/dev`."""
    if ":" in path and (drive := _DRIVE.match(path)):
        return f"/{drive[1].upper()}:" + path[drive.end() :].replace("\\", "/")
    return path


def normal(path: str) -> str:
    """An absolute path with no `.`, `..` or doubled slash."""
    if "/." in path or "//" in path or path.endswith("/"):
        return posixpath.normpath(path).replace("//", "/")
    return path


def is_within(path: str, folder: str) -> bool:
    """Both paths must have been through `normal`."""
    return path == folder or path.startswith(f"{folder.rstrip('/')}/")


class Place:
    """The agent's surroundings for one event. The worker's own folder and home play no part."""

    def __init__(self, cwd: str, home: str) -> None:
        cwd, home = in_posix_form(cwd), in_posix_form(home)
        self.is_home_given = home.startswith("/")
        if not self.is_home_given:
            home = guess[0] if (guess := _HOME_IN.match(cwd)) else UNKNOWN_HOME
        self.home = normal(home)
        if cwd.startswith("~"):
            cwd = self.home + cwd[1:]
        self.cwd = normal(cwd) if cwd.startswith("/") else UNKNOWN_FOLDER
        self._on_windows = self.cwd[2:3] == ":" or self.home[2:3] == ":"
        self._real_folders = {"": ""}
        self._absent: tuple[str, ...] | None = None
        """The folder on the way to `cwd` that is not on this machine, if there is one."""
        self._entries_left = _MOST_ENTRIES

    def absolute(self, path: str) -> str:
        """With `~` and the folder filled in. `..` stays, since a link before it changes its meaning."""
        if self._on_windows:
            path = path.replace("\\", "/").removeprefix("//?/").removeprefix("//./")
            path = _DRIVE_IN_BASH.sub(r"\1:", path)
        path = in_posix_form(path)
        if path.startswith("/"):
            return path
        if path.startswith((UNKNOWN, ITEM)):
            return f"{UNKNOWN_FOLDER}/{path}"
        if not path.startswith("~"):
            return f"{self.cwd}/{path}"
        user, slash, rest = path[1:].partition("/")
        return self._home_of(user) + slash + rest

    def resolve(self, path: str, folder: str = "") -> str:
        """The normal, absolute form of a path that is written in `folder`. Links are not followed."""
        return normal(self.absolute(join_path(folder, path)))

    def destinations(self, path: str) -> list[str]:
        """An absolute path as it reads, then each path that its links lead to."""
        found = [normal(path)]
        if self._absent is None:
            folders, self._absent = _way_to(self.cwd, int(time.monotonic()))
            self._real_folders.update(folders)
        if path == found[0] and path.startswith(self._absent):
            return found
        for step in (path, found[0]) if ".." in path else found[:1]:  # some tools resolve `..` first
            for _ in range(_MOST_LINKS):
                folder, _, name = step.rstrip("/").rpartition("/")
                step = f"{self._real_folder(folder)}/{name}"
                if step != found[0]:
                    found.append(normal(step))
                if (target := _link_target(step)) is None:
                    break
                step = posixpath.join(posixpath.dirname(step), target)
        return found

    def matches_on_disk(self, wildcard: str) -> list[str]:
        """The files that an absolute wildcard stands for, up to a limit for the whole event."""
        found, is_listed = [""], False
        for segment in normal(wildcard).split("/")[1:]:
            if is_listed:  # `*/dist` leads through no file
                found = list(filter(os.path.isdir, found))
            if is_listed := has_wildcard(segment):
                listed = ((each, name) for each in found for name in self._list(each))
                found = [f"{each}/{name}" for each, name in listed if expands_to(segment, name)]
            else:
                found = [f"{each}/{segment}" for each in found]
        return list(filter(os.path.isdir, found)) if wildcard.endswith("/") else found

    def _home_of(self, user: str) -> str:
        if user == "+":
            return self.cwd
        if not user or user == posixpath.basename(self.home):
            return self.home
        return UNKNOWN_FOLDER if user == "-" else "/root" if user == "root" else f"/home/{user}"

    def _real_folder(self, folder: str) -> str:
        """Like `realpath`, but it looks at each folder once per event, and no deeper than the disk goes."""
        if (known := self._real_folders.get(folder)) is not None:
            return known
        names, written, real = folder.split("/")[1:], "", ""
        for index, name in enumerate(names):
            written += f"/{name}"
            if written not in self._real_folders:
                step = f"{real}/{name}"
                if not _exists(step):
                    self._real_folders[folder] = "/".join([real, *names[index:]])
                    break
                is_plain = name not in ("", ".", "..") and _link_target(step) is None
                self._real_folders[written] = step if is_plain else os.path.realpath(step).rstrip("/")
            real = self._real_folders[written]
        return self._real_folders[folder]

    def _list(self, folder: str) -> list[str]:
        try:
            with os.scandir(folder or "/") as entries:
                names = [entry.name for entry in islice(entries, self._entries_left)]
        except (OSError, ValueError):
            return []
        self._entries_left -= len(names)
        return names


@lru_cache(maxsize=256)
def _way_to(cwd: str, second: int) -> tuple[dict[str, str], tuple[str, ...]]:
    """Each folder down to the working one with its real path, and the first that is not there.

    Nearly every path goes this way, so it is looked up only once a second.
    """
    steps = list(accumulate(f"/{name}" for name in cwd.split("/")[1:65]))
    there = list(takewhile(_exists, steps))
    folders = {step: os.path.realpath(step).rstrip("/") for step in there}
    is_absent = len(there) < len(steps) and all(step == real for step, real in folders.items())
    return folders, (f"{steps[len(there)]}/",) if is_absent else ()


def _exists(path: str) -> bool:
    try:
        return os.access(path, os.F_OK, follow_symlinks=False)
    except ValueError:
        return False


def _link_target(path: str) -> str | None:
    # Here /dev/stdout and /proc/self would lead to the worker's files, not the agent's.
    if path.startswith(("/dev/", "/proc/")) or not _exists(path):
        return None
    try:
        return os.readlink(path)
    except OSError:
        return None
