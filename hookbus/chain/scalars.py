"""The single values that an event's data is made of, and the common Python values that stand for one."""

from __future__ import annotations

import datetime
import enum
import math
import os
import sys
from typing import Any

SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


def as_scalar(value: Any) -> Any:
    """The scalar that stands for a value, or the value itself."""
    if type(value) in SCALARS:
        return value
    if isinstance(value, enum.Enum):
        return as_scalar(value.value)
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if is_a(value, "uuid", "UUID"):
        return str(value)
    if is_a(value, "decimal", "Decimal"):
        number = math.nan if value.is_nan() else float(value)
        is_long_id = 1 << 53 <= abs(number) < 1 << 63 and value == int(value)  # which a float would round
        return int(value) if is_long_id else number
    if isinstance(value, str):
        return "".join(value)
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return value


def is_a(value: Any, module: str, name: str) -> bool:
    """An instance check that imports nothing: if the module is not loaded, the value cannot be its."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))
