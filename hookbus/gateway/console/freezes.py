"""Stopping one agent, or all."""

from __future__ import annotations

from starlette.responses import Response

from hookbus.bus import freezes
from hookbus.gateway.console.agents import is_known, known_agents, names_like
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError

pages = Pages()

_PAGE = "/console/freeze"


@pages.add("GET", _PAGE)
def freeze_page(visit: Visit) -> Response:
    """A freeze of a name that no agent has holds, as that agent may yet come. The page warns of it."""
    name = visit.query.get("frozen")
    is_unknown = name is not None and not is_known(visit.bus, name)
    agents = known_agents(visit.bus) if is_unknown or not visit.is_poll else []
    similar = names_like(name, agents) if name and is_unknown else []
    return visit.page("freeze.html", agents=agents, is_unknown=is_unknown, similar=similar)


@pages.add("POST", _PAGE, "admin")
def freeze(visit: Visit) -> Response:
    source = visit.query.get("source") or visit.form.get("source", "").strip() or None
    if (source is None) != ("all" in visit.form):  # a name that was left out must not stop everybody
        raise HttpError(400, "Name the agent to freeze.")
    reason = visit.form.get("reason", "").strip() or None
    freezes.freeze(visit.bus, source, by=visit.actor.name, reason=reason)
    return visit.redirect("freeze", done="freeze", frozen=source)


@pages.add("POST", "/console/unfreeze", "admin")
def unfreeze(visit: Visit) -> Response:
    """The source is in the query, where a browser changes none of its characters."""
    if not freezes.unfreeze(visit.bus, visit.query.get("source"), by=visit.actor.name):
        raise HttpError(409, "That freeze was lifted already.")
    return visit.redirect("freeze", done="unfreeze", lifted=visit.query.get("source"))
