"""How a row takes its rounds, and what it hands back."""

from __future__ import annotations

import operator
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

Key = TypeVar("Key")
Sample = TypeVar("Sample")

FULL_ROUNDS, FULL_SECONDS = 5, 1.5
_COMPARISONS = {"at most": operator.le, "at least": operator.ge, "under": operator.lt}


class CannotMeasureError(Exception):
    """A row lacks something that it needs. The other rows still run."""


@dataclass(frozen=True)
class Plan:
    rounds: int = FULL_ROUNDS
    seconds: float = FULL_SECONDS
    with_peers: bool = True

    def sized(self, count: int) -> int:
        """For work that is counted and not timed: a shortened run does less of it."""
        return max(1, round(count * min(1, self.seconds / FULL_SECONDS)))

    def interleave(self, sides: Mapping[Key, Callable[[], Sample]]) -> dict[Key, list[Sample]]:
        """Every side once a round, and another one first each time, so that a drift favours none."""
        keys = list(sides)
        samples: dict[Key, list[Sample]] = {key: [] for key in keys}
        for number in range(self.rounds):
            first = number % len(keys)
            for key in keys[first:] + keys[:first]:
                samples[key].append(sides[key]())
        return samples


@dataclass(frozen=True)
class Figure:
    """One value for each round. Two figures are compared round by round."""

    label: str
    unit: str
    rounds: Sequence[float]

    @property
    def median(self) -> float:
        return statistics.median(self.rounds)

    def __truediv__(self, other: Figure) -> list[float]:
        return [mine / theirs for mine, theirs in zip(self.rounds, other.rounds, strict=True)]

    def __sub__(self, other: Figure) -> list[float]:
        return [mine - theirs for mine, theirs in zip(self.rounds, other.rounds, strict=True)]

    def __str__(self) -> str:
        return f"{number(self.median)} {self.unit}"

    @property
    def spread(self) -> str:
        lowest, highest = number(min(self.rounds)), number(max(self.rounds))
        return "" if lowest == highest else f"{lowest} to {highest}"

    def to_dict(self) -> dict:
        return {**vars(self), "rounds": list(self.rounds), "median": self.median}


@dataclass(frozen=True)
class Target(Figure):
    """A figure whose median has to keep within a bound."""

    must_be: Literal["at most", "at least", "under"]
    bound: float

    @property
    def is_met(self) -> bool:
        return _COMPARISONS[self.must_be](self.median, self.bound)

    @property
    def wording(self) -> str:
        return f"{self.must_be} {self.bound:g} {self.unit}"

    def to_dict(self) -> dict:
        return super().to_dict() | {"met": self.is_met}


def percentile_ms(label: str, rounds: Sequence[Sequence[float]], share: float = 0.5) -> Figure:
    """From the seconds that each call of each round took."""
    return Figure(label, "ms", [sorted(times)[int(len(times) * share)] * 1e3 for times in rounds])


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
