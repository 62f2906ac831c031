"""The result: the one record of what became of an event."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple

from hookbus.chain.event import Event
from hookbus.errors import BlockedError

Status = Literal["allowed", "blocked", "pending", "failed", "invalid", "expired", "unavailable"]
ReviewState = Literal["pending", "approved", "rejected", "lapsed"]
StepOutcome = Literal["passed", "blocked", "review", "shadowed", "excepted", "error", "timeout"]
Verdict = dict[str, Any]  # the fields of a result that judging gave, and not the event


class Step(NamedTuple):
    """One handler that ran."""

    name: str
    outcome: StepOutcome
    milliseconds: float


@dataclass(slots=True, kw_only=True)
class Result:
    """What became of an event. Go ahead only when `blocked` is false, and then with `data`."""

    id: str
    name: str
    status: Status
    blocked: bool
    blocked_by: str | None = None
    reason: str | None = None
    retry_after: float | None = None
    data: dict[str, Any] = field(default_factory=dict)
    retries: int = 0
    error: str | None = None
    steps: list[Step] = field(default_factory=list)
    shadowed: list[str] = field(default_factory=list)
    notes: dict[str, str] = field(default_factory=dict)
    """By handler, the reasons and errors that did not decide: in shadow, under review, or passed over."""
    duration_ms: float = 0.0
    trace_id: str | None = None
    source: str | None = None
    session: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    batch_id: str | None = None
    created_at: datetime | None = None
    policy: str | None = None
    review_id: str | None = None
    review: ReviewState | None = None
    ask: bool = False
    """The pending review is one that the person at the keyboard may decide."""
    decided_by: str | None = None
    """The name of the token or account that decided the review."""
    owner: str | None = None
    """Who owns the handler in `blocked_by`."""
    description: str | None = None
    """What the handler in `blocked_by` is for."""
    exceptions: dict[str, str] = field(default_factory=dict)
    """By handler, why an exception dropped its stop or its changes."""
    evidence: dict[str, list[dict[str, str]]] = field(default_factory=dict)
    """By handler, the facts that it gave with its stop."""
    original: dict[str, Any] | None = None
    """In a record: the data as published, when handlers changed it."""
    truncated: bool = False
    """In a record: the data was too large to keep whole."""
    position: str | None = None
    """In a record: its place on the result stream."""

    def raise_for_status(self) -> None:
        """Raise `BlockedError` if the agent must not go ahead."""
        if self.blocked:
            raise BlockedError(self)

    def to_dict(self) -> dict[str, Any]:
        """The fields by name, with steps as dicts and the time as ISO 8601 text."""
        fields = {name: getattr(self, name) for name in _FIELDS}
        fields["steps"] = [step._asdict() for step in self.steps]
        fields["created_at"] = self.created_at and self.created_at.isoformat()
        return fields

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Result:
        """The reverse of `to_dict`. It also reads the wire's forms, and skips keys that it does not know."""
        result = cls(**{name: value for name, value in fields.items() if name in _FIELDS})
        result.steps = [Step(**s) if isinstance(s, dict) else Step(*s) for s in fields.get("steps", ())]
        if isinstance(created := fields.get("created_at"), str):
            result.created_at = datetime.fromisoformat(created)
        elif isinstance(created, (int, float)):
            result.created_at = datetime.fromtimestamp(created, UTC)
        return result


_FIELDS = dict.fromkeys(each.name for each in dataclasses.fields(Result))


def result_of(event: Event, status: Status, **fields: Any) -> Result:
    """A result that carries the event's own particulars, except where `fields` says otherwise."""
    particulars: dict[str, Any] = {
        "id": event.id,
        "name": event.name,
        "blocked": status != "allowed",
        "data": event.data,
        "trace_id": event.trace_id,
        "source": event.source,
        "session": event.session,
        "labels": event.labels,
        "batch_id": event.batch_id,
        "created_at": event.created_at,
    }
    return Result(status=status, **(particulars | fields))
