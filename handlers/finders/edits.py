"""Tells what an edit puts into a file from what it takes out, or only quotes to find its place."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from hookbus.masking.masker import MAX_DEPTH

_OLD = re.compile(r"old_?(?:str|string|text|content|source)", re.IGNORECASE)
_ENVELOPE = re.compile(r"(?ms)^\*\*\* Begin Patch.*?(?:^\*\*\* End Patch|\Z)")  # as `apply_patch` takes it
_HUNK = re.compile(r"(?m)^@@ -\d.*(?>\n[-+ ].*)++")
_APPLIES_A_DIFF = re.compile(r"\s*(?:cd \S+ && )?(?:git apply|patch) ")
# The pattern of `sed -i '/…/d'` or `sed -i 's|…|new|'`.
_SED = re.compile(
    r"""(?x) ( (?:^|[;&]\ *) sed (?:\ +(?:-[\w.-]+|''|""))+ \ +["']? (?:s([/|\#,])|/) )
    (?:[^\\\n]|\\.){1,4096}? (?=(?(2)\2|/d))"""
)


def without_removals(value: Any, *, keep_unchanged: bool, name: str = "", depth: int = 0) -> Any:
    """A copy of a call's data. Lines that an edit leaves as they were go too, unless `keep_unchanged`."""
    if isinstance(value, str):
        return _in_text(value, name, "-" if keep_unchanged else "- ")
    if depth >= MAX_DEPTH or not isinstance(value, (Mapping, list, tuple)):
        return value

    def inner(item: Any, name: str) -> Any:
        return without_removals(item, keep_unchanged=keep_unchanged, name=name, depth=depth + 1)

    if not isinstance(value, Mapping):
        return [inner(item, name) for item in value]
    added = {key: inner(item, str(key)) for key, item in value.items()}
    for key, old in value.items():
        if isinstance(key, str) and isinstance(old, str) and _OLD.fullmatch(key):
            added[key], new = "", added.get(new_key := "new" + key[3:])
            if isinstance(new, str) and not keep_unchanged:
                unchanged = set(old.splitlines())
                added[new_key] = "\n".join(line for line in new.splitlines() if line not in unchanged)
    return added


def _in_text(text: str, name: str, marks: str) -> str:
    def unmarked_lines(patch: re.Match[str]) -> str:
        return re.sub(rf"(?m)^[{marks}].*", "", patch[0])

    if "*** Begin Patch" in text:
        return _ENVELOPE.sub(unmarked_lines, text)
    if "\n@@ -" in text and (name in ("patch", "diff") or _APPLIES_A_DIFF.match(text)):
        return _HUNK.sub(unmarked_lines, text)
    return _SED.sub(r"\1", text) if name in ("command", "cmd") and "sed " in text else text
