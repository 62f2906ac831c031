"""A bound on the work of masking, for callers that can refuse data which would take too long."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

from hookbus.errors import HandlerError

MOST_CANDIDATES = 100_000  # about a second
VALUES_PER_CANDIDATE = 4

P = ParamSpec("P")
T = TypeVar("T")

_left: ContextVar[list[float] | None] = ContextVar("masking effort", default=None)


def bounded(mask: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """Calls one of a masker's methods. Raises `HandlerError` once that has looked at too much."""
    token = _left.set([MOST_CANDIDATES])
    try:
        return mask(*args, **kwargs)
    finally:
        _left.reset(token)


def spend(candidates: float = 1) -> None:
    if (left := _left.get()) is None:
        return
    left[0] -= candidates
    if left[0] < 0:
        raise HandlerError(
            f"The data is too much to mask: the limit is {MOST_CANDIDATES:,} things that look sensitive, "
            f"or {MOST_CANDIDATES * VALUES_PER_CANDIDATE:,} values. Ask for less at a time."
        )
