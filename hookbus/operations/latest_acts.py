"""The record of admin acts."""

from __future__ import annotations

from typing import Annotated

from hookbus.bus.acts import latest_acts
from hookbus.bus.bus import Bus
from hookbus.operations.operation import About, Actor, Answer, Limit, operation

ACT_ID = r"^[1-9][0-9]{0,14}-[0-9]{1,15}$"
Before = Annotated[str | None, About("Only those before the act with this id.", pattern=ACT_ID)]


@operation("GET", "/api/acts", "auditor")
def list_acts(bus: Bus, actor: Actor, *, limit: Limit = 100, before: Before = None) -> Answer:
    """List who approved, froze, registered, revoked or dropped what, newest first."""
    return {"acts": latest_acts(bus, limit, before)}
