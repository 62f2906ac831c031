"""The record of admin acts."""

from __future__ import annotations

import json
from typing import Any

from pydantic import BaseModel, Field

from hookbus.bus.bus import Bus
from hookbus.bus.link import as_dict
from hookbus.bus.records import entry_time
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


def latest_acts(bus: Bus, limit: int, before: str | None = None) -> list[dict[str, Any]]:
    entries = bus.call(
        bus.keys, "XREVRANGE", bus.keys.acts, f"({before}" if before else "+", "-", "COUNT", limit
    )
    return [_read(entry_id, as_dict(fields)) for entry_id, fields in entries]


def _read(entry_id: bytes, fields: dict[bytes, bytes]) -> dict[str, Any]:
    return {
        "id": entry_id.decode(),
        "at": entry_time(entry_id),
        "actor": fields[b"actor"].decode(),
        "action": fields[b"action"].decode(),
        "details": json.loads(fields[b"details"]),
    }
