"""Dead letters: what failed and why, to retry or to drop."""

from __future__ import annotations

from itertools import islice

from starlette.responses import Response

from hookbus.bus import dead_letters
from hookbus.gateway.answers import Refusal
from hookbus.gateway.console.rendering import redirect, url
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.search.results import Position

pages = Pages()

_LIST, _ONE = "/console/dead-letters", "/console/dead-letters/{entry}/{shard}"
_ROWS = 50


@pages.add("GET", _LIST)
def listing(visit: Visit) -> Response:
    asked = visit.query.get("skip", "")
    skip = int(asked) if asked.isdecimal() and len(asked) < 10 else 0
    letters = [*islice(dead_letters.dead_letters(visit.bus), skip, skip + _ROWS)]
    return visit.page("dead_letters.html", letters=letters, skip=skip)


@pages.add("POST", f"{_LIST}/retry", "admin")
def retry_all(visit: Visit) -> Response:
    dead_letters.retry(visit.bus, *dead_letters.dead_letters(visit.bus), by=visit.actor)
    return redirect(url(_LIST, done="retry-all"))


@pages.add("GET", _ONE)
def one_letter(visit: Visit, entry: str, shard: str) -> Response:
    return visit.page("dead_letter.html", letter=_find(visit, entry, shard))


@pages.add("POST", f"{_ONE}/retry", "admin")
def retry(visit: Visit, entry: str, shard: str) -> Response:
    if not dead_letters.retry(visit.bus, _find(visit, entry, shard), by=visit.actor):
        raise _gone()
    return redirect(url(_LIST, done="retry"))


@pages.add("POST", f"{_ONE}/drop", "admin")
def drop(visit: Visit, entry: str, shard: str) -> Response:
    if not dead_letters.drop(visit.bus, _find(visit, entry, shard), by=visit.actor):
        raise _gone()
    return redirect(url(_LIST, done="drop"))


def _find(visit: Visit, entry: str, shard: str) -> dead_letters.DeadLetter:
    number, shards = Position.read(f"{entry}/{shard}").shard, visit.bus.shards
    if number < len(shards) and (letter := dead_letters.dead_letter_at(visit.bus, shards[number], entry)):
        return letter
    raise _gone()


def _gone() -> Refusal:
    return Refusal(404, "This dead letter is gone: it was retried or dropped already.")
