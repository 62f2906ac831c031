"""The bus itself: its hooks, its workers and backlog, and what its admins did."""

from __future__ import annotations

from pydantic import Field
from starlette.responses import Response

from hookbus.bus.acts import latest_acts
from hookbus.bus.fleet import live_workers
from hookbus.gateway.bodies import checked
from hookbus.gateway.console.overview import WINDOWS, window_of
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.shapes import Query
from hookbus.monitoring.metrics import HandlerCounts, read_recent
from hookbus.monitoring.risks import find_risks
from hookbus.monitoring.status import read_status

pages = Pages()

_ON_EVERY_PAGE = ("no_workers", "frozen", "reviews_waiting", "dead_letters")


@pages.add("GET", "/console/hooks")
def hooks(visit: Visit) -> Response:
    window = window_of(visit)
    counts = read_recent(visit.bus, window.minutes).counts.handlers
    running = {each["name"]: each for worker in live_workers(visit.bus) for each in worker.handlers}
    names = [*sorted(running, key=lambda name: running[name]["priority"]), *sorted(counts.keys() - running)]
    rows = [(name, running.get(name), counts.get(name, HandlerCounts())) for name in names]
    return visit.page("hooks.html", rows=rows, windows=WINDOWS, window=window)


@pages.add("GET", "/console/workers")
def workers(visit: Visit) -> Response:
    status = read_status(visit.bus)
    risks = [risk for risk in find_risks(status) if risk.code not in _ON_EVERY_PAGE]
    return visit.page("workers.html", status=status, risks=risks)


class Earlier(Query):
    limit: int = Field(100, ge=1, le=1000)
    before: str | None = Field(None, pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}$")


@pages.add("GET", "/console/activity", "auditor")
def activity(visit: Visit) -> Response:
    query = checked(Earlier, visit.query, "The query")
    acts = latest_acts(visit.bus, query.limit + 1, query.before)
    return visit.page("activity.html", acts=acts[: query.limit], has_more=len(acts) > query.limit)
