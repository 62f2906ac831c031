"""Dead letters: what failed and why, to retry or to drop."""

from __future__ import annotations

from dataclasses import replace
from itertools import islice

from starlette.responses import Response

from hookbus.bus import dead_letters
from hookbus.chain.result import Result
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError
from hookbus.operations import dead_letters as operations
from hookbus.search.filters import Filters
from hookbus.search.results import Position, find

pages = Pages()

_LIST, _ONE = "/console/dead-letters", "/console/dead-letters/{entry}/{shard}"
_ROWS, _SEARCH_SECONDS = 50, 0.3


@pages.add("GET", _LIST)
def listing(visit: Visit) -> Response:
    asked, source = visit.query.get("skip", ""), visit.query.get("source")
    skip = int(asked) if asked.isdecimal() and len(asked) < 10 else 0
    wanted = (each for each in dead_letters.dead_letters(visit.bus) if source in (None, each.result.source))
    letters = [*islice(wanted, skip, skip + _ROWS + 1)]
    return visit.page(
        "dead_letters.html",
        letters=letters[:_ROWS],
        has_more=len(letters) > _ROWS,
        skip=skip,
        rerun=_rerun(visit),
    )


@pages.add("POST", f"{_LIST}/retry", "admin")
def retry_all(visit: Visit) -> Response:
    since, source = visit.now, visit.query.get("source")
    operations.retry_dead_letters(visit.bus, visit.actor, all=True, source=source)
    return visit.redirect("dead-letters", done="retry-all", source=source, since=since)


@pages.add("POST", f"{_LIST}/drop", "admin")
def drop_all(visit: Visit) -> Response:
    operations.drop_dead_letters(visit.bus, visit.actor, all=True, source=visit.query.get("source"))
    return visit.redirect("dead-letters", done="drop-all")


@pages.add("GET", _ONE)
def one_letter(visit: Visit, entry: str, shard: str) -> Response:
    return visit.page("dead_letter.html", letter=_find(visit, entry, shard))


@pages.add("POST", f"{_ONE}/retry", "admin")
def retry(visit: Visit, entry: str, shard: str) -> Response:
    since, letter = visit.now, _find(visit, entry, shard)
    if not dead_letters.retry(visit.bus, letter, by=visit.actor.name):
        raise _gone()
    call = letter.result
    return visit.redirect("dead-letters", done="retry", id=call.id, of=call.source, since=since)


@pages.add("POST", f"{_ONE}/drop", "admin")
def drop(visit: Visit, entry: str, shard: str) -> Response:
    if not dead_letters.drop(visit.bus, _find(visit, entry, shard), by=visit.actor.name):
        raise _gone()
    return visit.redirect("dead-letters", done="drop")


def _rerun(visit: Visit) -> Result | None:
    """How the dead letter that the visitor has just retried ended, once it has."""
    if not {"id", "since"} <= (query := visit.query).keys():
        return None
    filters = replace(Filters.from_terms([f"since={query['since']}"]), id=query["id"], source=query.get("of"))
    return next(iter(find(visit.bus, filters, 1, _SEARCH_SECONDS).results), None)


def _find(visit: Visit, entry: str, shard: str) -> dead_letters.DeadLetter:
    number, shards = Position.read(f"{entry}/{shard}").shard, visit.bus.shards
    if number < len(shards) and (letter := dead_letters.dead_letter_at(visit.bus, shards[number], entry)):
        return letter
    raise _gone()


def _gone() -> HttpError:
    return HttpError(404, "This dead letter is gone: it was retried or dropped already.")
