"""The event: something that an agent is about to do, or did."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

from hookbus.errors import InvalidEventError

if TYPE_CHECKING:
    from hookbus.chain.result import Result

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})
_MOST_FACTS, _LONGEST_FACT = 20, 1000


def new_id() -> str:
    return os.urandom(16).hex()


def copy_data(value: Any) -> Any:
    """A deep copy that is quick for plain data, and shares what cannot be copied (a lock, a socket)."""
    kind = type(value)
    if kind is dict:
        return {key: item if type(item) in _IMMUTABLE else copy_data(item) for key, item in value.items()}
    if kind is list:
        return [item if type(item) in _IMMUTABLE else copy_data(item) for item in value]
    try:
        return copy.deepcopy(value)
    except Exception:
        return value


def _as_texts(fact: Mapping[str, object]) -> dict[str, str]:
    return {
        str(name)[:_LONGEST_FACT]: str(text)[:_LONGEST_FACT]
        for name, text in islice(fact.items(), _MOST_FACTS)
    }


class Event:
    """A name and a dict of data. Handlers read it, change its data, or stop it.

    On a bus, one source's events with the same `order_key` run one at a time, in the order in which the
    bus took them. In `settle` and `watch`, `approved` names the handlers whose stop a person has lifted.
    """

    # Ids and the datetime are made on first read: most in-process events never need them.
    __slots__ = (
        "_batch_id",
        "_blocked_by_bus",
        "_created",
        "_given_id",
        "_id",
        "_occurrence",
        "_published",
        "_trace_id",
        "approved",
        "blocked",
        "blocked_by",
        "data",
        "data_before_teams",
        "evidence",
        "labels",
        "name",
        "order_key",
        "reason",
        "retries",
        "retry_after",
        "session",
        "source",
        "traceparent",
    )

    def __init__(
        self,
        name: str,
        data: dict[str, Any] | None = None,
        created_at: datetime | None = None,
        blocked: bool = False,
        *,
        id: str | None = None,
        trace_id: str | None = None,
        source: str | None = None,
        session: str | None = None,
        batch_id: str | None = None,
        labels: dict[str, str] | None = None,
        order_key: str | None = None,
    ) -> None:
        if not isinstance(name, str) or not name:
            raise InvalidEventError(f"An event's name must be text, such as 'agent_start', not {name!r}.")
        if data is None:
            data = {}
        elif not isinstance(data, dict):
            raise InvalidEventError(f"An event's data must be a dict, not {type(data).__name__}.")
        if created_at is not None and not isinstance(created_at, datetime):
            raise InvalidEventError(f"created_at must be a datetime, not {type(created_at).__name__}.")
        self.name = name
        self.data = data
        # Teams' hooks run after the company's. A policy keeps the data here before the first one changes it.
        self.data_before_teams: dict[str, Any] | None = None
        self.blocked = blocked
        self.blocked_by: str | None = None
        self.reason: str | None = None
        self.retry_after: float | None = None
        self.evidence: Sequence[dict[str, str]] = ()
        self.retries = 0
        self.source = source
        self.session = session
        self.labels = {} if labels is None else labels
        self.order_key = order_key
        self.approved: tuple[str, ...] = ()
        self._created: datetime | float = created_at or time.time()
        self._id = self._given_id = id
        self._trace_id = trace_id
        self._batch_id = batch_id
        self._occurrence: str | None = None
        self.traceparent: str | None = None  # set by a gateway, for a caller in another process
        self._published = self._blocked_by_bus = False

    def get(self, key: str, default: Any = None) -> Any:
        return self.data.get(key, default)

    def set(self, key: str, value: Any) -> None:
        self.data[key] = value

    def stop(
        self,
        reason: str | None = None,
        *,
        retry_after: float | None = None,
        evidence: Iterable[Mapping[str, object]] | None = None,
    ) -> None:
        """Block the event. `retry_after` tells the caller in how many seconds to try again.

        `evidence` is facts for whoever reviews the stop: small maps of text, of which the first 20 are kept.
        """
        self.evidence = [_as_texts(fact) for fact in islice(evidence, _MOST_FACTS)] if evidence else ()
        self.blocked = True
        self.reason = None if reason is None else str(reason)
        self.retry_after = None if retry_after is None else float(retry_after)
        self._blocked_by_bus = False

    @property
    def id(self) -> str:
        if self._id is None:
            self._id = new_id()
        return self._id

    @id.setter
    def id(self, value: str) -> None:
        self._id = self._given_id = value

    @property
    def trace_id(self) -> str:
        if self._trace_id is None:
            self._trace_id = str(self.data.get("trace_id") or new_id())
        return self._trace_id

    @trace_id.setter
    def trace_id(self, value: str) -> None:
        self._trace_id = value

    @property
    def batch_id(self) -> str | None:
        if self._batch_id is None and (in_data := self.data.get("batch_id")) is not None:
            return str(in_data)
        return self._batch_id

    @batch_id.setter
    def batch_id(self, value: str | None) -> None:
        self._batch_id = value

    @property
    def created_at(self) -> datetime:
        if not isinstance(self._created, datetime):
            self._created = datetime.fromtimestamp(self._created, UTC)
        return self._created

    @created_at.setter
    def created_at(self, value: datetime) -> None:
        self._created = value

    @property
    def occurrence(self) -> str:
        """The key to count this event by: equal across its retries, new if its id is used again later."""
        return self._occurrence or f"{self.source!r}:{self.id}"

    @occurrence.setter
    def occurrence(self, value: str) -> None:
        self._occurrence = value

    def __repr__(self) -> str:
        return f"Event({self.name!r}, {self.data!r}{', blocked=True' if self.blocked else ''})"

    # The rest is for chains, producers and workers. Handlers have no need of it.

    @property
    def timestamp(self) -> float:
        """`created_at` in seconds since 1970."""
        return self._created.timestamp() if isinstance(self._created, datetime) else self._created

    @classmethod
    def delivered(cls, header: dict[str, Any], occurrence: str, retries: int) -> Event:
        """The event of a bus's header, as yet with no data."""
        event, optional = cls(header["name"], {}, None, bool(header.get("blocked"))), header.get
        event._id = event._given_id = header["id"]
        event._created, event._occurrence, event.retries = header["created_at"], occurrence, retries
        event._trace_id, event._batch_id = optional("trace_id"), optional("batch_id")
        event.source, event.session, event.order_key = (
            optional("source"),
            optional("session"),
            optional("order_key"),
        )
        if "labels" in header:
            event.labels.update(header["labels"])
        return event

    def keep_id_for_resend(self) -> None:
        """A send that was not confirmed may have arrived. With the same id, sending it again is safe."""
        self._published = False

    def begin_sending(self) -> None:
        """Like `begin_publishing`, for a bus: its last verdict is lifted, and the caller's stop stays."""
        self.begin_publishing()
        if self._blocked_by_bus:
            self.lift_block()

    def begin_publishing(self) -> None:
        """An event that is published again is a new event, unless its id was given."""
        if self._published:
            self._id = self._given_id
        self._published, self.data_before_teams = True, None
        if self._given_id is not None:  # with no bus, nothing tells a repeat from a new call
            self._occurrence = new_id()

    def join_trace(self, trace_id: str) -> None:
        """With no trace id of its own, it takes OpenTelemetry's, so that spans, logs and records agree."""
        if self._trace_id is None and not self.data.get("trace_id"):
            self._trace_id = trace_id

    def lift_block(self) -> None:
        self.blocked = self._blocked_by_bus = False
        self.blocked_by = self.reason = self.retry_after = None
        self.evidence = ()

    def take_verdict(self, result: Result) -> None:
        was_stopped = self.blocked
        self.blocked, self._blocked_by_bus = result.blocked or was_stopped, result.blocked and not was_stopped
        self.blocked_by, self.reason = result.blocked_by, result.reason
        self.retry_after, self.data = result.retry_after, result.data

    def copy(self) -> Event:
        """A copy for a handler whose changes may have to be dropped."""
        draft = Event(
            self.name,
            copy_data(self.data),
            self.created_at,
            self.blocked,
            id=self.id,
            trace_id=self.trace_id,
            source=self.source,
            session=self.session,
            batch_id=self._batch_id,
            labels=dict(self.labels),
            order_key=self.order_key,
        )
        draft.occurrence, draft.retries, draft.approved = self.occurrence, self.retries, self.approved
        draft.data_before_teams = self.data_before_teams
        return draft

    def adopt(self, draft: Event) -> None:
        """Make a draft's changes count. The dict stays the same object, as its owner may hold it."""
        self.data.clear()
        self.data.update(draft.data)
        self.name, self.source, self.session = draft.name, draft.source, draft.session
        self.labels = draft.labels
        self.trace_id, self.batch_id, self.order_key = draft.trace_id, draft.batch_id, draft.order_key
        self.blocked, self.reason, self.retry_after = draft.blocked, draft.reason, draft.retry_after
        self.evidence, self.data_before_teams = draft.evidence, draft.data_before_teams
