"""`redact`: masks secrets and personal data in what goes back to the agent, or stops the event."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal

from hookbus.chain.event import Event
from hookbus.handlers.finders.edits import without_removals
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import OptionError, choice_option, fields_option, in_option, listed
from hookbus.masking.detector import OwnPattern
from hookbus.masking.effort import bounded
from hookbus.masking.kinds import CUSTOM, expand, tags_in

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
        self._fields = fields_option("field", field)
        if not self._fields:
            raise OptionError(
                "field is an empty list. Name a field, or leave it out to mean all of data.", "field"
            )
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
        for field in self._fields:
            value = field.get(event)
            if not self._block:
                if (masked := bounded(self._masker.value, value, field.path)) is not value:
                    field.replace(event, masked)
            elif objection := (self._to_tags if self._block == "tags" else self._to_secrets)(
                field.path, value
            ):
                event.stop(self._reason or objection)
                return

    def _to_secrets(self, path: str, value: Any) -> str | None:
        masked = bounded(self._masker.value, value, path)
        if masked is not value and self._allows_removals:
            value = without_removals(value, keep_unchanged=False, name=path.rpartition(".")[2])
            masked = bounded(self._masker.value, value, path)
        return None if masked is value else _finding(path, value, masked)

    def _to_tags(self, path: str, value: Any) -> str | None:
        if not _tags_written(value):
            return None
        written = without_removals(value, keep_unchanged=True, name=path.rpartition(".")[2])
        tag = next((tag for tag, kind in _tags_written(written).items() if kind in self._kinds), None)
        return tag and f"This call holds {tag}. {_HOW_TO_EDIT}"


def _tags_written(value: Any) -> dict[str, str]:
    """Also with its brackets escaped, as for `sed`."""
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
