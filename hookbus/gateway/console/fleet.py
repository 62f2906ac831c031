"""The bus itself: its workers and backlog, and what its admins did."""

from __future__ import annotations

from pydantic import Field
from starlette.responses import Response

from hookbus.gateway.bodies import checked
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.shapes import Query
from hookbus.monitoring.risks import Risk, find_risks
from hookbus.monitoring.status import Status, read_status
from hookbus.operations.acts import ACT_ID
from hookbus.search.acts import ActMatcher, find_acts
from hookbus.search.filters import Filters

pages = Pages()

_ON_EVERY_PAGE = ("no_workers", "frozen", "reviews_waiting", "dead_letters")
_SEARCH_SECONDS = 1.0


def warnings(status: Status) -> list[Risk]:
    """Those that the frame around a page does not show already."""
    return [risk for risk in find_risks(status) if risk.code not in _ON_EVERY_PAGE]


@pages.add("GET", "/console/workers")
def workers(visit: Visit) -> Response:
    status = read_status(visit.bus)
    return visit.page("workers.html", status=status, risks=warnings(status))


class ActivityQuery(Query):
    limit: int = Field(100, ge=1, le=1000)
    before: str | None = Field(None, pattern=ACT_ID)
    text: str | None = Field(None, max_length=1000)


@pages.add("GET", "/console/activity", "auditor")
def activity(visit: Visit) -> Response:
    query = checked(ActivityQuery, visit.query, "The query")
    matcher = ActMatcher(Filters(text=query.text), lambda: visit.bus.mask_key)
    found = find_acts(visit.bus, matcher, query.limit, _SEARCH_SECONDS, query.before)
    return visit.page("activity.html", found=found)
