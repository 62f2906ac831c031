"""What is known of a shell's state at one point of a line: its variables and its folder."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from hookbus.handlers.shell.words import SPLIT, TMPDIR, UNKNOWN, join_path

_MOST_FOLDERS = 8
_LONGEST_VALUE = 4096
_MOST_VARIABLES = 100
_FROM_THE_AGENT = {"HOME": "~", "IFS": " ", "TMPDIR": TMPDIR, "env:temp": TMPDIR, "env:tmp": TMPDIR}
_SETTERS = frozenset(["getopts", "mapfile", "printf", "read", "readarray", "unset"])
STATE_CHANGERS = _SETTERS | {"cd", "popd", "pushd", "set", "shift"}


@dataclass(slots=True)
class Scope:
    variables: dict[str, str] = field(default_factory=dict)
    folders: tuple[str, ...] = ("",)
    """Where the shell may be, relative to where it began. The first is right if every `cd` worked."""
    previous_folders: tuple[str, ...] = (UNKNOWN,)
    volatile: set[str] = field(default_factory=set)
    """The variables that a function sets: any command may be a call of it."""

    def copy(self) -> Scope:
        return Scope(dict(self.variables), self.folders, self.previous_folders, self.volatile)

    def value(self, name: str) -> str:
        if name in self.volatile:
            return UNKNOWN
        if name in self.variables:
            return self.variables[name]
        return self.here() if name == "PWD" else _FROM_THE_AGENT.get(name, UNKNOWN)

    def here(self) -> str:
        """The shell's folder, in a form that stays right after a later `cd`: `~+` is where it began."""
        return join_path("~+", self.folders[0]).removesuffix("/") or "/"

    def assign(self, name: str, value: str) -> None:
        if name in self.variables or name in _FROM_THE_AGENT or len(self.variables) < _MOST_VARIABLES:
            self.variables[name] = value if len(value) <= _LONGEST_VALUE else UNKNOWN

    def set_arguments(self, arguments: Sequence[str]) -> None:
        """`$0`, `$1` and so on, as `sh -c CODE ARGUMENTS` sets them."""
        self.variables.update((str(index), value) for index, value in enumerate(arguments[:10]))
        if arguments:
            self.variables["@"] = SPLIT.join(arguments[1:])

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            if name in self.variables:
                self.variables[name] = UNKNOWN

    def forget_changes_since(self, before: dict[str, str]) -> None:
        """After commands that may not have run."""
        if self.variables != before:
            self.forget([name for name, value in self.variables.items() if before.get(name) != value])

    def may_still_be_in(self, folders: tuple[str, ...]) -> None:
        """A `cd` can fail or be skipped."""
        if folders is not self.folders:
            possible = tuple(dict.fromkeys(self.folders + folders))
            self.folders = possible[: _MOST_FOLDERS - 1] + possible[_MOST_FOLDERS - 1 :][-1:]

    def enter(self, folder: str) -> None:
        entered = (join_path(each, folder) for each in self.folders)
        self.previous_folders = self.folders
        self.folders = tuple(
            dict.fromkeys(each if len(each) <= _LONGEST_VALUE else UNKNOWN for each in entered)
        )

    def apply(self, builtin: str, arguments: Sequence[str]) -> None:
        """Follow one of `STATE_CHANGERS`."""
        operands = [word for word in arguments if word == "-" or not word.startswith("-")]
        if builtin in _SETTERS:
            self.forget(operands if builtin != "printf" or "-v" in arguments else ())
        elif builtin in ("set", "shift"):
            self.forget("@0123456789" if builtin == "shift" or operands else ())
        elif builtin == "popd" or operands == ["-"]:
            self.folders, self.previous_folders = self.previous_folders, self.folders
        else:
            self.enter(operands[0] if operands else self.value("HOME"))
