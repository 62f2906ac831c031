"""Publishes a file of events as one batch, a few at a time, with an outcome for every line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result, result_of
from hookbus.errors import HookbusError
from hookbus.event_files.reading import Entry
from hookbus.producer.producer import Producer, status_for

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
    order_key: str | None = None,
) -> Iterator[list[Outcome]]:
    """The outcomes in the entries' order. Once the bus has stopped answering, the rest are not sent."""
    batch_id, silent_rounds = new_id(), 0

    def completed(entry: Entry) -> Entry:
        if event := entry.event:
            event.batch_id, event.session = event.batch_id or batch_id, event.session or session
            event.order_key = event.order_key or order_key
        return entry

    for some in _rounds(map(completed, entries), _AT_ONCE if wait and not in_order else 1, producer.source):
        events = [entry.event for entry in some if entry.event]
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


def _rounds(entries: Iterable[Entry], size: int, source: str | None) -> Iterator[list[Entry]]:
    """No round has an order key twice, or the second event would spend its time waiting for the first."""
    some: list[Entry] = []
    keys: set[tuple[str | None, str]] = set()
    for entry in entries:
        if (event := entry.event) and event.order_key:
            if (key := (event.source or source, event.order_key)) in keys:
                yield some
                some, keys = [], set()
            keys.add(key)
        some.append(entry)
        if len(some) == size:
            yield some
            some, keys = [], set()
    if some:
        yield some


def _emit(producer: Producer, event: Event) -> Result | None:
    try:
        producer.emit(event)
    except HookbusError as error:
        return result_of(event, status_for(error), reason=str(error), error=str(error))
    return None


def _outcome(entry: Entry, result: Result | None) -> Outcome:
    assert entry.event
    return Outcome(entry.line, entry.event.id, entry.event.name, result)


def _bad_line(entry: Entry, batch_id: str) -> Outcome:
    why = entry.problem
    result = Result(id="", name="", status="invalid", blocked=True, reason=why, error=why, batch_id=batch_id)
    return Outcome(entry.line, "", "", result)
