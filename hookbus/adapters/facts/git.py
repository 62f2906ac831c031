"""The questions that the hook asks of git. None changes the repository, and each has a deadline."""

from __future__ import annotations

import os
import subprocess
import time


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
    options = "--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules=all"
    return [_whole(checkout, entry[3:]) for entry in _ask(checkout, deadline, "status", "-z", *options)]


def changed(checkout: str, folder: str, pathspec: str, deadline: float) -> list[str]:
    """The tracked files that differ from the last commit, among those that a command in `folder` names."""
    options = "--porcelain", "--no-renames", "--untracked-files=no"
    entries = _ask(folder, deadline, "status", "-z", *options, "--", pathspec)
    return [_whole(checkout, entry[3:]) for entry in entries]


def tracked(checkout: str, deadline: float) -> set[str]:
    return {_whole(checkout, path) for path in _ask(checkout, deadline, "ls-files", "-z")}


def untracked(folder: str, pathspec: str, deadline: float) -> list[str]:
    """Ignored or not. A folder with no tracked file stands for all that is in it."""
    entries = _ask(folder, deadline, "ls-files", "-z", "--others", "--directory", "--", pathspec)
    return [_whole(folder, path) for path in entries]


def is_ignored(checkout: str, folder: str, deadline: float) -> bool:
    """Whether git ignores all that is in the folder."""
    options = "--others", "--exclude-standard", "--directory", "--no-empty-directory"
    return not _ask(checkout, deadline, "ls-files", "-z", *options, "--", f":(literal){folder}")


def tips(checkout: str, deadline: float) -> list[str]:
    """The last commits of the most recent branches and tags."""
    options = "--count=100", "--sort=-committerdate", "--format=%(objectname)"
    return list(dict.fromkeys("".join(_ask(checkout, deadline, "for-each-ref", *options)).split()))


def branches(checkout: str, deadline: float) -> list[str]:
    return "".join(_ask(checkout, deadline, "for-each-ref", "--format=%(refname)", "refs/heads")).split()


def only_on(checkout: str, branch: str, deadline: float) -> tuple[dict[str, int], list[str]]:
    """The commits that no other branch holds, each with its time, and the files that they change."""
    others = f"--exclude={branch.removeprefix('refs/heads/')}", "--branches", "--remotes"
    paths = _ask(
        checkout,
        deadline,
        "log",
        "-z",
        "--format=",
        "--name-only",
        "--no-renames",
        branch,
        "--not",
        *others,
        "--",
    )
    return _commits(checkout, deadline, branch, "--not", *others), [_whole(checkout, path) for path in paths]


def last_stash(checkout: str, deadline: float) -> tuple[dict[str, int], list[str]]:
    """Its commit with its time, and the files that it holds."""
    paths = _ask(
        checkout, deadline, "stash", "show", "-z", "--name-only", "--no-renames", "--include-untracked"
    )
    return _commits(checkout, deadline, "-1", "refs/stash"), [_whole(checkout, path) for path in paths]


def _commits(checkout: str, deadline: float, *which: str) -> dict[str, int]:
    lines = "".join(_ask(checkout, deadline, "rev-list", "--timestamp", *which, "--")).splitlines()
    return {commit: int(seconds) for seconds, commit in map(str.split, lines)}


def first_in(checkout: str, commits: list[str], files: list[str], deadline: float) -> str | None:
    """The first of the files that one of the commits holds."""
    pairs = [(commit, file) for file in files[:50] if "\n" not in file for commit in commits]
    names = "".join(
        f"{commit}:{os.path.relpath(file, checkout).replace(os.sep, '/')}\n" for commit, file in pairs
    )
    answers = "".join(_ask(checkout, deadline, "cat-file", "--batch-check=%(objecttype)", fed=names)).split(
        "\n"
    )
    return next((file for (_, file), answer in zip(pairs, answers, strict=False) if answer == "blob"), None)


def _whole(checkout: str, path: str) -> str:
    return os.path.normpath(os.path.join(checkout, path))


def _ask(folder: str, deadline: float, *words: str, fed: str = "") -> list[str]:
    # A repository's settings can name a file monitor, which is a program for git to run.
    command = ["git", "-C", folder, "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    seconds = deadline - time.monotonic()
    try:
        done = subprocess.run(
            command, input=os.fsencode(fed), capture_output=True, timeout=seconds, check=True
        )
    except (OSError, subprocess.SubprocessError) as error:
        raise NoAnswer from error
    return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]
