"""Users' values in forms that are safe to show: text that no terminal obeys, and strict JSON."""

from __future__ import annotations

import json
import math
import re
import reprlib
from base64 import b64encode
from typing import Any

# Control characters, line and paragraph separators, changes of direction, and halves of a surrogate pair.
_OBEYED = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class _Brief(reprlib.Repr):
    def repr_str(self, x: str, level: int) -> str:
        """Cut at the end: the masker knows a key by its start, and would miss a loose tail."""
        return repr(x if len(x) <= self.maxstring else x[: self.maxstring - 3] + "...")


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = 80


def safe(value: object) -> str:
    """The value as one line of text, with whatever a terminal would act on written as an escape."""
    return _OBEYED.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def to_json(value: Any) -> str:
    """One line of JSON. Bytes become base64, and NaN and the infinities become text."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, default=_as_text)
    except (ValueError, TypeError):
        text = json.dumps(_strict(value), ensure_ascii=False, default=_as_text)
    return safe_json(text)


def safe_json(text: str) -> str:
    """The same JSON, with whatever a terminal would act on written as an escape."""
    return _OBEYED.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return b64encode(value).decode()
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key if isinstance(key, str) else _as_text(key): _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def brief(value: object) -> str:
    """A short repr, without the memory addresses that differ from process to process."""
    return re.sub(r" at 0x[0-9a-fA-F]+(?=>)", "", _BRIEF.repr(value))
