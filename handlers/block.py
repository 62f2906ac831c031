"""`block`: stops every event that its hook matches."""

from __future__ import annotations

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context


class Block:
    """Stops the event.

    `reason`: what the caller is told.
    """

    def __init__(self, context: Context, *, reason: str | None = None) -> None:
        self._reason = reason or f"The rule {context.name!r} applies to this."

    def __call__(self, event: Event) -> None:
        event.stop(self._reason)
