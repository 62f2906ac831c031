"""Gives CEL the parts of an event that a condition reads, in forms that the library takes faithfully."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from enum import Enum
from typing import Any, TypeAlias

from hookbus.bus.values import plain
from hookbus.chain.event import Event
from hookbus.handlers.toolkit.fields import ROOTS

Reads: TypeAlias = "dict[str, Reads | bool]"
"""A tree of keys. At a leaf, True means all of the value, and False only whether it is there."""

_TAKEN_AS_IS = frozenset({int, bool, type(None)})
_STEP = r"""\s*(?:\.\s*\??\s*(?:([A-Za-z_]\w*+)(?!\s*\()|`([^`]*)`)|\[\s*(?:'([^'\\]*)'|"([^"\\]*)")\s*\])"""
_TOKEN = re.compile(
    rf"""//[^\n]*
    | [bB]?[rR][bB]?(?P<raw>'{{3}}|"{{3}}|'|").*?(?P=raw)
    | (?P<quote>'{{3}}|"{{3}}|'|")(?:\\.|[^\\])*?(?P=quote)
    | `[^`]*`
    | (?P<has>has\s*\(\s*)?(?P<root>[A-Za-z_]\w*)(?P<steps>(?:{_STEP})*)(?P<closed>\s*\))?""",
    re.VERBOSE | re.DOTALL,
)


class HoldsNul(Exception):
    """The library would cut this text at its first NUL, and a rule could miss what follows."""


def reads_of(expression: str) -> Reads:
    """What a valid expression can read. Where that is unclear, as in `data[name]`, all of the parent."""
    reads: Reads = {}
    for token in _TOKEN.finditer(expression):
        if token["root"] in ROOTS:
            steps = ["".join(groups) for groups in re.findall(_STEP, token["steps"])]
            _add(reads, [token["root"], *steps], whole=not (token["has"] and token["closed"] and steps))
    return reads


def _add(reads: Reads, path: list[str], whole: bool) -> None:
    key, known = path[0], reads.get(path[0], False)
    if len(path) == 1:
        reads[key] = whole or known
    elif known is not True:
        reads[key] = below = known or {}
        _add(below, path[1:], whole)


def narrowed(event: Event, reads: Reads, nul_ok: bool = False) -> dict[str, Any]:
    """The variables for one evaluation. The library's cost grows with all that it is given."""
    return {root: _part(getattr(event, root), below, nul_ok) for root, below in reads.items()}


def _part(value: Any, reads: Reads | bool, nul_ok: bool) -> Any:
    if reads is False:
        return True
    if reads is True or type(value) is not dict:
        return _converted(value, nul_ok)
    return {key: _part(value[key], below, nul_ok) for key, below in reads.items() if key in value}


def _converted(value: Any, nul_ok: bool) -> Any:
    if type(value) in _TAKEN_AS_IS:
        return value
    if isinstance(value, Enum):
        return _converted(value.value, nul_ok)
    if isinstance(value, str):
        if "\0" in value and not nul_ok:
            raise HoldsNul
        # A lone surrogate makes the library raise.
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, int):
        return value
    if isinstance(value, (float, Decimal)):
        if value != value:
            raise ValueError("a value that it reads is NaN, which passes under every limit")
        return float(value)
    if isinstance(value, (dict, Mapping)):
        return {
            _converted(key if isinstance(key, (str, int)) else str(key), nul_ok): _converted(item, nul_ok)
            for key, item in value.items()
        }
    if isinstance(value, (list, tuple, set, frozenset)):
        return [_converted(item, nul_ok) for item in value]
    if isinstance(value, (bytes, bytearray)):
        return bytearray(value)  # unlike bytes, this is not cut at a NUL
    return _converted(plain(value, "a value that it reads"), nul_ok)  # as it would have crossed the bus


def rebuilt_in_cel(expression: str, variables: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The same condition for text with a NUL: such text goes in as bytes, and CEL itself decodes it."""
    parts: list[Any] = []

    def source_of(value: Any) -> str:
        if not _holds_nul(value):
            parts.append(value)
            return f"_parts[{len(parts) - 1}]"
        if isinstance(value, str):
            return f"string({source_of(bytearray(value.encode()))})"
        if isinstance(value, list):
            return f"[{', '.join(map(source_of, value))}]"
        return "{" + ", ".join(f"{source_of(key)}: {source_of(item)}" for key, item in value.items()) + "}"

    for root, value in variables.items():
        expression = f"cel.bind({root}, dyn({source_of(value)}), {expression}\n)"
    return expression, {"_parts": parts}


def _holds_nul(value: Any) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    return (
        any(map(_holds_nul, value)) if isinstance(value, list) else isinstance(value, str) and "\0" in value
    )


def first_missing(event: Event, reads: Reads, key: str | None) -> str | None:
    """A field that is read and that the event lacks: the one that ends in `key`, or else one that is null."""
    variables = {root: getattr(event, root) for root in reads}
    return next((".".join(path) for path in _missing(variables, reads, key)), None)


def _missing(value: Any, reads: Reads, wanted: str | None) -> Iterator[list[str]]:
    for key, below in reads.items():
        item = value.get(key) if isinstance(value, Mapping) else None
        if item is None and wanted in (key, None) and below is not False:
            yield [key, *_first_path(below)]
        elif isinstance(below, dict):
            yield from ([key, *path] for path in _missing(item, below, wanted))


def _first_path(reads: Reads | bool) -> list[str]:
    if isinstance(reads, bool):
        return []
    key, below = next(iter(reads.items()))
    return [key, *_first_path(below)]
