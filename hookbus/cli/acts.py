"""`hookbus acts`: who approved, froze or changed what."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import click

from hookbus.archive.files import time_text
from hookbus.cli.output import brief, local_time, note
from hookbus.cli.searching import PAGE, Layout, SearchRun, search_options
from hookbus.operations.acts import list_acts
from hookbus.operations.client import Client
from hookbus.operations.results import new_results
from hookbus.search.acts import Act, ActMatcher
from hookbus.search.archived import archived_acts
from hookbus.text.printable import to_json

_TELLING = ("count", "source", "sources", "tool", "tools", "hooks", "note", "reason", "digest")


def _gist(act: Act) -> str:
    """What people look for comes first."""
    details = dict.fromkeys(_TELLING) | act["details"]
    return brief(" ".join(f"{name}={_plain(value)}" for name, value in details.items() if value))


def _fields(act: Act) -> dict[str, Any]:
    own = {"time": local_time(act["at"]), "actor": act["actor"], "action": act["action"], "act": act["id"]}
    return own | {name: _lines(value) for name, value in act["details"].items() if value}


def _lines(value: Any) -> list[str]:
    """A policy's files are shown as they were written."""
    if isinstance(value, list):
        return [line for each in value for line in _lines(each)]
    if isinstance(value, dict) and value.keys() == {"name", "text"}:
        return [f"--- {value['name']}", *value["text"].splitlines()]
    return [_plain(value)]


def _plain(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def _detail(name: str) -> Callable[[Act], Any]:
    return lambda act: act["details"].get(name)


_LAYOUT = Layout[Act](
    plural="acts",
    headings=("time", "actor", "action", "id", "detail"),
    row=lambda act: (local_time(act["at"]), act["actor"], act["action"], act["id"], _gist(act)),
    fields=_fields,
    json=dict,
    columns={
        "time": lambda act: time_text(act["at"]),
        **{name: itemgetter(name) for name in ("actor", "action")},
        **{name: _detail(name) for name in ("source", "tool", "hooks", "review_id", "note", "count")},
        **{name: itemgetter(name) for name in ("id", "details")},
    },
)


@click.command()
@click.option("--action", metavar="GLOB", help="Such as 'reviews approve', 'token *', freeze or policy.")
@search_options
def acts(action: str | None, **options: Any) -> None:
    """Show who approved, rejected, froze, retried or changed what, oldest first.

    An act meets a filter if a call that it was about does. --id also takes an act's own id.

    \b
    Examples:
      hookbus acts --label team=payments --since 7d --csv > approvals.csv
      hookbus acts --policy 3f9a1c207b4e --archive audit --json
    """
    search = SearchRun(_LAYOUT, **options)
    if search.archive:
        matcher = ActMatcher(search.filters(time.time), search.mask_key, action)
        search.show_archived(archived_acts(search.archive, matcher, note))
    else:
        with Client(search.url, search.namespace) as client:
            where = search.filters(lambda: client.run(new_results)["now"]).to_terms()
            search.show_newest(_found(client, where=where, action=action, limit=PAGE))
    search.finish(is_filtered=action is not None)


def _found(client: Client, **query: Any) -> Iterator[Act]:
    before = None
    while True:
        page = client.run(list_acts, before=before, **query)
        yield from page["acts"]
        if not (before := page["before"]):
            return
