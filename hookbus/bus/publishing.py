"""Hands messages to a shard, and reads what it answered."""

from __future__ import annotations

from hookbus.bus.errors import FullError
from hookbus.bus.message import Message
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import OverLimitError
from hookbus.errors import HookbusError

PUBLISH = Script(__file__, "publish")

# What the script answers for an event, unless the id is known: then it answers with the event's marker.
ACCEPTED, LATE = 1, 0
_REFUSALS: dict[int, tuple[type[HookbusError], str]] = {
    -1: (OverLimitError, "The event is larger than this bus's event_bytes. See `hookbus limits`."),
    -2: (FullError, "The bus is full: its backlog is at the cap. Start workers; see `hookbus status`."),
    -3: (
        FullError,
        "The bus is full: its dead letters are at the cap. Retry or drop some with `hookbus dlq`.",
    ),
    -4: (
        FullError,
        "The bus is full of recent verdicts. Slow down, or raise recent_bytes in `hookbus limits`.",
    ),
}


def message_arguments(message: Message, deadline_ms: int) -> tuple[Argument, ...]:
    """One event's part of the script's arguments. `deadline_ms` is 0 if nobody waits."""
    return message.seen, message.fingerprint, deadline_ms, message.packed_header, message.data


def refusal_for(answer: int) -> HookbusError:
    kind, message = _REFUSALS[answer]
    return kind(message)
