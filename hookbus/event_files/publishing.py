"""Publishes a file of events as one batch, a few at a time, with an outcome for every line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result, result_of
from hookbus.errors import HookbusError
from hookbus.event_files.reading import EventLine
from hookbus.producer.producer import Producer, status_for

NO_VERDICT = ("expired", "unavailable")

_AT_ONCE = 64  # what one worker process runs at once, so that no event's time passes in a queue
_ROUNDS_BEFORE_GIVING_UP = 3


class LineResult(NamedTuple):
    """What became of one line. It has no result if the bus took it and nobody waited."""

    line: int
    id: str
    name: str
    result: Result | None

    @property
    def status(self) -> str:
        return self.result.status if self.result else "emitted"

    def to_dict(self) -> dict[str, Any]:
        fields = self.result.to_dict() if self.result else {"id": self.id, "name": self.name}
        return fields | {"line": self.line}


def publish_entries(
    producer: Producer,
    entries: Iterable[EventLine],
    *,
    wait: bool = True,
    in_order: bool = False,
    session: str | None = None,
    order_key: str | None = None,
) -> Iterator[list[LineResult]]:
    """The outcomes in the entries' order. Once the bus has stopped answering, the rest are not sent."""
    batch_id, silent_rounds = new_id(), 0

    def completed(entry: EventLine) -> EventLine:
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
            results = [*producer.publish_batch(events)] if wait else [_emit(producer, e) for e in events]
            if statuses := {result and result.status for result in results} - {"invalid"}:
                silent_rounds = silent_rounds + 1 if statuses <= {*NO_VERDICT} else 0
        in_turn = iter(results)
        yield [
            LineResult(line, event.id, event.name, next(in_turn)) if event else _bad_line(line, why, batch_id)
            for line, event, why, _ in some
        ]


def _rounds(entries: Iterable[EventLine], size: int, source: str | None) -> Iterator[list[EventLine]]:
    """No round has an order key twice, or the second event would spend its time waiting for the first."""
    some: list[EventLine] = []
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


def _bad_line(line: int, why: str | None, batch_id: str) -> LineResult:
    result = Result(id="", name="", status="invalid", blocked=True, reason=why, error=why, batch_id=batch_id)
    return LineResult(line, "", "", result)
