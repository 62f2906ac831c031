"""Results: the live list and its search, one event, and all events of a trace, a session or a batch."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from urllib.parse import quote

from starlette.responses import Response

from hookbus.bus.reviews import is_decision
from hookbus.gateway.console.agents import is_known, known_agents, names_like
from hookbus.gateway.console.reviews import review_states
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError
from hookbus.monitoring.metrics import STATUSES
from hookbus.search.filters import Filters
from hookbus.search.results import Found, Position, find, result_at
from hookbus.text.durations import parse_duration

pages = Pages()

FIELDS = {
    "source": "Agent",
    "tool": "Tool",
    "name": "Event",
    "blocked_by": "Stopped by",
    "shadowed_by": "Shadowed by",
    "label": "Label",
    "session": "Session",
    "id": "Id",
    "trace_id": "Trace",
    "batch_id": "Batch",
    "review_id": "Review",
    "decided_by": "Decided by",
    "policy": "Policy",
}
_GROUPS = ("trace_id", "session", "batch_id")
_ROWS, _ROWS_OF_A_GROUP, _ROWS_BEFORE = 50, 200, 50
_SEARCH_SECONDS = 1.0  # then the page shows what it has, and offers to go on
_LONGEST_FILTER = 1000
_CLOCKS_DIFFER = 1.0  # seconds, between the servers of a Cluster
_ROW_MARKS = re.compile(" [·↵](?= )|…$")  # what a row adds to the data, and people paste with it


@pages.add("GET", "/console/results")
def results(visit: Visit) -> Response:
    filters = _filters(visit)
    found = _search(visit, filters, _ROWS, newest_first=True) if _has_news(visit, filters) else None
    agents = [] if visit.is_poll and found != Found([], None) else known_agents(visit.bus)
    similar = []
    if found and not found.results and filters.source and not is_known(visit.bus, filters.source):
        similar = names_like(filters.source, agents)
        if len(similar) == 1 and filters.source.casefold() in similar[0].casefold() and not visit.is_poll:
            return visit.redirect("results", **visit.query | {"source": similar[0]})
    return visit.page(
        "results.html",
        found=found,
        states=review_states(visit.bus, found.results if found else []),
        fields=FIELDS,
        statuses=STATUSES,
        agents=agents,
        similar=similar,
    )


@pages.add("GET", "/console/timeline")
def timeline(visit: Visit) -> Response:
    if (field := next((name for name in _GROUPS if name in visit.query), None)) is None:
        raise HttpError(400, "A timeline is of one trace_id, session or batch_id. Open it from an event.")
    filters, found, has_earlier = _filters(visit), None, False
    if _has_news(visit, filters):
        found, has_earlier = _timeline_page(visit, filters)
    events = found.results if found else []
    return visit.page(
        "timeline.html",
        found=found,
        has_earlier=has_earlier,
        states=review_states(visit.bus, events),
        kind=FIELDS[field],
        key=visit.query[field],
        tally=Counter(result.status for result in events if not is_decision(result)),
    )


@pages.add("GET", "/console/results/{entry}/{shard}")
def one_result(visit: Visit, entry: str, shard: str) -> Response:
    if (result := result_at(visit.bus, Position.read(f"{entry}/{shard}"))) is None:
        raise HttpError(404, "This result is not on the stream. Old ones are trimmed: see `hookbus limits`.")
    return visit.page("result.html", result=result, states=review_states(visit.bus, [result]))


@pages.add("GET", "/console/event")
def by_id(visit: Visit) -> Response:
    """For a link that knows an event's id, and not its place on the stream."""
    found = find(visit.bus, _filters(visit), 1, _SEARCH_SECONDS, newest_first=False)
    if found.results:
        return visit.redirect(f"results/{found.results[0].position}")
    return visit.redirect("results", **visit.query)


def _timeline_page(visit: Visit, filters: Filters) -> tuple[Found, bool]:
    """A timeline's page, around the event `at` if one is named; and whether there may be earlier events."""
    if "at" not in visit.query or "beyond" in visit.query:
        return _search(visit, filters, _ROWS_OF_A_GROUP, newest_first=False), False
    at = Position.read(visit.query["at"])
    before = find(visit.bus, filters, _ROWS_BEFORE, _SEARCH_SECONDS, beyond=at)
    after = find(visit.bus, filters, _ROWS_OF_A_GROUP, _SEARCH_SECONDS, newest_first=False, beyond=at)
    events = [*reversed(before.results), *filter(None, [result_at(visit.bus, at)]), *after.results]
    return Found(events, after.beyond), before.beyond is not None


def _has_news(visit: Visit, filters: Filters) -> bool:
    """False for a poll when nothing has come since the last. That is far less work than the search."""
    if not re.fullmatch(r"[0-9]{1,11}(\.[0-9]+)?", seen := visit.call.headers.get("hookbus-seen", "")):
        return True
    since = max(float(seen) - _CLOCKS_DIFFER, filters.since or 0)
    return find(visit.bus, replace(filters, since=since), 1, _SEARCH_SECONDS) != Found([], None)


def _search(visit: Visit, filters: Filters, limit: int, *, newest_first: bool) -> Found:
    beyond = Position.read(visit.query["beyond"]) if "beyond" in visit.query else None
    return find(visit.bus, filters, limit, _SEARCH_SECONDS, newest_first=newest_first, beyond=beyond)


def _filters(visit: Visit) -> Filters:
    query, now = visit.query, visit.now  # the time is read first, so that no result falls between two polls
    if any(len(value) > _LONGEST_FILTER for value in query.values()):
        raise HttpError(400, f"A search or a filter may have up to {_LONGEST_FILTER:,} characters.")
    terms = [
        f"{name}={query[name]}" for name in (*FIELDS, "since", "hook") if name in query and name != "label"
    ]
    terms += (f"outcome={each}" for each in query.get("outcome", "").split())
    if label := query.get("label"):
        key, equals, value = label.partition("=")
        if not equals:
            raise HttpError(400, "Write a label as `KEY=VALUE`, such as `team=payments`.")
        terms.append(f"labels.{quote(key.strip())}={value.strip()}")
    if status := query.get("status"):
        if status not in (*STATUSES, "shadowed"):
            raise HttpError(400, f"A status is one of {', '.join(STATUSES)} or shadowed.")
        terms.append("shadowed=true" if status == "shadowed" else f"status={status}")
    if "within" in query:
        terms.append(f"since={now - parse_duration(query['within'])}")
    if text := _ROW_MARKS.sub("", query.get("text", "").strip()):
        terms.append(f"text={text}")
    return Filters.from_terms(terms)
