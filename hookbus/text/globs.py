"""Globs with `*` and `?`, matched without backtracking."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Callable


def is_glob(text: str) -> bool:
    return "*" in text or "?" in text


def literal_prefix(pattern: str) -> str:
    return re.split(r"[*?]", pattern, maxsplit=1)[0]


def compile_glob(pattern: str) -> Callable[[str], object]:
    """A case-sensitive test of a whole string. Brackets are ordinary characters."""
    return re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
