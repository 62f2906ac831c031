"""The questions that the hook asks of git. None changes the repository, and each has a deadline."""

from __future__ import annotations

import os
import subprocess
import time

_NAMES_ONLY = ("-z", "--name-only", "--no-renames")


class NoAnswer(Exception):
    """Git is missing, failed or was too slow."""


def checkout_of(path: str) -> str | None:
    """The top of the checkout that a real path lies in. Sandboxes leave empty `.git` folders about."""
    while not any(os.path.isfile(os.path.join(path, name)) for name in (".git", ".git/HEAD")):
        if (parent := os.path.dirname(path)) == path:
            return None
        path = parent
    return path


def uncommitted(checkout: str, deadline: float) -> list[str]:
    """The changed files, and the untracked files and folders that are not ignored."""
    return _status(checkout, checkout, deadline, "--untracked-files=normal", "--ignore-submodules=all")


def changed(checkout: str, folder: str, pathspec: str, deadline: float) -> list[str]:
    """The tracked files that differ from the last commit, among those that a command in `folder` names."""
    return _status(checkout, folder, deadline, "--untracked-files=no", "--", pathspec)


def tracked(checkout: str, deadline: float) -> set[str]:
    return set(_paths(checkout, deadline, "ls-files", "-z"))


def untracked(folder: str, pathspec: str, deadline: float) -> list[str]:
    """Ignored or not. A folder with no tracked file stands for all that is in it."""
    return _paths(folder, deadline, "ls-files", "-z", "--others", "--directory", "--", pathspec)


def is_ignored(checkout: str, folder: str, deadline: float) -> bool:
    """Whether git ignores all that is in the folder."""
    options = "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    return not _paths(checkout, deadline, "ls-files", "-z", *options, "--", f":(literal){folder}")


def tips(checkout: str, deadline: float) -> list[str]:
    """The last commits of the most recent branches and tags."""
    options = "--count=100", "--sort=-committerdate", "--format=%(objectname)"
    return list(dict.fromkeys(_run(checkout, deadline, "for-each-ref", *options).split()))


def branches(checkout: str, deadline: float) -> list[str]:
    return _run(checkout, deadline, "for-each-ref", "--format=%(refname)", "refs/heads").split()


def only_on(checkout: str, branch: str, deadline: float) -> tuple[dict[str, int], list[str]]:
    """The commits that no other branch holds, each with its time, and the files that they change."""
    which = branch, "--not", f"--exclude={branch.removeprefix('refs/heads/')}", "--branches", "--remotes"
    paths = _paths(checkout, deadline, "log", "--format=", *_NAMES_ONLY, *which, "--")
    return _commits(checkout, deadline, *which), paths


def last_stash(checkout: str, deadline: float) -> tuple[dict[str, int], list[str]]:
    """Its commit with its time, and the files that it holds."""
    paths = _paths(checkout, deadline, "stash", "show", *_NAMES_ONLY, "--include-untracked")
    return _commits(checkout, deadline, "-1", "refs/stash"), paths


def first_in(checkout: str, commits: list[str], files: list[str], deadline: float) -> str | None:
    """The first of the files that one of the commits holds."""
    pairs = [(commit, file) for file in files[:50] if "\n" not in file for commit in commits]
    names = [f"{commit}:{os.path.relpath(file, checkout).replace(os.sep, '/')}\n" for commit, file in pairs]
    kinds = _run(checkout, deadline, "cat-file", "--batch-check=%(objecttype)", stdin="".join(names))
    found = (file for (_, file), kind in zip(pairs, kinds.split("\n"), strict=False) if kind == "blob")
    return next(found, None)


def _commits(checkout: str, deadline: float, *which: str) -> dict[str, int]:
    lines = _run(checkout, deadline, "rev-list", "--timestamp", *which, "--").splitlines()
    return {commit: int(seconds) for seconds, commit in map(str.split, lines)}


def _status(checkout: str, folder: str, deadline: float, *options: str) -> list[str]:
    entries = _run(folder, deadline, "status", "-z", "--porcelain", "--no-renames", *options).split("\0")
    return [os.path.normpath(os.path.join(checkout, entry[3:])) for entry in entries if entry]


def _paths(folder: str, deadline: float, *words: str) -> list[str]:
    paths = _run(folder, deadline, *words).split("\0")
    return [os.path.normpath(os.path.join(folder, path)) for path in paths if path]


def _run(folder: str, deadline: float, *words: str, stdin: str = "") -> str:
    # A repository's settings can name a file monitor, which is a program for git to run.
    command = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    given, seconds = os.fsencode(stdin), deadline - time.monotonic()
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=seconds, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise NoAnswer from error
    return os.fsdecode(done.stdout)
