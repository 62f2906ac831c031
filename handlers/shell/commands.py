"""What a line would do, as `reader` finds it: its commands, the files that they name, and what they start."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

from hookbus.handlers.shell.arguments import Arguments

Output = Literal["shown", "variables", "login", "dropped"]


_remembered = lru_cache(maxsize=1024)(Arguments)  # agents repeat their short commands


@dataclass(slots=True, eq=False)
class Command:
    """One program that the line would run."""

    program: str
    """As written, perhaps with its folder."""
    name: str
    arguments: list[str]
    stdin: str | None
    """The text that it is fed, if any."""
    folders: tuple[str, ...]
    via: Command | None = None
    """The wrapper that starts it."""
    implied: bool = False
    """Another way to see its wrapper, as `pip` is for `python -m pip`. Only deny rules judge it."""
    handed_on: frozenset[str] = frozenset()
    """The arguments that belong to the commands that it starts."""
    guessed: bool = False
    """Found in another language's code, or in text that does not parse. Only deny rules judge it."""
    elsewhere: bool = False
    """It runs on another machine or in a container, where the agent's disk tells nothing."""
    variables: tuple[str, ...] = ()
    """The names that the line has set for it."""
    inherited: Sequence[str] = ()
    """The variables in its words that the line has not set."""
    sources: Sequence[Command] = ()
    """The commands whose output it gets, through a pipe or as arguments."""
    earlier_moves: Sequence[Command] = ()
    """The line's `mv` and `git stash` commands so far."""
    output: Output = "shown"
    """What becomes of its output. With `login`, it is another command's password or token."""
    is_diverted: bool = False
    """Whether its output goes into a pipe or a file."""
    writes_to: Sequence[str] = ()
    """The files that its output replaces."""
    _sorted: Arguments | None = None

    def stands_for(self, other: Command) -> bool:
        """As `Get-ChildItem` does for `ls`. What `Start-Process` starts needs a rule of its own."""
        return self.implied and other.via is self and self.name != "start-process"

    @property
    def sorted(self) -> Arguments:
        """The arguments as options and operands. Worked out on first use, as most commands meet no rule."""
        if self._sorted is None:
            is_short = sum(map(len, self.arguments)) < 100
            self._sorted = (_remembered if is_short else Arguments)(self.name, tuple(self.arguments))
        return self._sorted


class Copy(NamedTuple):
    """How `cp .env.example .env` makes a file."""

    source: str
    spares_existing: bool
    is_tested: bool = False
    """Whether the line first tests that the file is there."""


class NamedFile(NamedTuple):
    path: str
    folders: tuple[str, ...]
    certain: bool
    """False for a word that may be no file at all, such as `status` in `git status`."""
    only_read: bool = False
    """True only where it is sure that this use changes nothing."""
    copy: Copy | None = None
    unseen: bool = False
    """True where the file is used or tested, and what it holds is neither shown, copied nor changed."""
    only_written: bool = False


@dataclass(slots=True)
class Reading:
    """Shared between threads through the cache, so nothing changes it once it is complete."""

    commands: list[Command] = field(default_factory=list)
    files: list[NamedFile] = field(default_factory=list)
    """Those that the shell itself names, as in redirections. `named_files` adds the commands' own."""
    unreadable: str | None = None
    """Why the line may run more than `commands`."""
    hidden: str | None = None
    """As `unreadable`, for `lenient`: well-known set-up lines and syntax errors do not count."""
    shows_variables: bool = False
    """Whether it prints or posts variables, and with them any secret that it has loaded."""


class Launch(NamedTuple):
    """A program and its arguments."""

    words: list[str]
    folder: str | None = None
    keeps_stdin: bool = True
    implied: bool = False
    guessed: bool = False


class Eval(NamedTuple):
    """Shell code that a command runs: the words, joined by spaces."""

    words: list[str]
    arguments: Sequence[str] = ()
    keeps_stdin: bool = True
    in_powershell: bool = False
    folder: str | None = None
    guessed: bool = False


Step = Launch | Eval


def cannot_read(why: str) -> str:
    return f"The command is unreadable: {why}."
