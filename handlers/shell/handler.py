"""`shell`: judges each command that a shell line would run."""

from __future__ import annotations

from collections.abc import Iterable
from difflib import get_close_matches

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.shell.presets import PRESETS, PresetName, preset_rules
from hookbus.handlers.shell.reader import is_powershell, read_field
from hookbus.handlers.shell.reading import Command, Reading
from hookbus.handlers.shell.rules import Fit, Rule, RuleBook, rules_for
from hookbus.handlers.shell.words import shown
from hookbus.handlers.toolkit.allow_deny import (
    OnUnreadable,
    Rules,
    blocks_unreadable,
    cannot_read,
    missing_field,
    rules_option,
)
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.options import field_option


class Shell:
    """Stops a shell line that would run a denied command, one that is not allowed, or one it cannot read.

    `deny`: commands to stop, such as `git reset --hard`. They win over `allow`.
    `allow`: the only commands to let through.
    `presets`: ready-made deny rules: git, files, databases, containers, cloud.
    `unreadable`: block or allow a line whose commands cannot all be told from its text.
    `field`: where the line is.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        deny: Rules = None,
        allow: Rules = None,
        presets: PresetName | list[PresetName] | None = None,
        unreadable: OnUnreadable = "block",
        field: str = "data.command",
        reason: str | None = None,
    ) -> None:
        denied = rules_option("deny", deny, rules_for) + rules_option("presets", presets, _preset)  # type: ignore[arg-type]
        if not denied and allow is None:
            raise ConfigError("Give deny, allow or presets, such as deny: [git push].")
        self._deny = RuleBook(denied)
        self._allow = None if allow is None else RuleBook(rules_option("allow", allow, rules_for))
        self._blocks_unreadable = blocks_unreadable(unreadable)
        self._field = field_option("field", field)
        self._reason = reason

    def __call__(self, event: Event) -> None:
        if (line := self._field.get(event)) is None:
            objection = missing_field(event, self._field, ("shell",))
        else:
            readings = read_field(line, is_powershell(event.data))
            objection = next(filter(None, map(self._objection, readings)), None)
        if objection:
            event.stop(self._reason or objection)

    def _objection(self, reading: Reading) -> str | None:
        unreadable = reading.unreadable
        for command in reading.commands:
            for rule in self._deny.that_may_deny(command):
                fit = rule.denies(command)
                if fit is Fit.YES:
                    return f"`{rule.text}` is denied{f' here: {rule.why}' if rule.why else ''}."
                if fit is Fit.UNKNOWN and not unreadable:
                    unreadable = (
                        f"a word known only at run time could make it `{rule.text}`; write the word out"
                    )
        if self._allow is not None:
            for command in reading.commands:
                if not (command.implied or _is_allowed(command, self._allow)):
                    return _not_allowed(command, self._allow)
        return cannot_read(unreadable) if unreadable and self._blocks_unreadable else None


def _is_allowed(command: Command, book: RuleBook) -> bool:
    if any(rule.allows(command) for rule in book.about(command)):
        return True
    wrapper = command.via
    while wrapper:  # allowing `uv run pytest` allows the `pytest` in it
        rules = (rule for rule in book.about(wrapper) if rule.allows(wrapper))
        if any(wrapper.stands_for(command) or rule.mentions(command) for rule in rules):
            return True
        wrapper = wrapper.via
    return False


def _not_allowed(command: Command, book: RuleBook) -> str:
    if near := [f"`{rule.text}`" for rule in book.about(command)[:10]]:
        return f"This use of {shown(command.program)} is not allowed. Allowed: {', '.join(near)}."
    return f"{shown(command.program)} is not among the allowed commands."


def _preset(name: str) -> Iterable[Rule]:
    if name not in PRESETS:
        near = get_close_matches(name, PRESETS, n=1)
        hint = f"Did you mean {near[0]!r}?" if near else f"There are {', '.join(PRESETS)}."
        raise ConfigError(f"{name!r} is not a preset. {hint}")
    return preset_rules(name)
