"""How the bus is doing, and acknowledging its warnings."""

from __future__ import annotations

from typing import Annotated

from hookbus.bus.bus import Bus
from hookbus.monitoring import acknowledgements
from hookbus.monitoring.risks import acknowledged_risks, find_risks
from hookbus.monitoring.status import read_status
from hookbus.operations.operation import About, Actor, Answer, NotFoundError, operation

Why = Annotated[str, About("Why it is acceptable.", min_length=1, max_length=acknowledgements.LONGEST_REASON)]
_UNKNOWN = {404: "No such warning can be acknowledged, or it was not."}


@operation("GET", "/api/status", "viewer")
def show_status(bus: Bus, actor: Actor) -> Answer:
    """Show the workers, the policy, the traffic, each agent's load, and what needs attention."""
    status = read_status(bus)
    accepted = [
        risk._asdict() | status.acknowledged[risk.code]._asdict() for risk in acknowledged_risks(status)
    ]
    return status.to_dict() | {
        "warnings": [risk._asdict() for risk in find_risks(status)],
        "acknowledged": accepted,
    }


@operation("POST", "/api/warnings/{code}/acknowledgement", "admin", codes=_UNKNOWN)
def acknowledge_warning(bus: Bus, actor: Actor, *, code: str, why: Why) -> Answer:
    """Accept a warning about a setting, so that it no longer counts among the warnings."""
    if code not in acknowledgements.CODES:
        raise NotFoundError(f"Only these warnings can be acknowledged: {', '.join(acknowledgements.CODES)}.")
    acknowledgements.acknowledge(bus, code, by=actor.name, why=why)
    return {}


@operation("DELETE", "/api/warnings/{code}/acknowledgement", "admin", codes=_UNKNOWN)
def withdraw_acknowledgement(bus: Bus, actor: Actor, *, code: str) -> Answer:
    """Let a warning count again."""
    if code not in acknowledgements.CODES or not acknowledgements.withdraw(bus, code, by=actor.name):
        raise NotFoundError("That warning is not acknowledged. `hookbus status` shows those that are.")
    return {}
