"""`permission`: who may use what. All else is stopped."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import OptionError, field_option, fields_option
from hookbus.text.globs import compile_glob, is_glob

Test = Callable[[str], object]


class Permission:
    """Stops all that is not listed, an unknown or missing `who` included.

    `allow`: for each name or glob of who is asking, the globs of what they may use.
    `by`: the field that says who is asking. With a list of fields, each one must have the right.
    `field`: the field that says what is asked for.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        allow: Mapping[str, str | list[str]],
        by: str | list[str] = "source",
        field: str = "data.tool",
        reason: str | None = None,
    ) -> None:
        if not isinstance(allow, Mapping):
            raise OptionError(
                f"allow must map names to globs, such as {{support: [get_*]}}, not {allow!r}.", "allow"
            )
        rights = {str(who): _rights(who, globs) for who, globs in allow.items()}
        self._by_name = {who: tests for who, tests in rights.items() if not is_glob(who)}
        self._by_glob = [(compile_glob(who), tests) for who, tests in rights.items() if is_glob(who)]
        self._by = fields_option("by", by)
        if not self._by:
            raise OptionError("by must name a field that says who is asking, such as source.", "by")
        self._field = field_option("field", field)
        self._reason = reason

    def __call__(self, event: Event) -> None:
        if why := self._refusal(event):
            event.stop(self._reason or why)

    def _refusal(self, event: Event) -> str | None:
        if not (asked_for := _names(self._field.get(event))):
            return f"{self._field} is missing or is not a name, so no permission covers this."
        for by in self._by:
            if not (askers := _names(by.get(event))):
                return f"{by} is missing or is not a name, so no permission covers this."
            for what in asked_for:
                if not any(self._may(who, what) for who in askers):
                    return f"{by} {_quoted(askers)} has no permission for {_quoted([what])}."
        return None

    def _may(self, who: str, what: str) -> bool:
        if any(covers(what) for covers in self._by_name.get(who, ())):
            return True
        return any(covers(what) for fits, tests in self._by_glob if fits(who) for covers in tests)


def _rights(who: object, globs: object) -> list[Test]:
    listed = [globs] if isinstance(globs, str) else globs
    if not isinstance(listed, (list, tuple)) or not all(isinstance(glob, str) for glob in listed):
        raise OptionError(
            f"allow: {who!r} needs a list of globs, such as [get_*] or [], not {globs!r}.", "allow", str(who)
        )
    return [compile_glob(glob) for glob in listed]


def _names(value: object) -> list[str]:
    """The name or names in a field. None at all if anything else is among them."""
    items = value if isinstance(value, (list, tuple)) else (value,)
    if all((isinstance(item, str) and item) or type(item) is int for item in items):
        return [item if isinstance(item, str) else str(item) for item in items]
    return []


def _quoted(names: list[str]) -> str:
    # Half of a secret would no longer be recognised and masked, so a long name is left out whole.
    text = ", ".join(map(repr, names))
    return text if len(text) <= 200 else "(too long to show)"
