"""`redact`: masks secrets and personal data in what goes back to the agent, or stops the event."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import Field
from hookbus.masking.effort import bounded
from hookbus.masking.tags import kinds_in


class Redact:
    """Masks secrets and personal data in what goes back to the agent, or stops the event.

    `kinds`: What to look for: kinds such as `card`, or the groups `secrets` and `personal`. All by default.
    `patterns`: More things to mask, as regular expressions in RE2's syntax. Records mask them too.
    `field`: The field to look in, or a list of fields. All of `data` by default.
    `block`: Stop the event, and leave its data as it is.
    `reason`: What a stopped caller is told. By default, which kind was found and where.
    """

    def __init__(
        self,
        context: Context,
        *,
        kinds: str | Sequence[str] | None = None,
        patterns: str | Sequence[str] = (),
        field: str | Sequence[str] = "data",
        block: bool = False,
        reason: str | None = None,
    ) -> None:
        self._fields = [Field(path) for path in _listed(field)]
        if not self._fields:
            raise ConfigError("field is an empty list. Name a field, or leave it out to mean all of data.")
        if not block and (fixed := [each for each in self._fields if each.root != "data"]):
            raise ConfigError(f"field {fixed[0].path!r} cannot be changed. Name data, or add `block: true`.")
        if kinds is not None and not kinds and not patterns:
            raise ConfigError("kinds is empty and there are no patterns, so nothing would ever be found.")
        try:
            self._masker = context.masker(None if kinds is None else _listed(kinds), _listed(patterns))
        except ValueError as error:
            raise ConfigError(str(error)) from None
        self.record_patterns = tuple(_listed(patterns))  # or a record's `original` would show them
        self._block = block
        self._reason = reason

    def __call__(self, event: Event) -> None:
        for field in self._fields:
            value = field.get(event)
            masked = bounded(self._masker.value, value, field.path)
            if masked is value:
                continue
            if self._block:
                event.stop(self._reason or _finding(field.path, value, masked))
                return
            field.replace(event, masked)


def _listed(value: str | Sequence[str]) -> list[str]:
    return [value] if isinstance(value, str) else list(value)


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
    if not (kinds := kinds_in(str(masked))):
        return f"{path} is nested too deeply to be checked for secrets."
    return f"{path} holds sensitive data ({', '.join(kinds)}). Leave it out, or refer to it by name."
