"""Events that used up their retries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field

from hookbus.bus import dead_letters
from hookbus.gateway.answers import Refusal
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Done, Page, Query, Result, Text, Time

routes = Routes("Dead letters")

_ONE = {404: "No dead letter has that id.", 409: "Several sources have used that id: give `source`."}


class OfSource(Query):
    source: Text | None = Field(None, description="Only this agent's.")


class Listing(OfSource, Page):
    offset: int = Field(0, ge=0, le=1 << 40, description="How many to skip.")


class Attempt(BaseModel):
    at: str = Field(description="ISO 8601.")
    handler: str | None = None
    error: str


class DeadLetter(Result):
    """All of it is masked. The event itself never leaves Redis."""

    attempts: list[Attempt]
    failed_at: Time


class DeadLetters(Done):
    dead_letters: list[DeadLetter]
    more: bool = Field(description="Whether others follow these.")


class Taken(Done):
    count: int = Field(description="How many dead letters had that id.")


@routes.add("GET", "/api/dead-letters", "reviewer", query=Listing, answer=DeadLetters)
def list_dead_letters(call: Call, query: Listing) -> dict[str, Any]:
    """List dead letters, oldest first."""
    found = list(islice(_of_source(call, query), query.offset, query.offset + query.limit + 1))
    letters = [letter.to_dict() for letter in found[: query.limit]]
    return {"success": True, "dead_letters": letters, "more": len(found) > query.limit}


@routes.add("POST", "/api/dead-letters/{id}/retry", "admin", query=OfSource, answer=Taken, codes=_ONE)
def retry_dead_letter(call: Call, id: str, query: OfSource) -> dict[str, Any]:
    """Run a dead letter again, from its original data."""
    return _take(call, id, query, dead_letters.retry)


@routes.add("DELETE", "/api/dead-letters/{id}", "admin", query=OfSource, answer=Taken, codes=_ONE)
def drop_dead_letter(call: Call, id: str, query: OfSource) -> dict[str, Any]:
    """Drop a dead letter for good."""
    return _take(call, id, query, dead_letters.drop)


def _of_source(call: Call, query: OfSource) -> Iterator[dead_letters.DeadLetter]:
    letters = dead_letters.dead_letters(call.bus)
    return (letter for letter in letters if query.source in (None, letter.result.source))


def _take(call: Call, event_id: str, query: OfSource, act: Callable[..., Any]) -> dict[str, Any]:
    letters = [letter for letter in _of_source(call, query) if letter.result.id == event_id]
    if len({letter.result.source for letter in letters}) > 1:
        raise Refusal(409, "Several sources have a dead letter with that id. Name one with ?source=NAME.")
    if not (count := len(act(call.bus, *letters, by=call.actor))):
        raise Refusal(404, "No dead letter has that id. GET /api/dead-letters lists them.")
    return {"success": True, "count": count}
