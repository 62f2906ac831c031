"""Stopping one agent, or all."""

from __future__ import annotations

from starlette.responses import Response

from hookbus.bus import freezes
from hookbus.gateway.answers import Refusal
from hookbus.gateway.console.rendering import redirect, url
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.search.results import Filters, latest

pages = Pages()

_PAGE = "/console/freeze"
_RESULTS_FOR_NAMES = 200


@pages.add("GET", _PAGE)
def freeze_page(visit: Visit) -> Response:
    recent = [] if "hookbus-seen" in visit.call.headers else latest(visit.bus, Filters(), _RESULTS_FOR_NAMES)
    return visit.page("freeze.html", sources=sorted({result.source for result in recent if result.source}))


@pages.add("POST", _PAGE, "admin")
def freeze(visit: Visit) -> Response:
    source = visit.form.get("source", "").strip() or None
    if (source is None) != ("all" in visit.form):  # a name that was left out must not stop everybody
        raise Refusal(400, "Name the agent to freeze.")
    freezes.freeze(visit.bus, source, by=visit.actor, reason=visit.form.get("reason", "").strip() or None)
    return redirect(url(_PAGE, done="freeze"))


@pages.add("POST", "/console/unfreeze", "admin")
def unfreeze(visit: Visit) -> Response:
    """The source is in the query, where a browser changes none of its characters."""
    if not freezes.unfreeze(visit.bus, visit.query.get("source"), by=visit.actor):
        raise Refusal(409, "That freeze was lifted already.")
    return redirect(url(_PAGE, done="unfreeze"))
