"""The questions that the hook asks of git. None changes the repository, and each has a deadline."""

from __future__ import annotations

import os
import subprocess
import time


class NoAnswer(Exception):
    """Git is missing, failed or was too slow."""


def checkout_of(path: str) -> str | None:
    """The top folder of the checkout that a real path lies in."""
    while not os.path.lexists(os.path.join(path, ".git")):
        if (parent := os.path.dirname(path)) == path:
            return None
        path = parent
    return path


def uncommitted(checkout: str, deadline: float) -> list[str]:
    """The changed files, and the untracked files and folders that are not ignored."""
    options = "--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules=all"
    return [_whole(checkout, entry[3:]) for entry in _ask(checkout, deadline, "status", "-z", *options)]


def _whole(checkout: str, path: str) -> str:
    return os.path.normpath(os.path.join(checkout, path))


def _ask(folder: str, deadline: float, *words: str) -> list[str]:
    # A repository's settings can name a file monitor, which is a program for git to run.
    command = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    seconds = deadline - time.monotonic()
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=seconds, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise NoAnswer from error
    return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]
