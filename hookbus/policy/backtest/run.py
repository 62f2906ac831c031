"""Every event of a source through a replay, beside the verdict that it is compared with."""

from __future__ import annotations

import time
from collections import Counter, OrderedDict
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from hookbus.bus.limits import Limits
from hookbus.bus.message import Message, header_of
from hookbus.chain.event import Event
from hookbus.chain.result import Result, Status, result_of
from hookbus.errors import InvalidEventError
from hookbus.policy.backtest.blind_spots import hidden_fields
from hookbus.policy.backtest.replay import Replay
from hookbus.policy.backtest.sources import Item, Source
from hookbus.text.amounts import counted

ClockName = Literal["created", "recorded"]

_LIMITS = Limits()
_NO_VERDICT = ("expired", "invalid", "unavailable")
_OUT_OF_ORDER_SECONDS, _SKEW_SECONDS = 5, 60
_REMEMBERED_BYTES, _BYTES_PER_OUTCOME = 32 << 20, 2048
_NOTES = {
    "not judged": "{} ended by a freeze, or with no verdict. No policy had a say, so those stay as recorded.",
    "no facts": "{} that a hook stopped would delete or discard files of unknown origin. "
    "Live, the hook looks at the disk, and lets a command pass if it loses nothing.",
    "timeless": "{} had no created_at, and got the time of the event before: no window moved on.",
    "out of order": "{} came after one with a later time. Limits count in order, so sort by time first.",
    "skewed": "{} reached the record over a minute off their created_at. "
    "Live limits go by the server's clock; --clock recorded does too.",
}


class Baseline(NamedTuple):
    """The recorded verdict, or the second policy's."""

    status: Status
    blocked_by: str | None


class Replayed(NamedTuple):
    """What became of one item. `result` is not masked yet."""

    item: Item
    result: Result
    was: Baseline | None = None
    doubted: tuple[str, ...] = ()
    time: float | None = None  # None if no hook saw it

    @property
    def is_bad_input(self) -> bool:
        return self.result.status == "invalid" and (self.item.event is None or not self.item.is_record)

    @property
    def is_changed(self) -> bool:
        return self.was is not None and self.was.status != self.result.status


class Backtest:
    """Iterate over it for one outcome to an event, in order."""

    def __init__(
        self, source: Source, replay: Replay, against: Replay | None = None, clock: ClockName = "created"
    ) -> None:
        self._source, self._replay, self._against, self._clock = source, replay, against, clock
        self._note_counts = Counter[str]()
        self._time: float | None = None
        self._recent: OrderedDict[str, tuple[bytes, int, Replayed]] = OrderedDict()
        self._recent_bytes = 0

    def __iter__(self) -> Iterator[Replayed]:
        return (self._outcome(item) for item in self._source if not item.is_decision)

    @property
    def notes(self) -> list[str]:
        """How the answers so far could differ from what the live bus would have said."""
        notes = [_NOTES[kind].format(counted(count, "event")) for kind, count in self._note_counts.items()]
        if webhooks := self._replay.webhooks:
            notes.append(
                f"No webhook is called, so these pass all but their recorded blocks: {', '.join(webhooks)}."
            )
        return self._source.notes + notes

    def _outcome(self, item: Item) -> Replayed:
        if item.event is None:
            return _invalid(item, item.problem)
        if not item.is_record:
            return self._as_published(item, item.event)
        status, by = item.fields["status"], _text(item.fields.get("blocked_by"))
        if status in _NO_VERDICT or by == "freeze":
            self._note_counts["not judged"] += 1
            reason = _text(item.fields.get("reason"))
            return Replayed(item, result_of(item.event, status, blocked_by=by, reason=reason))
        return self._judged(item, item.event, self._time_of(item), Baseline(status, by))

    def _as_published(self, item: Item, event: Event) -> Replayed:
        """Before any hook runs, the bus refuses some events, and knows one that is sent again."""
        try:
            message = Message(header_of(event, None, {}), event.data, _LIMITS)
        except InvalidEventError as error:
            return _invalid(item, str(error))
        now = self._time_of(item)
        if item.fields.get("id") in (None, ""):
            return self._judged(item, event, now, None)
        self._forget(now - _LIMITS.remember)
        if known := self._recent.get(message.dedup_name):
            fingerprint, _, first = known
            if fingerprint != message.fingerprint:
                problem = f"The id was used for other content, on {first.item.place}. Give it its own."
                return _invalid(item, problem)
            return first._replace(item=item)
        outcome, size = self._judged(item, event, now, None), len(message.data) + _BYTES_PER_OUTCOME
        self._recent[message.dedup_name] = message.fingerprint, size, outcome
        self._recent_bytes += size
        return outcome

    def _forget(self, before: float) -> None:
        while self._recent:
            _, size, oldest = next(iter(self._recent.values()))
            if (oldest.time or 0) > before and self._recent_bytes < _REMEMBERED_BYTES:
                return
            self._recent.popitem(last=False)
            self._recent_bytes -= size

    def _judged(self, item: Item, event: Event, now: float, was: Baseline | None) -> Replayed:
        record = item.fields if item.is_record else {}
        is_truncated = bool(record.get("truncated"))
        hidden = hidden_fields(event, is_truncated, self._replay.records.drop if record else ())
        result, doubted = self._replay.judge(event, now, record, hidden)
        result.truncated = is_truncated
        if item.lacks_facts and result.blocked:
            self._note_counts["no facts"] += 1
        if self._against:
            other, also_doubted = self._against.judge(event, now, record, hidden)
            was, doubted = Baseline(other.status, other.blocked_by), doubted + also_doubted
        return Replayed(item, result, was, tuple(dict.fromkeys(doubted)), now)

    def _time_of(self, item: Item) -> float:
        """Each event keeps its own time, so that one agent's wrong clock does not move the others'."""
        created, recorded = item.created_at, item.recorded_at
        choices = (recorded, created) if self._clock == "recorded" else (created, recorded)
        now = next((each for each in choices if each is not None), None)
        if now is None:
            self._note_counts["timeless"] += 1
            now = time.time() if self._time is None else self._time
        elif self._time is not None and now < self._time - _OUT_OF_ORDER_SECONDS:
            self._note_counts["out of order"] += 1
        if recorded is not None and abs(recorded - now) > _SKEW_SECONDS:
            self._note_counts["skewed"] += 1
        self._time = now
        return now


def _invalid(item: Item, problem: str | None) -> Replayed:
    if item.event:
        return Replayed(item, result_of(item.event, "invalid", reason=problem, data={}))
    return Replayed(item, Result(id="", name="", status="invalid", blocked=True, reason=problem))


def _text(value: Any) -> str | None:
    return None if value is None else str(value)
