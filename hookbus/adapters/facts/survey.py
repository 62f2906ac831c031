"""Looks at what a shell line would delete or discard, and says whose work that is."""

from __future__ import annotations

import glob
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from itertools import chain, islice, starmap
from typing import Any, NamedTuple

from hookbus.adapters.facts import git
from hookbus.adapters.facts.account import Account
from hookbus.handlers.shell import losses
from hookbus.handlers.shell.commands import Command, NamedFile, Reading
from hookbus.handlers.shell.files import copy_by, named_files, only_reads
from hookbus.handlers.shell.listings import Entry, name_filters
from hookbus.handlers.shell.losses import Target
from hookbus.handlers.shell.places import Place
from hookbus.handlers.shell.reader import is_powershell, read_field
from hookbus.handlers.shell.words import MARKS, TEMPORARY, TMPDIR, has_unknown, has_wildcard, join_path

SECONDS = 2.0
MOST_TARGETS = 200
_TEMPORARY_FOLDERS = ("/tmp", "/var/tmp", "/dev/shm")
_FRESH_FOLDER = "/tmp/tmp.XXXXXXXXXX"  # stands for whatever `mktemp` will make
_UP_TO_DOTS = re.compile(r"[^*?]*/\.\.(?=/|$)")
_MARKS_OF_OUTPUT = ("CACHEDIR.TAG", "pyvenv.cfg", "CMakeCache.txt")
_MARKS_OF_SOURCE = (".git", "CMakeLists.txt", "pyproject.toml", "setup.py")
_PLACE_HOLDERS = (".gitignore", ".gitkeep", ".keep")
_ENV_FILE = re.compile(r"\.env(?:\.[\w.]+)?$")
_IN_SETTINGS = re.compile(r"[\\/]\.\w+[\\/][^\\/]*$")
_BYTECODE = re.compile(r"__pycache__|\*\.py(?:[co]|\[co\])")
_COMPILED_PROGRAM = (b"\x7fELF", b"\xcf\xfa\xed\xfe")


class Loss(NamedTuple):
    kind: str
    example: str = ""


class _OutOfTime(Exception):
    pass


def facts_for(data: dict[str, Any], account: Account) -> dict[str, Any] | None:
    survey = Survey(account, Place(data["cwd"], data["home"]))
    found: Iterator[dict[str, str]]
    if "command" in data:
        found = chain.from_iterable(map(survey.facts, read_field(data["command"], is_powershell(data))))
    else:
        found = survey.env_files([NamedFile(path, ("",), True, only_written=True) for path in data["paths"]])
    facts = list(islice(found, MOST_TARGETS + 1))
    # A list that is cut short could hide a loss, so then there are no facts at all.
    return {"version": losses.FACTS_VERSION, "targets": facts} if 0 < len(facts) <= MOST_TARGETS else None


class Survey:
    """Takes a line's commands in order, since one may move what the next deletes."""

    def __init__(self, account: Account, place: Place) -> None:
        self._account, self._place = account, place
        self._deadline = time.monotonic() + SECONDS
        self._home = os.path.realpath(os.path.expanduser("~"))
        given = filter(None, map(os.environ.get, ("TMPDIR", "TEMP")))
        self._temporary = {os.path.realpath(folder) for folder in (*_TEMPORARY_FOLDERS, *given)}
        self._earlier_names: set[str] = set()
        self._new_folders: set[str | None] = {_FRESH_FOLDER}
        self._makes_a_checkout = self._changes_branches = False
        self._arriving: dict[str, Loss] = {}
        """Where this line moves or links older files to."""
        self._tracked = cache(lambda checkout: git.tracked(checkout, self._deadline))
        self._source_folders = cache(self._folders_with_tracked_files)
        self._is_output = cache(self._is_output_folder)

    def facts(self, reading: Reading) -> Iterator[dict[str, str]]:
        for command in reading.commands:
            if not command.elsewhere:
                yield from self._facts_of(command)
        if not any(command.elsewhere for command in reading.commands):
            yield from self.env_files(named_files(reading))

    def env_files(self, files: Iterable[NamedFile]) -> Iterator[dict[str, str]]:
        """A session may write a `.env` of its own, though not one that an agent loads from its settings."""
        for file in files:
            if not (file.only_written and _ENV_FILE.search(file.path)) or has_wildcard(file.path):
                continue
            path = self._located(file.path, file.folders)
            if path and not _IN_SETTINGS.search(path := _real(path)):
                is_own = not (os.path.lexists(path) and self._account.is_older(path))
                is_near = _is_within(path, self._account.project) or self._is_scratch(path)
                loss = None if is_own and is_near else Loss("older", path)
                yield self._fact("overwrite", join_path(file.folders[0], file.path), loss)

    def _facts_of(self, command: Command) -> Iterator[dict[str, str]]:
        for target in losses.targets_of(command):
            if (path := self._located(target.path, target.folders)) is not None:
                yield self._fact(target.act, target.key, self._loss(target, path))
        if copy_by(command) and (path := self._located(made := command.sorted.operands[1], command.folders)):
            loss = Loss("older", path) if os.path.lexists(path) else None
            yield self._fact("overwrite", join_path(command.folders[0], made), loss)
        is_git_mv = command.name == "git" and command.sorted.operands[:1] == ["mv"]
        if command.name in ("mv", "ln") or is_git_mv or command.sorted.has("--remove-source-files"):
            self._follow_move(command)
        if command.name == "mkdir":
            self._new_folders.update(self._located(word, command.folders) for word in command.sorted.operands)
        if command.name not in ("cd", "pushd", "rm", "echo") and not only_reads(command):
            words = (word.rstrip("/").removesuffix(".git") for word in command.arguments)
            self._earlier_names.update(name for word in words for name in word.split("/"))
        if command.name == "git" and command.sorted.operands[:1] in (["clone"], ["init"], ["worktree"]):
            self._makes_a_checkout = True
        if command.name == "git" and ("commit" in command.arguments or command.sorted.has("--move")):
            self._changes_branches = True

    def _fact(self, act: str, path: str, loss: Loss | None) -> dict[str, str]:
        fact = {"act": act, "path": path, "loses": loss.kind if loss else "nothing"}
        if loss and loss.example:
            example = loss.example.removeprefix(self._account.project + os.sep)
            fact["example"] = example.encode(errors="replace").decode()
        return fact

    def _loss(self, target: Target, path: str) -> Loss | None:
        try:
            if target.act == "delete":
                return self._deleted(target, path)
            return self._undone(target)
        except (_OutOfTime, git.NoAnswer, OSError):
            return Loss("unknown")

    # Where a word leads

    def _located(self, word: str, folders: tuple[str, ...]) -> str | None:
        """An absolute path or wildcard. None if that cannot be told before the line runs."""
        word = _filled_in(word)
        name = word.rpartition("/")[2]
        if not has_unknown(name[:1]):  # `trial-$$` is some `trial-*`
            word = word.removesuffix(name) + MARKS.sub("*", name)
        folder = next((each for each in folders if self._can_be_entered(each)), folders[0])
        whole = join_path(_filled_in(folder), word)
        return None if has_unknown(whole) else self._on_disk(whole)

    def _on_disk(self, path: str) -> str:
        path = self._place.absolute(path)
        path = path[1:] if path[2:3] == ":" else path  # `/C:/Users`
        # `new/../notes` is not there until the line has made `new`.
        found = _UP_TO_DOTS.match(path)
        return os.path.realpath(found[0]) + path[found.end() :] if found else path

    def _can_be_entered(self, folder: str) -> bool:
        """If it is not there, an earlier command that names it may have made it."""
        name = folder.rstrip("/").rpartition("/")[2]
        return has_unknown(folder) or os.path.isdir(self._on_disk(folder)) or name in self._earlier_names

    def _matches(self, path: str) -> Iterator[str]:
        if not has_wildcard(path) or os.path.lexists(path):
            yield from filter(os.path.lexists, [path])
            return
        # Brackets in the name of the working folder are no wildcard.
        start = max((each for each in _parents(path) if os.path.isdir(each)), key=len, default="")
        pattern = glob.escape(start) + path[len(start) :].replace("[^", "[!")
        for match in glob.iglob(pattern, recursive=True):
            self._check_time()
            yield match

    def _follow_move(self, command: Command) -> None:
        arguments, is_git = command.sorted, command.name == "git"
        folders = losses.git_folders(command) if is_git else command.folders
        words = arguments.operands[is_git:] + arguments.values("--target-directory")
        if len(words) < 2 or not (destination := self._located(words[-1], folders)):
            return
        for word in words[:-1]:
            if not (pattern := self._located(word, folders)):
                continue
            if loss := self._arriving.pop(_real(pattern), None):
                self._arriving[self._arrival(pattern, destination)] = loss
            with suppress(_OutOfTime, git.NoAnswer, OSError):
                for source in map(_real, self._matches(pattern)):
                    is_merged = command.name == "rsync" and word.endswith("/")
                    arrival = _real(destination) if is_merged else self._arrival(source, destination)
                    self._note_move(source, arrival, is_link=command.name == "ln")

    def _arrival(self, source: str, destination: str) -> str:
        is_into = os.path.isdir(destination) or destination.endswith("/") or destination in self._new_folders
        return _real(os.path.join(destination, os.path.basename(source)) if is_into else destination)

    def _note_move(self, source: str, arrival: str, *, is_link: bool) -> None:
        if loss := self._lost_with(source):
            if is_link:  # only `link/` and `link/*` lead through it
                self._arriving[os.path.join(arrival, "")] = loss
            else:
                self._arriving[arrival] = loss
                self._account.note_moved(arrival, is_only_copy=self._is_only_copy(source))

    # Deletes

    def _deleted(self, target: Target, path: str) -> Loss | None:
        is_named = not target.search and (not has_wildcard(path) or os.path.isfile(path))
        if target.recursive or not is_named:
            for arrival, loss in self._arriving.items():
                if _overlap(_real(path), arrival, through=path.endswith("/") or has_wildcard(path)):
                    return loss
        if os.path.dirname(_real(path)) in self._temporary and os.path.basename(path) in ("*", ".*"):
            return Loss("older", os.path.dirname(path))  # all of a temporary folder is not one program's
        if target.search and (names := target.search.names()) and all(map(_BYTECODE.fullmatch, names)):
            return None  # not worth a walk through the whole project
        for file in self._picked(target, path):
            if os.path.isdir(file) and not os.path.islink(file):
                lost = self._lost_with(file, target) if target.recursive else None
            elif is_named:
                lost = Loss("older", file) if self._is_only_copy(file) else None
            else:
                lost = self._lost_with(file)
            if lost:
                return lost
        return None

    def _picked(self, target: Target, path: str) -> Iterator[str]:
        """The real paths that the command is given, or finds."""
        filters = list(name_filters(target.listing))
        for match in self._matches(path):
            written = target.path if match == path else match[max(len(path) - len(target.path), 0) :]
            if not target.search:
                if all(passes(written) for passes in filters):
                    yield _real(match)
                continue
            waiting = [(_real(match), written, 0)]
            while waiting:
                self._check_time()
                real, printed, depth = waiting.pop()
                mode, names = os.lstat(real).st_mode, []
                if is_folder := stat.S_ISDIR(mode):
                    with suppress(PermissionError):
                        names = os.listdir(real)
                kind = "d" if is_folder else "l" if stat.S_ISLNK(mode) else "f"
                is_empty = not names if is_folder else kind == "f" and not os.path.getsize(real)
                is_picked, is_pruned = target.search.visit(Entry(printed, kind, is_empty))
                if (
                    is_picked
                    and depth >= target.search.least_depth
                    and all(each(printed) for each in filters)
                ):
                    yield real
                    is_pruned |= target.recursive
                if names and not is_pruned and depth < target.search.most_depth and not self._is_output(real):
                    waiting += [
                        (os.path.join(real, name), f"{printed.rstrip('/')}/{name}", depth + 1)
                        for name in names
                    ]

    def _lost_with(self, path: str, target: Target | None = None) -> Loss | None:
        """The first thing in a folder, or the file itself, that is neither the session's nor a tool's."""
        account = self._account
        for moved in account.moved:
            if _is_within(moved, path) and os.path.lexists(moved):
                return Loss("older", moved)
        if self._lies_in_output(path):
            return None
        is_scratch, is_new = self._is_scratch(path), not account.is_older(path)
        if not (is_new or is_scratch or _is_within(path, account.project) or git.checkout_of(path)):
            return Loss("older", path)
        mirror = target and target.mirror and self._located(target.mirror, target.folders)
        checkout, newly_tracked = self._older_checkout(path), []
        try:
            for file in self._files_in(path):
                if mirror and os.path.lexists(mirror + "/" + os.path.relpath(file, path)):
                    continue
                is_tracked = checkout is not None and file in self._tracked(checkout)
                if os.path.basename(file) == ".git":
                    if account.is_older(file):
                        return Loss("older", file)
                elif (is_scratch and not is_new) or (not is_tracked and _is_compiled(file)):
                    continue
                elif account.is_older(file):
                    return Loss("tracked" if is_tracked else "older", file)
                elif is_tracked:
                    newly_tracked.append(file)
        except _OutOfTime:
            if not (is_new or is_scratch):
                raise
        # A change of branch writes files that are new on disk, and yet are not the session's.
        if checkout and newly_tracked:
            commits = account.commits if checkout == account.project else ["HEAD"]
            if older := git.first_in(checkout, commits, newly_tracked, self._deadline):
                return Loss("tracked", older)
        return None

    def _files_in(self, path: str) -> Iterator[str]:
        """Leaves out build output, and takes a `.git` folder for one file."""
        waiting = [path]
        while waiting:
            self._check_time()
            path = waiting.pop()
            if os.path.islink(path) or not os.path.isdir(path) or os.path.basename(path) == ".git":
                yield path
            elif not self._is_output(path):
                waiting += [os.path.join(path, name) for name in sorted(os.listdir(path), reverse=True)]

    def _is_only_copy(self, file: str) -> bool:
        """Whether deleting one file by its name loses what git cannot bring back."""
        is_leftover = losses.LEFTOVER.fullmatch(os.path.basename(file)) and not file.endswith(".bak")
        if is_leftover or os.path.islink(file) or _is_compiled(file):
            return False
        if self._account.is_uncommitted(file):
            return self._account.is_older(file) and not self._lies_in_output(file)
        if self._is_scratch(file) or self._lies_in_output(file) or self._account.was_moved(file):
            return False
        checkout = self._older_checkout(file)
        return self._account.is_older(file) and not (checkout and file in self._tracked(checkout))

    def _is_scratch(self, path: str) -> bool:
        """In a temporary folder, and neither the project, the home nor another checkout that lives there."""
        around = (each for each in self._temporary if _is_within(os.path.dirname(path), each))
        folder = max(around, key=len, default=None)
        if folder is None or self._older_checkout(path):
            return False
        own = (each for each in (self._account.project, self._home) if not _is_within(folder, each))
        return not any(_is_within(path, each) or _is_within(each, path) for each in own)

    def _lies_in_output(self, path: str) -> bool:
        top = git.checkout_of(path) or self._account.project
        if _is_within(self._account.project, path):
            return False
        if losses.is_shared_cache(path, self._home) and not _is_within(path, self._account.project):
            return True
        folders = [each for each in _parents(path) if each != top and _is_within(each, top)]
        return any(map(self._is_output, [*folders, path]))

    def _is_output_folder(self, folder: str) -> bool:
        """By its name or a tool's mark in it, as long as git does not take it for source."""
        name, project = os.path.basename(folder), self._account.project
        if not os.path.isdir(folder) or _holds(folder, (".git",)) or _is_within(project, folder):
            return False
        is_marked = _holds(folder, _MARKS_OF_OUTPUT) and not _holds(folder, _MARKS_OF_SOURCE)
        is_sure = is_marked or losses.CACHE.fullmatch(name)
        is_usual = losses.USUAL_OUTPUT.fullmatch(name)
        if not (is_sure or is_usual or losses.OUTPUT_IF_IGNORED.fullmatch(name)):
            return False
        if not (checkout := self._older_checkout(folder)):
            if os.path.dirname(folder) == self._home:
                return bool(is_marked)
            return bool(is_sure or (is_usual and _is_within(folder, project)))
        if folder in self._source_folders(checkout):
            return False
        if is_sure or (is_usual and not _holds(checkout, (".gitignore",))):
            return True
        return git.is_ignored(checkout, folder, self._deadline)

    def _folders_with_tracked_files(self, checkout: str) -> set[str]:
        files = (file for file in self._tracked(checkout) if not file.endswith(_PLACE_HOLDERS))
        folders = set(map(os.path.dirname, files))
        return folders.union(*map(_parents, folders))

    def _older_checkout(self, path: str) -> str | None:
        checkout = git.checkout_of(path)
        return checkout if checkout and self._account.is_older(os.path.join(checkout, ".git")) else None

    # What git undoes

    def _undone(self, target: Target) -> Loss | None:
        folder = self._located(".", target.folders)
        if folder is None or not os.path.isdir(folder := os.path.realpath(folder)):  # the line makes it
            return None if folder and self._makes_a_checkout else Loss("unknown")
        if not (checkout := git.checkout_of(folder)):
            return None
        if not self._account.is_older(checkout) and not self._older_checkout(checkout):
            return None
        if target.act == "drop":
            return None if self._is_own_ref(checkout, target.path) else Loss("unknown")
        pathspec = self._on_disk(target.path) if target.path.startswith("~") else MARKS.sub("*", target.path)
        is_whole = (
            pathspec in (":/", ":/*", "*") or os.path.realpath(os.path.join(folder, pathspec)) == checkout
        )
        if is_whole and (pathspec != "*" or folder == checkout):
            return Loss("everything")
        if target.act == "clean":
            untracked = git.untracked(folder, pathspec, self._deadline)
            return next(filter(None, map(self._lost_with, untracked)), None)
        for file in git.changed(checkout, folder, pathspec, self._deadline):
            if self._account.is_uncommitted(file) or checkout not in self._account.checkouts:
                return Loss("changes", file)
        return None

    def _is_own_ref(self, checkout: str, ref: str) -> bool:
        """Whether the session made the branch or the stash, and all that only it holds."""
        account = self._account
        if checkout != account.project or account.branches is None or ref in account.branches:
            return False
        if self._changes_branches:  # it may hold more by then
            return False
        if ref == losses.LAST_STASH:
            commits, files = git.last_stash(checkout, self._deadline)
        elif ref.startswith("refs/heads/"):
            commits, files = git.only_on(checkout, ref, self._deadline)
        else:
            return False
        are_own = all(starmap(account.is_own_commit, commits.items()))
        return are_own and not any(map(account.is_uncommitted, files))

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime


def _real(path: str) -> str:
    """A link at the end is deleted itself, unless a slash follows it."""
    folder, name = os.path.split(path)
    return os.path.realpath(path) if name in ("", ".", "..") else os.path.join(os.path.realpath(folder), name)


def _filled_in(word: str) -> str:
    folder = os.environ.get("TMPDIR") or os.environ.get("TEMP", "")
    return word.replace(TMPDIR, folder).replace(TEMPORARY, _FRESH_FOLDER)


def _overlap(pattern: str, arrival: str, *, through: bool) -> bool:
    """Whether either lies in the other. An arrival that ends in a slash is a link."""
    wanted, names = pattern.split(os.sep), arrival.rstrip(os.sep).split(os.sep)
    if arrival.endswith(os.sep) and len(wanted) + through <= len(names):
        return False
    return all(name == each or fnmatchcase(name, each) for name, each in zip(names, wanted, strict=False))


def _parents(path: str) -> Iterator[str]:
    while (parent := os.path.dirname(path)) != path:
        yield (path := parent)


def _is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))


def _holds(folder: str, names: tuple[str, ...]) -> bool:
    return any(os.path.lexists(os.path.join(folder, name)) for name in names)


def _is_compiled(file: str) -> bool:
    if losses.COMPILED.fullmatch(os.path.basename(file)):
        return True
    if not (os.path.isfile(file) and os.access(file, os.X_OK | os.R_OK)):
        return False
    with open(file, "rb") as program:
        return program.read(4) in _COMPILED_PROGRAM
