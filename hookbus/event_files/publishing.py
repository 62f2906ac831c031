"""Publishes a file of events as one batch, a few at a time, with an outcome for every line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result, result_of
from hookbus.errors import HookbusError, UnavailableError
from hookbus.event_files.reading import Entry
from hookbus.producer.producer import Producer

NO_VERDICT = ("expired", "unavailable")

_AT_ONCE = 64  # what one worker process runs at once, so that no event's time passes in a queue
_ROUNDS_BEFORE_GIVING_UP = 3


class Outcome(NamedTuple):
    """What became of one line. It has no result if the bus took it and nobody waited."""

    line: int
    id: str
    name: str
    result: Result | None

    @property
    def status(self) -> str:
        return self.result.status if self.result else "emitted"

    def to_dict(self) -> dict[str, Any]:
        return (self.result.to_dict() if self.result else {"id": self.id, "name": self.name}) | {
            "line": self.line
        }


def publish_entries(
    producer: Producer,
    entries: Iterable[Entry],
    *,
    wait: bool = True,
    in_order: bool = False,
    session: str | None = None,
) -> Iterator[list[Outcome]]:
    """The outcomes in the entries' order. Once the bus has stopped answering, the rest are not sent."""
    remaining, batch_id, silent_rounds = iter(entries), new_id(), 0
    while some := [*islice(remaining, _AT_ONCE if wait and not in_order else 1)]:
        events = [entry.event for entry in some if entry.event]
        for event in events:
            event.batch_id, event.session = event.batch_id or batch_id, event.session or session
        results: list[Result | None]
        if silent_rounds >= _ROUNDS_BEFORE_GIVING_UP:
            reason = "Not sent: the lines before it got no answer from the bus."
            results = [result_of(event, "unavailable", reason=reason, error=reason) for event in events]
        else:
            results = (
                [*producer.publish_batch(events)] if wait else [_emit(producer, event) for event in events]
            )
            if statuses := {result and result.status for result in results} - {"invalid"}:
                silent_rounds = silent_rounds + 1 if statuses <= {*NO_VERDICT} else 0
        in_turn = iter(results)
        yield [
            _outcome(entry, next(in_turn)) if entry.event else _bad_line(entry, batch_id) for entry in some
        ]


def _emit(producer: Producer, event: Event) -> Result | None:
    try:
        producer.emit(event)
    except UnavailableError as error:
        return result_of(event, "unavailable", reason=str(error), error=str(error))
    except HookbusError as error:
        return result_of(event, "invalid", reason=str(error), error=str(error))
    return None


def _outcome(entry: Entry, result: Result | None) -> Outcome:
    assert entry.event
    return Outcome(entry.line, entry.event.id, entry.event.name, result)


def _bad_line(entry: Entry, batch_id: str) -> Outcome:
    why = entry.problem
    result = Result(id="", name="", status="invalid", blocked=True, reason=why, error=why, batch_id=batch_id)
    return Outcome(entry.line, "", "", result)
