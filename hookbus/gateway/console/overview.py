"""The first page: how the agents are doing, and what needs a person."""

from __future__ import annotations

from typing import NamedTuple

from starlette.responses import Response

from hookbus.gateway.console import charts
from hookbus.gateway.console.fleet import warnings
from hookbus.gateway.console.reviews import listed, review_states
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError
from hookbus.monitoring.metrics import read_recent, read_series
from hookbus.monitoring.status import read_status
from hookbus.search.filters import Filters
from hookbus.search.results import find

pages = Pages()

_ROWS, _SEARCH_SECONDS = 4, 0.2


class Window(NamedTuple):
    label: str
    minutes: int
    step: int


WINDOWS = {"1h": Window("hour", 60, 1), "6h": Window("6 hours", 360, 5), "24h": Window("24 hours", 1440, 20)}


def window_of(visit: Visit) -> Window:
    return WINDOWS.get(visit.query.get("window", ""), WINDOWS["1h"])


@pages.add("GET", "/console/")
def overview(visit: Visit) -> Response:
    bus, window = visit.bus, window_of(visit)
    periods = read_series(bus, window.minutes, step=window.step)
    stops = Filters(status=("blocked", "failed", "expired"), since=visit.now - window.minutes * 60)
    stopped = find(bus, stops, _ROWS, _SEARCH_SECONDS)
    return visit.page(
        "overview.html",
        windows=WINDOWS,
        window=window,
        counts=read_recent(bus, window.minutes).counts,
        charts=[draw(periods) for draw in (charts.rate_chart, charts.block_rate_chart, charts.latency_chart)],
        reviews=listed(visit, _ROWS),
        stopped=stopped,
        states=review_states(bus, stopped.results),
        risks=warnings(read_status(bus)),
    )


@pages.add("GET", "/", "nobody")
@pages.add("GET", "/console", "nobody")
def to_overview(visit: Visit) -> Response:
    return visit.redirect("")


@pages.add("GET", "/console/{name}")
def no_such_page(visit: Visit, name: str) -> Response:
    raise HttpError(404, "The console has no such page.")
