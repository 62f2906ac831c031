"""Measuring data and shortening text, at a cost that the limit bounds."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

LISTS = (list, tuple, set, frozenset)
TEXTS = (str, bytes, bytearray)


def size_of_leaf(value: Any, limit: int) -> int:
    """About its size in msgpack. Past `limit` the answer only says that it is larger."""
    if isinstance(value, str):
        return len(value[: limit + 1].encode(errors="surrogatepass")) + 1
    if isinstance(value, TEXTS):
        return len(value) + 2
    if value is None or (isinstance(value, int) and -32 <= value < 128):
        return 1
    return 3 if isinstance(value, int) and abs(value) < 1 << 16 else 9


def fits(data: Any, limit: int) -> bool:
    waiting = [data]
    while waiting and limit >= 0:
        value = waiting.pop()
        if not isinstance(value, (dict, *LISTS, Mapping)):
            limit -= size_of_leaf(value, limit)
        elif len(value) + len(waiting) > limit:
            return False
        else:
            limit -= 1
            waiting += [*value, *value.values()] if isinstance(value, Mapping) else value
    return limit >= 0


def whole_characters(text: bytes, length: int) -> int:
    """The greatest length up to `length` that splits no UTF-8 character."""
    for shorter in range(length, max(length - 4, -1), -1):
        if shorter >= len(text) or text[shorter] & 0xC0 != 0x80:
            return shorter
    return length
