"""The record of admin acts."""

from __future__ import annotations

from typing import Any

from pydantic import BaseModel, Field

from hookbus.bus.acts import latest_acts
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Done, Page, Time

routes = Routes("Admin acts")


class Earlier(Page):
    before: str | None = Field(
        None, pattern=r"^[1-9][0-9]{0,14}-[0-9]{1,15}$", description="Only those before the act with this id."
    )


class Act(BaseModel):
    id: str
    at: Time
    actor: str = Field(description="A token's name, or the user and machine of a command.")
    action: str
    details: dict[str, Any]


class Acts(Done):
    acts: list[Act]


@routes.add("GET", "/api/acts", "admin", query=Earlier, answer=Acts)
def list_acts(call: Call, query: Earlier) -> dict[str, Any]:
    """List who approved, froze, registered, revoked or dropped what, newest first."""
    return {"success": True, "acts": latest_acts(call.bus, query.limit, query.before)}
