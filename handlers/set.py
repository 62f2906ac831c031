"""`set`: adds to an event's data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import msgpack

from hookbus.chain.event import Event, copy_data
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import ROOTS, Field
from hookbus.handlers.toolkit.options import OptionError, field_option


class Set:
    """Sets fields of the data, in place of what they held.

    `values`: fields and their values, such as {data.params.dry_run: true}.
    """

    can_stop = False

    def __init__(self, context: Context, *, values: Mapping[str, Any]) -> None:
        if not isinstance(values, Mapping) or not values:
            raise OptionError(
                f"values must map fields to values, such as {{data.env: test}}, not {values!r}.", "values"
            )
        self._values = [(_target(path), _sendable(path, value)) for path, value in values.items()]

    def __call__(self, event: Event) -> None:
        for field, value in self._values:
            field.set(event, copy_data(value))  # a later handler may change it


def _target(path: str) -> Field:
    is_plain_key = isinstance(path, str) and "." not in path and path not in ROOTS
    field = field_option("values", f"data.{path}" if is_plain_key else path, path)
    if field.root != "data" or not field.rest:
        raise OptionError(
            f"values: {path!r} cannot be set. Only fields under data can, such as 'data.env'.", "values", path
        )
    return field


def _sendable(path: str, value: object) -> Any:
    """Our own copy. A value that no verdict could carry is refused now, rather than with every event."""
    try:
        return msgpack.unpackb(msgpack.packb(value))
    except (TypeError, ValueError, OverflowError):
        raise OptionError(
            f"values: {path!r} holds {value!r}, which an event cannot carry. Write it as text, in quotes.",
            "values",
            path,
        ) from None
