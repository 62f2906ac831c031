"""Replaces secrets and personal data by tags such as `[email:3f9a1c20]`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Any

import re2

from hookbus.masking.kinds import PERSONAL, SECRETS

_SHAPES = {
    "api_key": r"sk-[\w-]{20,}|gh[pousr]_\w{30,}|AKIA[A-Z0-9]{16}",
    "email": r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+",
}


class Masker:
    def __init__(
        self,
        key: bytes,
        *,
        kinds: Iterable[str] | None = None,
        patterns: Iterable[str] = (),
        keep: Iterable[str] = (),
    ) -> None:
        self._key, self._keep = key[:64], frozenset(keep)
        chosen = SECRETS + PERSONAL if kinds is None else tuple(kinds)
        self._shapes = [(kind, re2.compile(shape)) for kind, shape in _SHAPES.items() if kind in chosen]
        self._shapes += [("custom", re2.compile(pattern)) for pattern in patterns]

    def text(self, text: str) -> str:
        text = text.encode(errors="replace").decode()
        for kind, shape in self._shapes:
            text = shape.sub(lambda found, kind=kind: self._tag(kind, found[0]), text)
        return text

    def value(self, value: Any, field: str = "data") -> Any:
        masked = value
        if field in self._keep:
            return value
        if isinstance(value, str):
            masked = self.text(value)
        elif isinstance(value, dict):
            masked = {key: self.value(item, f"{field}.{key}") for key, item in value.items()}
        elif isinstance(value, list):
            masked = [self.value(item, field) for item in value]
        return value if masked == value else masked

    def may_hold(self, packed: bytes) -> bool:
        return any(shape.search(packed) for _, shape in self._shapes)

    def cut(self, data: Any, limit: int) -> tuple[Any, bool]:
        masked = self.value(data)
        text = repr(masked)
        return (masked, False) if len(text) <= limit else ({"text": text[:limit]}, True)

    def _tag(self, kind: str, found: str) -> str:
        return f"[{kind}:{hashlib.blake2s(found.encode(), key=self._key[:32], digest_size=4).hexdigest()}]"
