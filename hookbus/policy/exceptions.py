"""A policy's `exceptions`: events that one hook lets through, until a date."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hookbus.chain.event import Event
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.policy.problems import Place


class HookException(NamedTuple):
    hook: str
    match: dict[str, Any]
    until: datetime
    why: str
    place: Place

    @property
    def end(self) -> str:
        return f"{self.until.astimezone(UTC):%Y-%m-%d %H:%M} UTC".removesuffix(" 00:00 UTC")


def exception_finder(
    exceptions: Sequence[HookException], now: Callable[[], float]
) -> Callable[[Event], str | None]:
    """For `Handler.exception`. It goes by `now`, since an agent can give its event any time."""
    # An exception is an `unless` that expires, and is as strict about missing fields and types.
    others = [(compile_matcher(unless=each.match), each) for each in exceptions]

    def why(event: Event) -> str | None:
        for is_another, exception in others:
            if not is_another.match(event) and now() < exception.until.timestamp():
                return exception.why
        return None

    return why
