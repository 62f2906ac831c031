"""JSON by the C half of the `json` package. The Python half imports `re`, a third of a hook's time."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

Json = dict[str, "Any"]


class _Defaults:
    strict, object_hook, object_pairs_hook = True, None, None
    parse_int, parse_float, parse_constant = int, float, float


_scan = _json.make_scanner(_Defaults)  # type: ignore[arg-type]


def loads(content: bytes | str) -> Any:
    try:
        text = (content if isinstance(content, str) else content.decode()).strip(" \t\r\n")
        value, end = _scan(text, 0)
        if end == len(text):
            return value
    except Exception:
        pass
    import json  # for another encoding, or for the proper error

    return json.loads(content)


def dumps(value: Any, *, ensure_ascii: bool = True, sort_keys: bool = False) -> str:
    quote = _json.encode_basestring_ascii if ensure_ascii else _json.encode_basestring
    encode = _json.make_encoder(None, _refuse, quote, None, ": ", ", ", sort_keys, False, True)
    return "".join(encode(value, 0))


def value_at(value: Any, *keys: str) -> Any:
    """The value under the keys of nested objects, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _refuse(value: object) -> Any:
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")
