"""Searching and following the result stream."""

from __future__ import annotations

from typing import Annotated

from hookbus.bus.bus import Bus
from hookbus.operations.operation import About, Actor, Answer, Limit, operation
from hookbus.search import results
from hookbus.search.filters import TERMS, Filters

SEARCH_SECONDS = 2.0  # for one page, so that no search holds a gateway's thread for long

Where = Annotated[list[str] | None, About(f"Filters, which must all be met. {TERMS}", max_length=100)]
Beyond = Annotated[str | None, About("Go on from here: the `beyond` of the page before.", max_length=40)]
End = Annotated[str | None, About("The `end` of an earlier answer.", max_length=32_768)]


@operation("GET", "/api/results", "viewer")
def list_results(
    bus: Bus,
    actor: Actor,
    *,
    where: Where = None,
    limit: Limit = 100,
    oldest_first: bool = False,
    beyond: Beyond = None,
    through: End = None,
) -> Answer:
    """Search the results, newest first.

    A page may be short or empty. The search is over when `beyond` is null.
    """
    found = results.find(
        bus,
        Filters.from_terms(where),
        limit,
        SEARCH_SECONDS,
        newest_first=not oldest_first,
        beyond=results.Position.read(beyond) if beyond else None,
        through=through.split(",") if through else None,
    )
    return {
        "results": [each.to_dict() for each in found.results],
        "beyond": found.beyond and str(found.beyond),
    }


@operation("GET", "/api/results/new", "viewer")
def new_results(bus: Bus, actor: Actor, *, where: Where = None, after: End = None) -> Answer:
    """Follow the results: give some of those that came `after` an earlier answer's `end`, oldest first.

    Without `after` it gives only the `end`. It does not wait.
    """
    if after:
        found = results.results_after(bus, Filters.from_terms(where), after.split(","))
    else:
        found = results.NewResults([], results.end_of_results(bus), is_behind=False)
    listed = [each.to_dict() for each in found.results]
    return {"results": listed, "end": ",".join(found.seen), "more": found.is_behind, "now": bus.now()}
