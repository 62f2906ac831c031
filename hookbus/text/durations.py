"""Durations as people write them."""

from __future__ import annotations

import math
import re

from hookbus.errors import ConfigError

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "h": 3600, "d": 86400}
# A capital M could mean months, so it is not taken for minutes.
_DURATION = re.compile(r"\s*(\d+(?:\.\d+)?|\.\d+)\s*(m|(?i:ms|s|h|d)|)\s*")


def parse_duration(value: object) -> float:
    """Seconds, from `500ms`, `30s`, `5m`, `2h`, `7d` or a number of seconds."""
    seconds = math.nan
    if isinstance(value, (int, float)) and not isinstance(value, bool):
        seconds = float(value)
    elif isinstance(value, str) and (found := _DURATION.fullmatch(value)):
        seconds = float(found[1]) * _SECONDS[found[2].lower()]
    if not 0 < seconds < math.inf:
        raise ConfigError(f"{value!r} is not a duration. Write 500ms, 30s, 5m, 2h, 7d or seconds above 0.")
    return seconds


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "m", "s"):
        if seconds >= _SECONDS[unit]:
            return f"{round(seconds / _SECONDS[unit], 1):g}{unit}"
    return f"{seconds * 1000:.0f}ms"


def format_period(seconds: float) -> str:
    """For an age or a wait: to the nearest second, and never "0s"."""
    return format_duration(max(round(seconds), 1))
