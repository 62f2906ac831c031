"""Blocking one agent, or all, at once."""

from __future__ import annotations

from typing import Annotated

from hookbus.bus import freezes
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.bus.message import LONGEST_TEXT
from hookbus.operations.operation import About, Actor, Answer, ConflictError, about_text, operation

Agent = Annotated[str | None, about_text("The agent. Left out: the freeze of all agents.")]
Reason = Annotated[str | None, About("Blocked agents read it.", max_length=LONGEST_TEXT)]


@operation("GET", "/api/freezes", "viewer")
def list_freezes(bus: Bus, actor: Actor) -> Answer:
    """List the freezes in force."""
    return {"freezes": [each._asdict() for each in freezes.freezes(bus)]}


@operation("POST", "/api/freeze", "admin")
def freeze(bus: Bus, actor: Actor, *, source: Agent = None, reason: Reason = None) -> Answer:
    """Block one agent, or all, on every worker within a second."""
    frozen = freezes.freeze(bus, source, by=actor.name, reason=reason)
    return frozen._asdict() | {"workers": len(live_workers(bus))}


@operation("POST", "/api/unfreeze", "admin", codes={409: "No such freeze holds."})
def unfreeze(bus: Bus, actor: Actor, *, source: Agent = None) -> Answer:
    """Lift one freeze. Lifting that of all agents leaves those of single agents in force."""
    if not freezes.unfreeze(bus, source, by=actor.name):
        raise ConflictError("No such freeze is in force. GET /api/freezes lists those that are.")
    return {}
