"""Takes the records of the calls that a command hook judged by itself while the gateway was away."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from typing import Annotated, Any

import structlog
from msgpack import unpackb
from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, SkipValidation

from hookbus.bus.keys import Shard, quoted
from hookbus.bus.message import Header, Message
from hookbus.bus.once import add_once, result_entry
from hookbus.bus.scripts import Argument
from hookbus.bus.verdicts import Edit
from hookbus.chain.result import Status, StepOutcome
from hookbus.errors import InvalidEventError
from hookbus.gateway.bodies import checked
from hookbus.gateway.responses import HttpError
from hookbus.gateway.routes.publishing import admit_batch
from hookbus.gateway.routing import HttpCall, Routes
from hookbus.gateway.shapes import Body, Done, Text
from hookbus.policy.records import recorders_in_force
from hookbus.worker.policy import Recorders

routes = Routes("Publishing")

FALLBACK_NOTE = {"fallback": "Judged on the agent's machine while the gateway was away, by its own account."}

Name = Annotated[str, Field(max_length=512)]

log = structlog.get_logger()


class SpooledStep(BaseModel):
    name: Name
    outcome: StepOutcome
    milliseconds: float = Field(allow_inf_nan=False)


class Spooled(BaseModel):
    """A result. Fields that only the bus can vouch for, such as `source` and `decided_by`, are ignored."""

    model_config = ConfigDict(allow_inf_nan=False)

    id: Text
    name: Text
    status: Status
    data: dict[str, Any] = {}
    original: dict[str, Any] | None = None
    truncated: bool = False
    created_at: AwareDatetime | None = None
    session: Name | None = None
    trace_id: Name | None = None
    blocked_by: Name | None = None
    policy: Name | None = None
    reason: str | None = None
    error: str | None = None
    duration_ms: float = 0
    steps: list[SpooledStep] = Field([], max_length=200)
    shadowed: list[Name] = Field([], max_length=200)
    notes: dict[Name, str] = Field({}, max_length=20)


class Spool(Body):
    records: list[SkipValidation[Spooled | Any]] = Field(description="A bad one costs only itself.")


class Handed(Done):
    added: int = Field(description="How many were new. The bus knows a source's last 10,000 by their ids.")
    refused: list[str] = Field(description="What is wrong with each record that could not be read.")


@routes.add("POST", "/api/hook/spool", "publisher", body=Spool, answer=Handed)
async def hand_over_spool(call: HttpCall, body: Spool) -> dict[str, Any]:
    """Add the records of calls that were judged while the gateway was away.

    No hook runs. Each is masked, marked under `notes.fallback`, and added once however often it is sent.
    """
    admit_batch(call, len(body.records))
    added, refused = await asyncio.to_thread(_add, call, body.records)
    if refused:
        about = {"source": call.token.name, "error": refused[0]}
        call.services.log.write(log.warning, "A spool held a bad record", call.token.name, **about)
    return {"success": True, "added": added, "refused": refused}


def _add(call: HttpCall, records: list[Any]) -> tuple[int, list[str]]:
    bus, refused = call.bus, []
    if (recorders := recorders_in_force(bus)) is None:
        raise HttpError(503, "No worker runs, so nothing says what records must leave out. Send them later.")
    entries: defaultdict[Shard, dict[str, list[Argument]]] = defaultdict(dict)
    for number, fields in enumerate(records, 1):
        try:
            spooled = checked(Spooled, fields, "A record")
            entry = result_entry(spooled.status, _record(call, spooled, recorders))
        except (HttpError, InvalidEventError) as error:
            refused.append(f"Record {number}: {error}")
        else:
            entries[bus.shard_for(call.token.name, spooled.id)][spooled.id] = entry
    added = 0
    for shard, of_shard in entries.items():
        # This changes nothing, but a full Redis refuses it, and so takes no records.
        bus.call(shard, "HINCRBY", shard.meter, "results_written", 0)
        added += add_once(bus, shard, "results", f"spool:{quoted(call.token.name)}", of_shard)
    return added, refused


def _record(call: HttpCall, spooled: Spooled, recorders: Recorders) -> bytes:
    header: Header = spooled.model_dump(include={"id", "name", "session", "trace_id"}, exclude_none=True)
    header |= {"source": call.token.name, "labels": call.token.labels}
    if spooled.created_at:
        header["created_at"] = spooled.created_at.timestamp()
    verdict = spooled.model_dump(exclude={*header, "data", "original"}, exclude_defaults=True)
    verdict["notes"] = spooled.notes | FALLBACK_NOTE
    verdict["steps"] = [(step.name, step.outcome, step.milliseconds) for step in spooled.steps]
    after = Message(header, spooled.data, call.bus.limits).data  # held to the limits of any event
    before = after if spooled.original is None else Message(header, spooled.original, call.bus.limits).data
    return recorders.for_event(header).record(header, verdict, Edit(before, unpackb(after), after))
