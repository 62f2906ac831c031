"""Reading a value out of an event by a dotted path."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any


def look_up(value: Any, path: str) -> Any:
    """The value under the key `path` itself, else under its dotted parts. `None` when there is none."""
    if isinstance(value, (dict, Mapping)):
        if path in value:
            return value[path]
        head, dot, rest = path.partition(".")
        return look_up(value.get(head), rest) if dot else None
    if isinstance(value, (list, tuple)):
        head, dot, rest = path.partition(".")
        if head.isdecimal() and int(head) < len(value):
            return look_up(value[int(head)], rest) if dot else value[int(head)]
    return None
