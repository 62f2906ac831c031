"""An event in the form that may leave a handler: plain values, masked as records are."""

from __future__ import annotations

from typing import Any

import msgpack

from hookbus.bus.values import plain
from hookbus.chain.event import Event
from hookbus.errors import InvalidEventError
from hookbus.handlers.toolkit.context import Context
from hookbus.masking.effort import bounded


def masked_event(context: Context, event: Event, data_limit: int | None = None) -> dict[str, Any]:
    """The event's fields by name. With a `data_limit` in bytes, `truncated` says whether it was cut."""
    masker = context.record_masker
    particulars = ("id", "name", "source", "session", "labels", "trace_id", "batch_id")
    fields = {name: masker.value(_plain(getattr(event, name)), name) for name in particulars}
    fields |= {"created_at": event.created_at.isoformat(), "retries": event.retries}
    if data_limit is None:
        fields["data"] = bounded(masker.value, _plain(event.data))
    else:
        fields["data"], fields["truncated"] = masker.cut(_plain(event.data), data_limit)
    return fields


def _plain(value: Any) -> Any:
    """In one process data can hold any object. It must become text before masking, or it would leak."""
    if value is None or type(value) is str:
        return value
    packed = msgpack.packb(value, default=_stand_in, unicode_errors="backslashreplace")
    return msgpack.unpackb(packed, strict_map_key=False)


def _stand_in(value: object) -> Any:
    try:
        return plain(value)
    except InvalidEventError:
        return str(value)
