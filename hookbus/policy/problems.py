"""A policy's mistakes and warnings, each with its place and its likely fix."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from typing import Literal, NamedTuple

from hookbus.errors import ConfigError
from hookbus.extras import MissingExtraError

Place = tuple[str | int, ...]
"""The keys and indexes that lead to a value, such as `("hooks", 0, "use")`."""


class Problem(NamedTuple):
    file: str
    line: int | None
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        where = self.file if self.line is None else f"{self.file}:{self.line}"
        return f"{where}: {self.severity}: {self.message}"


class PolicyError(ConfigError):
    """A policy is refused. `problems` has all of its mistakes."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = list(problems)
        super().__init__(self.problems)

    def __str__(self) -> str:
        return "\n".join(f"{p.file}:{p.line or 1}: {p.message}" for p in self.problems)


class Report:
    """Gathers the problems of one file, so that they can all be shown at once."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Place, int] = {}
        self.error_count = 0
        self._found: dict[Problem, None] = {}  # an anchor that is used twice is still one mistake

    @property
    def problems(self) -> list[Problem]:
        return sorted(self._found, key=lambda problem: problem.line or 0)

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def error(self, where: Place | int, message: str) -> None:
        self.error_count += 1
        self._found[Problem(self.file, self.line_of(where), "error", message)] = None

    def warn(self, where: Place | int, message: str) -> None:
        self._found[Problem(self.file, self.line_of(where), "warning", message)] = None

    @contextmanager
    def at(self, place: Place) -> Iterator[None]:
        """A `ConfigError` inside becomes a mistake at this place."""
        try:
            yield
        except MissingExtraError:
            raise
        except ConfigError as error:
            self.error(place, str(error))

    def line_of(self, where: Place | int) -> int:
        if isinstance(where, int):
            return where
        while where and where not in self.lines:
            where = where[:-1]
        return self.lines.get(where, 1)


def nearest(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    return next(iter(get_close_matches(str(word).lower(), list(choices), n=1, cutoff=cutoff)), None)


def suggest(word: object, choices: Iterable[str]) -> str:
    """The nearest valid word, or else all of them."""
    choices = list(choices)
    if near := nearest(word, choices):
        return f"Did you mean {near!r}?"
    return f"Choose from: {', '.join(choices)}." if choices else "Take it out."
