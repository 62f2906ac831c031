"""The shape of a parsed shell line, and the limits on reading one."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

MAX_CHARACTERS = 1024 * 1024
MAX_STEPS = 20_000
MAX_DEPTH = 40
CHARACTERS_PER_STEP = 512


class Unreadable(Exception):
    """What the line would run cannot be told from its text. The message says why."""


class BadSyntax(Unreadable):
    """Bash would refuse the line too, from `rest` on."""

    rest = ""


class TooLarge(Unreadable):
    """A limit was passed, so reading stops altogether."""


class Effort:
    """Bounds the work for one line, with all the scripts inside it. Enter it to go one level deeper."""

    __slots__ = ("_depth", "_steps")

    def __init__(self) -> None:
        self._steps: float = MAX_STEPS
        self._depth = MAX_DEPTH

    def spend(self, steps: float = 1) -> None:
        self._steps -= steps
        if self._steps < 0:
            raise TooLarge("it has too many parts; split it into shorter commands")

    def spend_on_text(self, length: int) -> None:
        self.spend(1 + length / CHARACTERS_PER_STEP)

    def __enter__(self) -> None:
        if self._depth == 0:
            raise TooLarge("it is nested too deeply; split it into simpler commands")
        self._depth -= 1

    def __exit__(self, *error: object) -> None:
        self._depth += 1


@dataclass(slots=True)
class Text:
    text: str
    quoted: bool


@dataclass(slots=True)
class Variable:
    name: str
    quoted: bool


@dataclass(slots=True)
class Substitution:
    """`$(…)` or backticks."""

    body: list[Node]
    quoted: bool
    in_subshell: bool = True


@dataclass(slots=True)
class ProcessFile:
    """`<(…)` or `>(…)`."""

    body: list[Node]


@dataclass(slots=True)
class Computed:
    """Arithmetic, an array or `${x:-…}`: its value is not worked out, but its parts may run commands."""

    parts: list[Part]
    variable: str = ""
    """The `x` of `${x:-…}` or `${x:?…}`."""
    defaults_to_a_tool: bool = False
    """As in `${CC:-gcc}`."""


Part = Text | Variable | Substitution | ProcessFile | Computed
Word = str | list[Part]
"""A `str` needs no expansion at all, as is true of most words."""


@dataclass(slots=True)
class Redirect:
    descriptor: str
    operator: str
    target: Word
    """For a heredoc, its body."""


@dataclass(slots=True)
class Simple:
    assignments: list[tuple[str, Word]]
    words: list[Word]
    redirects: list[Redirect]
    in_powershell: bool = False


@dataclass(slots=True)
class Pipeline:
    stages: list[Node]


@dataclass(slots=True)
class AndOr:
    """Commands joined by `&&` and `||`. Within a branch, each runs only after the one before it."""

    first: Node
    branches: list[list[Node]]


@dataclass(slots=True)
class Compound:
    kind: Literal["group", "maybe", "loop", "subshell", "function"]
    body: list[Node]
    redirects: list[Redirect] = field(default_factory=list)


@dataclass(slots=True)
class ForEach:
    name: str
    words: list[Word]
    body: list[Node]


@dataclass(slots=True)
class Test:
    """Words that are expanded but are no command: `[[ … ]]`, `(( … ))`, and those of `case`."""

    words: list[Word]
    prints: bool = False
    """As a lone value does in PowerShell."""


Node = Simple | Pipeline | AndOr | Compound | ForEach | Test


def parts_of(word: Word) -> list[Part]:
    return [Text(word, quoted=False)] if isinstance(word, str) else word
