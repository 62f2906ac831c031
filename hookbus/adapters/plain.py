"""Shows a tool's Python values to hooks as plain data, and carries the hooks' changes back into them."""

from __future__ import annotations

import copy
import dataclasses
import os
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from hookbus.chain.scalars import SCALARS, as_scalar

_COLLECTIONS = (list, tuple, set, frozenset)


def to_plain(value: Any) -> Any:
    """A copy made of dicts, lists and scalars. Any other object becomes the text that a model would get."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, Enum):
        return to_plain(value.value)
    if (members := _members(value)) is not None:
        return {_key(key): to_plain(item) for key, item in members.items()}
    if isinstance(value, _COLLECTIONS):
        return [to_plain(item) for item in _items(value)]
    if isinstance(value, Decimal):
        return float(value)  # a tool's amount, which conditions and budgets need as a number
    if isinstance(value, (date, time, int, float, bytes, bytearray, os.PathLike)):
        return as_scalar(value)
    text = str.__str__(str(value))
    # An address in memory would make equal calls differ, and an approval is for one exact call.
    return f"<{type(value).__name__}>" if text == object.__repr__(value) else text


def with_changes(original: Any, shown: Any, changed: Any) -> Any:
    """`original`, except where `changed` differs from `shown`, its plain form. Types are kept if they fit."""
    if type(shown) is type(changed) and shown == changed:
        return original
    if isinstance(changed, dict) and (members := _members(original)) is not None:
        own_keys, merged = {_key(key): key for key in members}, {}
        for key, item in changed.items():
            own = own_keys.get(key, key)
            merged[own] = with_changes(members[own], shown[key], item) if key in shown else item
        return _rebuilt(original, merged) if merged.keys() == members.keys() else merged
    if isinstance(changed, list) and isinstance(original, _COLLECTIONS) and len(changed) == len(original):
        changed = [*map(with_changes, _items(original), shown, changed)]
    try:
        return _retyped(original, changed)
    except (TypeError, ValueError, ArithmeticError):
        return changed


def _members(value: Any) -> Mapping[Any, Any] | None:
    if isinstance(value, Mapping):
        return value
    if hasattr(type(value), "model_copy"):  # pydantic; unlike model_dump, this leaves no field out
        return {**vars(value), **(value.model_extra or {})}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    return None


def _key(key: Any) -> str:
    return str(to_plain(key))


def _items(collection: Any) -> Any:
    return sorted(collection, key=repr) if isinstance(collection, (set, frozenset)) else collection


def _rebuilt(original: Any, members: dict[Any, Any]) -> Any:
    if isinstance(original, Mapping):
        return members
    if hasattr(original, "model_copy"):
        return original.model_copy(update=members)
    rebuilt = copy.copy(original)
    for name, item in members.items():
        object.__setattr__(rebuilt, name, item)  # it may be frozen
    return rebuilt


def _retyped(original: Any, changed: Any) -> Any:
    kind = type(original)
    if isinstance(original, _COLLECTIONS) and isinstance(changed, list):
        return getattr(kind, "_make", kind)(changed)  # _make is a named tuple's
    if isinstance(original, (date, time)):
        return kind.fromisoformat(changed)
    if isinstance(original, (Decimal, UUID)):
        return kind(str(changed))
    return kind(changed) if isinstance(original, (Enum, PurePath)) else changed
