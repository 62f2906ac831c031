"""Blocking one agent, or all, at once."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from hookbus.bus import freezes
from hookbus.bus.message import LONGEST_TEXT
from hookbus.gateway.answers import Refusal
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Body, Done, Text, Time

routes = Routes("Freezes")


class Unfreezing(Body):
    source: Text | None = Field(None, description="The agent. Left out: the freeze of all agents.")


class Freezing(Unfreezing):
    reason: str | None = Field(None, max_length=LONGEST_TEXT, description="Blocked agents read it.")


class Freeze(BaseModel):
    source: str | None = Field(description="Null for all agents.")
    by: str
    at: Time
    reason: str | None


class Frozen(Freeze, Done):
    pass


class Freezes(Done):
    freezes: list[Freeze]


@routes.add("GET", "/api/freezes", "reviewer", answer=Freezes)
def list_freezes(call: Call) -> dict[str, Any]:
    """List the freezes in force."""
    return {"success": True, "freezes": [each._asdict() for each in freezes.freezes(call.bus)]}


@routes.add("POST", "/api/freeze", "admin", body=Freezing, answer=Frozen)
def freeze(call: Call, body: Freezing) -> dict[str, Any]:
    """Block one agent, or all, on every worker within a second."""
    frozen = freezes.freeze(call.bus, body.source, by=call.actor, reason=body.reason)
    return {"success": True} | frozen._asdict()


@routes.add(
    "POST", "/api/unfreeze", "admin", body=Unfreezing, answer=Done, codes={409: "No such freeze holds."}
)
def unfreeze(call: Call, body: Unfreezing) -> dict[str, Any]:
    """Lift one freeze. Lifting that of all agents leaves those of single agents in force."""
    if not freezes.unfreeze(call.bus, body.source, by=call.actor):
        raise Refusal(409, "No such freeze is in force. GET /api/freezes lists those that are.")
    return {"success": True}
