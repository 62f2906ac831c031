"""Results: the live list and its search, one event, and all events of a trace, a run or a batch."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from typing import Any

from starlette.responses import Response

from hookbus.gateway.answers import Refusal
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.monitoring.metrics import STATUSES
from hookbus.search.results import Filters, Found, Position, find, result_at
from hookbus.text.durations import parse_duration

pages = Pages()

FIELDS = {
    "name": "Event",
    "source": "Agent",
    "blocked_by": "Stopped by",
    "shadowed_by": "Shadowed by",
    "session": "Session",
    "trace_id": "Trace",
    "batch_id": "Batch",
    "id": "Id",
}
_GROUPS = {"trace_id": "Trace", "session": "Run", "batch_id": "Batch"}
_ROWS, _ROWS_OF_A_GROUP = 50, 200
_SEARCH_SECONDS = 1.0  # then the page shows what it has, and offers to go on
_LONGEST_FILTER = 1000
_CLOCKS_DIFFER = 1.0  # seconds, between the servers of a Cluster


@pages.add("GET", "/console/results")
def results(visit: Visit) -> Response:
    found = _search(visit, _ROWS, newest_first=True)
    return visit.page("results.html", found=found, fields=FIELDS, statuses=STATUSES)


@pages.add("GET", "/console/timeline")
def timeline(visit: Visit) -> Response:
    if (field := next((name for name in _GROUPS if name in visit.query), None)) is None:
        raise Refusal(400, "A timeline is of one trace_id, session or batch_id. Open it from an event.")
    found = _search(visit, _ROWS_OF_A_GROUP, newest_first=False)
    tally = Counter(result.status for result in found.results) if found else None
    return visit.page("timeline.html", found=found, kind=_GROUPS[field], key=visit.query[field], tally=tally)


@pages.add("GET", "/console/results/{entry}/{shard}")
def one_result(visit: Visit, entry: str, shard: str) -> Response:
    if (result := result_at(visit.bus, Position.read(f"{entry}/{shard}"))) is None:
        raise Refusal(404, "This result is not on the stream. Old ones are trimmed: see `hookbus limits`.")
    return visit.page("result.html", result=result)


def _search(visit: Visit, limit: int, *, newest_first: bool) -> Found | None:
    """None if the script asks for news and there is none, which is far less work than the search."""
    filters = _filters(visit)
    if re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", seen := visit.call.headers.get("hookbus-seen", "")):
        since = max(float(seen) - _CLOCKS_DIFFER, filters.since or 0)
        if find(visit.bus, replace(filters, since=since), 1, _SEARCH_SECONDS) == Found([], None):
            return None
    beyond = Position.read(visit.query["beyond"]) if "beyond" in visit.query else None
    return find(visit.bus, filters, limit, _SEARCH_SECONDS, newest_first=newest_first, beyond=beyond)


def _filters(visit: Visit) -> Filters:
    query, now = visit.query, visit.now  # the time is read first, so that no news falls between two looks
    if any(len(value) > _LONGEST_FILTER for value in query.values()):
        raise Refusal(400, f"A search or a filter may have up to {_LONGEST_FILTER:,} characters.")
    wanted: dict[str, Any] = {name: query.get(name) for name in FIELDS}
    if (status := query.get("status")) in STATUSES:
        wanted["status"] = (status,)
    elif status not in (None, "shadowed"):
        raise Refusal(400, f"A status is one of {', '.join(STATUSES)} or shadowed.")
    if "within" in query:
        wanted["since"] = now - parse_duration(query["within"])
    return Filters(**wanted, shadowed=status == "shadowed", text=query.get("text", "").strip() or None)
