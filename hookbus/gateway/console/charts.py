"""The overview's charts, as coordinates for an SVG that is WIDTH by HEIGHT and stretches to fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from hookbus.gateway.console import formats
from hookbus.monitoring.metrics import STATUSES, Period

WIDTH, HEIGHT = 600, 100
_BAR_SHARE = 0.72

Series = Mapping[str, list[float | None]]


class SvgPath(NamedTuple):
    series: str
    kind: str  # "bars", "line" or "area"
    path: str


@dataclass(frozen=True)
class Chart:
    title: str
    starts: list[int]
    series: list[str]
    shapes: list[SvgPath]
    ticks: list[str]  # from the top down
    readings: list[str]  # one for each period, in words


def rate_chart(periods: list[Period]) -> Chart:
    """The newest bar grows as its period passes: scaled up from its first seconds, it would jump about."""
    minutes = periods[0].seconds / 60
    series = {status: [each.counts.statuses[status] / minutes for each in periods] for status in STATUSES}
    top = _round_up(max(each.counts.events for each in periods) / minutes)
    floors, shapes = [0.0] * len(periods), []
    width = WIDTH / len(periods)
    for status, counts in series.items():
        bars = []
        for number, count in enumerate(counts):
            if count:
                left, floor = (number + (1 - _BAR_SHARE) / 2) * width, floors[number]
                floors[number] += count
                bars.append(f"M{left:.1f} {_y(floor, top)}V{_y(floor + count, top)}h{width * _BAR_SHARE:.1f}")
                bars.append(f"V{_y(floor, top)}z")
        shapes.append(SvgPath(status, "bars", "".join(bars)))
    readings = [_rates(each.counts.statuses, minutes) for each in periods]
    starts = [each.start for each in periods]
    return Chart("Events a minute", starts, [*STATUSES], shapes, _ticks(top, formats.number), readings)


def _rates(statuses: Mapping[str, int], minutes: float) -> str:
    rates = [f"{formats.number(count / minutes)} {status}" for status, count in statuses.items() if count]
    return f"{', '.join(rates)} a minute" if rates else "no events"


def block_rate_chart(periods: list[Period]) -> Chart:
    series = {"not allowed": [each.counts.block_rate for each in periods]}
    return _lines("Block rate", periods, series, formats.percent)


def latency_chart(periods: list[Period]) -> Chart:
    quantiles = {"p99": 0.99, "median": 0.5}
    series = {name: [each.counts.latency_ms(at) for each in periods] for name, at in quantiles.items()}
    return _lines("Latency, with queueing", periods, series, formats.milliseconds)


def _lines(title: str, periods: list[Period], series: Series, say: Callable[[float | None], str]) -> Chart:
    top = _round_up(max(value or 0 for values in series.values() for value in values))
    width, shapes = WIDTH / len(periods), list[SvgPath]()
    for name, values in series.items():
        line = area = ""
        for is_known, run in groupby(enumerate(values), lambda point: point[1] is not None):
            if is_known:  # a period with no events is a gap, not a zero
                points = [((number + 0.5) * width, _y(value or 0, top)) for number, value in run]
                points = [(points[0][0] - width / 2, points[0][1]), *points]
                points.append((points[-1][0] + width / 2, points[-1][1]))
                path = "M" + "L".join(f"{x:.1f} {y}" for x, y in points)
                line, area = line + path, f"{area}{path}V{HEIGHT}H{points[0][0]:.1f}z"
        shapes += SvgPath(name, "area", area), SvgPath(name, "line", line)
    readings = [
        ", ".join(f"{name} {say(values[number])}" for name, values in series.items())
        for number in range(len(periods))
    ]
    return Chart(title, [each.start for each in periods], [*series], shapes, _ticks(top, say), readings)


def _y(value: float, top: float) -> float:
    return round(HEIGHT * (1 - value / top), 1)


def _ticks(top: float, say: Callable[[float], str]) -> list[str]:
    return [say(top), say(top / 2), "0"]


def _round_up(highest: float) -> float:
    if highest <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(highest))
    return next(step * power for step in (1, 1.6, 2, 3, 4, 6, 8, 10, 16) if step * power >= highest)
