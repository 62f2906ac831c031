"""`hookbus results`: what became of events."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import suppress
from operator import attrgetter
from typing import Any

import click

from hookbus.archive.files import time_text
from hookbus.bus.records import entry_time
from hookbus.chain.result import Result
from hookbus.cli.listing import fields_of, gist
from hookbus.cli.output import local_time, note
from hookbus.cli.searching import PAGE, Layout, SearchRun, search_options
from hookbus.errors import UnavailableError
from hookbus.operations.client import Client
from hookbus.operations.results import list_results, new_results
from hookbus.search.archived import archived_results
from hookbus.search.filters import Matcher, tool_of

_POLL_SECONDS = 0.1
_IN_CSV = (
    *("status", "name", "source", "blocked_by", "owner", "reason", "review", "decided_by", "review_id"),
    *("exceptions", "shadowed", "session", "labels", "id", "trace_id", "policy", "retries", "data"),
)


def _at(result: Result) -> float:
    return entry_time(result.position or "0")


_LAYOUT = Layout[Result](
    plural="results",
    headings=("time", "status ", "name", "source", "id", "detail"),
    row=lambda each: (local_time(_at(each)), each.status, each.name, each.source, each.id, gist(each)),
    fields=lambda each: {"time": local_time(_at(each))} | fields_of(each),
    json=Result.to_dict,
    columns={
        "time": lambda each: time_text(_at(each)),
        "tool": tool_of,
        **{n: attrgetter(n) for n in _IN_CSV},
    },
)


@click.command()
@click.option("--follow", "-f", is_flag=True, help="Go on with new results as they come.")
@search_options
def results(follow: bool, **options: Any) -> None:
    """Show what became of events, oldest first, with secrets and personal data masked.

    \b
    Examples:
      hookbus results --status blocked --since 1h
      hookbus results --follow --source billing-agent
      hookbus results --label team=payments --since 7d --archive audit --csv > week.csv
    """
    search = SearchRun(_LAYOUT, **options)
    if search.archive and follow:
        raise click.UsageError("--follow reads the bus, so leave out --archive.")
    if search.archive:
        matcher = Matcher(search.filters(time.time), search.mask_key)
        search.show_archived(archived_results(search.archive, matcher, note))
    else:
        with Client(search.url, search.namespace) as client:
            _read_the_bus(client, search, follow)
    if not follow:
        search.finish()


def _read_the_bus(client: Client, search: SearchRun[Result], follow: bool) -> None:
    start = client.run(new_results)
    where = search.filters(lambda: start["now"]).to_terms()
    if search.limit:
        found = _found(client, where=where, through=start["end"], limit=min(search.limit + 1, PAGE))
        search.show_newest(found, tell_of_more=not follow)
    else:
        search.show(_found(client, where=where, through=start["end"], limit=PAGE, oldest_first=True))
    if follow:
        with suppress(KeyboardInterrupt):
            _follow(client, search, where, start["end"])


def _found(client: Client, **query: Any) -> Iterator[Result]:
    beyond = None
    while True:
        page = client.run(list_results, beyond=beyond, **query)
        yield from map(Result.from_dict, page["results"])
        if not (beyond := page["beyond"]):
            return


def _follow(client: Client, search: SearchRun[Result], where: list[str], end: str) -> None:
    is_cut_off = False
    while True:
        try:
            page = client.run(new_results, where=where, after=end)
        except UnavailableError as error:
            if not is_cut_off:
                note(f"{error} Still trying.")
            is_cut_off = True
        else:
            search.show(map(Result.from_dict, page["results"]))
            end, is_cut_off = page["end"], False
        if is_cut_off or not page["more"]:
            time.sleep(_POLL_SECONDS)
