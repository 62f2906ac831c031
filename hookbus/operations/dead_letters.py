"""Events that used up their retries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Annotated

from hookbus.bus.bus import Bus
from hookbus.bus.dead_letters import DeadLetter, dead_letters, drop, retry
from hookbus.errors import ConfigError
from hookbus.operations.operation import (
    About,
    Actor,
    After,
    Answer,
    ConflictError,
    Limit,
    NotFoundError,
    Offset,
    Source,
    operation,
)

Ids = Annotated[list[str] | None, About("Only those of the events with these ids.", max_length=10_000)]
All = Annotated[bool, About("All that there are now, in the place of `ids`.")]
Action = Callable[..., list[DeadLetter]]

_SHARED_ID = {409: "Several sources have used that id: give `source`."}
_ONE = {404: "No dead letter has that id."} | _SHARED_ID


@operation("GET", "/api/dead-letters", "viewer")
def list_dead_letters(
    bus: Bus,
    actor: Actor,
    *,
    source: Source = None,
    ids: Ids = None,
    limit: Limit = 100,
    offset: Offset = 0,
    after: After = None,
) -> Answer:
    """List dead letters, oldest first."""
    found = [*islice(_chosen(bus, ids, source, after), offset, offset + limit + 1)]
    following = found[limit - 1].position if len(found) > limit else None
    listed = [letter.to_dict() for letter in found[:limit]]
    return {"dead_letters": listed, "more": bool(following), "next": following}


@operation("POST", "/api/dead-letters/{id}/retry", "admin", codes=_ONE, in_query=True)
def retry_dead_letter(bus: Bus, actor: Actor, *, id: str, source: Source = None) -> Answer:
    """Run a dead letter again, from its original data."""
    return _take_one(bus, actor, retry, id, source)


@operation("DELETE", "/api/dead-letters/{id}", "admin", codes=_ONE)
def drop_dead_letter(bus: Bus, actor: Actor, *, id: str, source: Source = None) -> Answer:
    """Drop a dead letter for good."""
    return _take_one(bus, actor, drop, id, source)


@operation("POST", "/api/dead-letters:retry", "admin", codes=_SHARED_ID)
def retry_dead_letters(
    bus: Bus, actor: Actor, *, ids: Ids = None, all: All = False, source: Source = None
) -> Answer:
    """Run many dead letters again, as one act."""
    return _take(bus, actor, retry, ids, all, source)


@operation("POST", "/api/dead-letters:drop", "admin", codes=_SHARED_ID)
def drop_dead_letters(
    bus: Bus, actor: Actor, *, ids: Ids = None, all: All = False, source: Source = None
) -> Answer:
    """Drop many dead letters for good, as one act."""
    return _take(bus, actor, drop, ids, all, source)


def _chosen(
    bus: Bus, ids: list[str] | None, source: str | None, after: str | None = None
) -> Iterator[DeadLetter]:
    wanted = set(ids or ())
    for letter in dead_letters(bus, after):
        if (not wanted or letter.result.id in wanted) and source in (None, letter.result.source):
            yield letter


def _take_one(bus: Bus, actor: Actor, action: Action, event_id: str, source: str | None) -> Answer:
    if not (answer := _take(bus, actor, action, [event_id], False, source))["count"]:
        raise NotFoundError("No dead letter has that id. GET /api/dead-letters lists them.")
    return answer


def _take(
    bus: Bus, actor: Actor, action: Action, ids: list[str] | None, everything: bool, source: str | None
) -> Answer:
    if bool(ids) == everything:
        raise ConfigError("Give either `ids` or `all`.")
    letters = [*_chosen(bus, ids, source)]
    sources: dict[str, str | None] = {}
    for call in (letter.result for letter in letters if ids):
        if sources.setdefault(call.id, call.source) != call.source:  # each agent chooses its own ids
            raise ConflictError(
                f"Several agents have a dead letter with the id {call.id}. "
                "Name one with --source, or over HTTP with `source`."
            )
    taken = [letter.result for letter in action(bus, *letters, by=actor.name)]
    events = [{"id": call.id, "name": call.name, "source": call.source} for call in taken]
    return {"count": len(events), "events": events}
