"""Numbers and times as people read them. A missing one is a dash."""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from markupsafe import Markup

from hookbus.text.amounts import counted

NOTHING = "–"

_TIME_STYLES = {
    "full": "%Y-%m-%d %H:%M:%S UTC",
    "date": "%Y-%m-%d %H:%M UTC",
    "clock": "%H:%M:%S",
    "minute": "%H:%M",
}


def number(value: float | None) -> str:
    if value is None:
        return NOTHING
    return f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 1 if abs(value) >= 1 else 3):g}"


def percent(share: float | None) -> str:
    if share is None:
        return NOTHING
    return "<0.1%" if 0 < share < 0.001 else f"{round(share * 100, 1):g}%"


def milliseconds(value: float | None) -> str:
    if value is None:
        return NOTHING
    if value >= 1000:
        return f"{number(value / 1000)} s"
    if 0 < value < 0.1:
        return f"{value * 1000:.0f} µs"
    return f"{number(value)} ms" if value >= 1 else f"{round(value, 2):g} ms"


def span(seconds: float) -> str:
    for unit, size, least in (("d", 86_400, 2), ("h", 3600, 1), ("min", 60, 1)):
        if seconds >= size * least:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def moment(seconds: float | str, style: str = "full") -> Markup:
    """In UTC. The script rewrites it in the reader's own zone."""
    time = (
        datetime.fromisoformat(seconds) if isinstance(seconds, str) else datetime.fromtimestamp(seconds, UTC)
    )
    text = time.strftime(_TIME_STYLES[style])
    exact = time.isoformat(timespec="milliseconds")
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(exact, style, text)


FILTERS: dict[str, Callable[..., Any]] = {
    each.__name__: each for each in (number, counted, percent, milliseconds, span, moment)
}
