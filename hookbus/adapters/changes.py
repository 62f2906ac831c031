"""Hooks see a tool's Python values as plain data. This carries their changes back into those values."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from hookbus.bus.values import items_of, members_of, tool_value

_COLLECTIONS = (list, tuple, set, frozenset)


def with_changes(original: Any, shown: Any, changed: Any) -> Any:
    """`original`, except where `changed` differs from `shown`, its plain form. Types are kept if they fit."""
    if type(shown) is type(changed) and shown == changed:
        return original
    if isinstance(changed, dict) and (members := members_of(original)) is not None:
        own_keys, merged = {_key(key): key for key in members}, {}
        for key, item in changed.items():
            own = own_keys.get(key, key)
            merged[own] = with_changes(members[own], shown[key], item) if key in shown else item
        return _rebuilt(original, merged) if merged.keys() == members.keys() else merged
    if isinstance(changed, list) and (items := items_of(original)) and len(changed) == len(items):
        changed = [*map(with_changes, items, shown, changed)]
    try:
        return _retyped(original, changed)
    except (TypeError, ValueError, ArithmeticError):
        return changed


def _key(key: Any) -> str:
    return str(tool_value(key))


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
