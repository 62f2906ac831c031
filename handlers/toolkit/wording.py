"""Times in the reasons that built-ins give."""

from __future__ import annotations

from math import ceil


def as_written(duration: str | float) -> str:
    """An option's duration in the policy's own words, which rounding would misstate."""
    text = str(duration).strip()
    return text if text[-1].isalpha() else f"{text}s"


def try_again_in(seconds: float) -> str:
    """Rounded up, because a model that does as it is told must not come too early."""
    unit, length = ("s", 1) if seconds <= 120 else ("m", 60) if seconds <= 7200 else ("h", 3600)
    return f"Try again in {ceil(seconds / length)}{unit}."
