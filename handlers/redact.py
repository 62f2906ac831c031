"""`redact`: masks secrets and personal data in what goes back to the agent, or stops the event."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import (
    OptionError,
    choice_option,
    in_option,
    listed,
    searched_fields_option,
)
from hookbus.masking.detector import OwnPattern
from hookbus.masking.effort import bounded
from hookbus.masking.kinds import CUSTOM, expand, tags_in
from hookbus.masking.masker import MAX_DEPTH

_HOW_TO_EDIT = (
    "That tag stands for a value that is hidden from you, and writing it would destroy the real one. "
    "Change only the text around it: make a smaller edit that leaves the tag out, and do not rewrite the "
    "whole file. To replace or remove the value, address its line by name or number, as in "
    "`sed -i '/^NAME=/d' FILE`. To use the value, refer to its variable or file."
)


class Redact:
    """Masks secrets and personal data in what goes back to the agent, or stops the event.

    `kinds`: What to look for: kinds such as `card`, or the groups `secrets` and `personal`. All by default.
    `patterns`: More things to mask, as regular expressions in RE2's syntax. Records mask them too.
    `field`: The field to look in, or a list of fields. All of `data` by default.
    `block`: Stop the event, and leave its data as it is. With `tags`, stop it only if it holds a tag.
    `evidence`: Count a secret only if it looks real. Source code and placeholders then stay as they are.
    `removals`: With `block: true`, whether an edit may name a secret in order to take it out of a file.
    `reason`: What a stopped caller is told. By default, which kind was found and where.
    """

    def __init__(
        self,
        context: Context,
        *,
        kinds: str | Sequence[str] | None = None,
        patterns: str | Sequence[str] = (),
        field: str | Sequence[str] = "data",
        block: bool | Literal["tags"] = False,
        evidence: bool = False,
        removals: Literal["block", "allow"] = "block",
        reason: str | None = None,
    ) -> None:
        self._fields = searched_fields_option(field)
        if not block and (fixed := [each for each in self._fields if each.root != "data"]):
            raise OptionError(
                f"field {fixed[0].path!r} cannot be changed. Name data, or add `block: true`.", "field"
            )
        if kinds is not None and not kinds and not patterns:
            raise OptionError(
                "kinds is empty and there are no patterns, so nothing would ever be found.", "kinds"
            )
        if isinstance(block, str) and block != "tags":
            raise OptionError(f"block must be true, false or tags, not {block!r}.", "block")
        if choice_option("removals", removals, "block", "allow") == "allow" and not block:
            raise OptionError(
                "removals has no effect on a hook that masks. Add `block: true`, or remove it.", "removals"
            )
        names = None if kinds is None else listed(kinds)
        with in_option("kinds", named=False):
            self._kinds = expand(names) | ({CUSTOM} if patterns else set())
        for index, pattern in enumerate(listed(patterns)):
            with in_option("patterns", index, named=False):
                OwnPattern(pattern)
        self._masker = context.masker(names, listed(patterns), evidence=evidence)
        self.record_patterns = tuple(listed(patterns))  # or a record's `original` would show them
        self._block, self._allows_removals = block, removals == "allow"
        self._reason = reason

    def __call__(self, event: Event) -> None:
        objection_in = self._tag_in if self._block == "tags" else self._secret_in
        for field in self._fields:
            value = field.get(event)
            if not self._block:
                if (masked := bounded(self._masker.value, value, field.path)) is not value:
                    field.replace(event, masked)
            elif objection := objection_in(field.path, value):
                event.stop(self._reason or objection)
                return

    def _secret_in(self, path: str, value: Any) -> str | None:
        masked = bounded(self._masker.value, value, path)
        if masked is not value and self._allows_removals:
            value = _without_removals(value, keep_unchanged=False, name=path.rpartition(".")[2])
            masked = bounded(self._masker.value, value, path)
        return None if masked is value else _finding(path, value, masked)

    def _tag_in(self, path: str, value: Any) -> str | None:
        if not _tags_written(value):
            return None
        written = _without_removals(value, keep_unchanged=True, name=path.rpartition(".")[2])
        tag = next((tag for tag, kind in _tags_written(written).items() if kind in self._kinds), None)
        return tag and f"This call holds {tag}. {_HOW_TO_EDIT}"


def _tags_written(value: Any) -> dict[str, str]:
    """The tags in a value, also where their brackets are escaped, as for `sed`."""
    return tags_in(str(value).replace("\\", ""))


def _finding(path: str, value: Any, masked: Any) -> str:
    """Names the first place that masking changed, and never what stood there."""
    if isinstance(value, Mapping) and isinstance(masked, Mapping):
        for (key, item), (new_key, new_item) in zip(value.items(), masked.items(), strict=True):
            if new_key is not key:
                return _finding(f"A key of {path}", key, new_key)
            if new_item is not item:
                return _finding(f"{path}.{str(key)[:60]}", item, new_item)
    elif isinstance(value, (list, tuple)) and isinstance(masked, (list, tuple)):
        for index, (item, new_item) in enumerate(zip(value, masked, strict=True)):
            if new_item is not item:
                return _finding(f"{path}.{index}", item, new_item)
    if not (kinds := dict.fromkeys(tags_in(str(masked)).values())):
        return f"{path} is nested too deeply to be checked for secrets."
    return f"{path} holds sensitive data ({', '.join(kinds)}). Leave it out, or refer to it by name."


# What an edit puts into a file, as against what it takes out or only quotes to find its place


_OLD = re.compile(r"old_?(?:str|string|text|content|source)", re.IGNORECASE)
_ENVELOPE = re.compile(r"(?ms)^\*\*\* Begin Patch.*?(?:^\*\*\* End Patch|\Z)")  # as `apply_patch` takes it
_HUNK = re.compile(r"(?m)^@@ -\d.*(?>\n[-+ ].*)++")
_APPLIES_A_DIFF = re.compile(r"\s*(?:cd \S+ && )?(?:git apply|patch) ")
# The pattern of `sed -i '/…/d'` or `sed -i 's|…|new|'`.
_SED = re.compile(
    r"""(?x) ( (?:^|[;&]\ *) sed (?:\ +(?:-[\w.-]+|''|""))+ \ +["']? (?:s([/|\#,])|/) )
    (?:[^\\\n]|\\.){1,4096}? (?=(?(2)\2|/d))"""
)


def _without_removals(value: Any, *, keep_unchanged: bool, name: str = "", depth: int = 0) -> Any:
    """A copy of a call's data. Lines that an edit leaves as they were go too, unless `keep_unchanged`."""
    if isinstance(value, str):
        return _in_text(value, name, "-" if keep_unchanged else "- ")
    if depth >= MAX_DEPTH or not isinstance(value, (Mapping, list, tuple)):
        return value

    def inner(item: Any, name: str) -> Any:
        return _without_removals(item, keep_unchanged=keep_unchanged, name=name, depth=depth + 1)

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
