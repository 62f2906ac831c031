"""`audit`: writes one masked log line for each event."""

from __future__ import annotations

import structlog

from hookbus.bus.records import without_fields
from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.masked_event import masked_event
from hookbus.text.printable import safe

_DATA_BYTES = 64 * 1024

log = structlog.get_logger("hookbus.audit")


class Audit:
    """Writes one masked log line with the event's data, as earlier handlers left it."""

    can_stop = False

    def __init__(self, context: Context) -> None:
        self._context = context

    def __call__(self, event: Event) -> None:
        if self._context.dry_run:
            return
        fields = without_fields(masked_event(self._context, event, _DATA_BYTES), self._context.drop)
        fields["event_name"], fields["event_id"] = fields.pop("name", None), fields.pop("id", None)
        # A program's own structlog may print text as it stands, line breaks and escapes included.
        texts = {name: safe(value) for name, value in fields.items() if isinstance(value, str)}
        log.info("audit", hook=self._context.name, **(fields | texts))
