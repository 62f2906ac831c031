"""`shell`: judges each command that a shell line would run."""

from __future__ import annotations

from functools import partial
from typing import Literal

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.shell.commands import Command, Reading, cannot_read
from hookbus.handlers.shell.losses import Judge, Surroundings
from hookbus.handlers.shell.presets import PresetName, preset_rules
from hookbus.handlers.shell.reader import is_powershell, read_field
from hookbus.handlers.shell.rules import Fit, RuleIndex, rules_for
from hookbus.handlers.shell.words import UNKNOWN, shown
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import missing_field
from hookbus.handlers.toolkit.options import Rules, choice_option, field_option, rules_option


class Shell:
    """Stops a shell line that would run a denied command, one that is not allowed, or one it cannot read.

    `deny`: commands to stop, such as `git reset --hard`. They win over `allow`.
    `allow`: the only commands to let through.
    `presets`: ready-made deny rules, such as git, files, databases, containers and cloud.
    `except`: commands that `deny` and `presets` let through. The rest of their line is still judged.
    `judge`: whether presets judge a delete by its `spelling`, or by the `loss` that it would cause.
    `unreadable`: block or allow a line whose commands cannot all be told from its text. `lenient` blocks
        it too, unless it is a well-known set-up line or merely has a syntax error.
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
        except_: Rules = None,
        judge: Judge = "spelling",
        unreadable: Literal["block", "lenient", "allow"] = "block",
        field: str = "data.command",
        reason: str | None = None,
    ) -> None:
        choice_option("judge", judge, "spelling", "loss")
        self._verdict = "guarded" if context.review else "denied"  # a person may yet approve it
        denied = rules_option("deny", deny, rules_for)
        rules_of = partial(preset_rules, judge=judge, verdict=self._verdict)
        denied += rules_option("presets", presets, rules_of)  # type: ignore[arg-type]
        if not denied and allow is None:
            raise ConfigError("Give deny, allow or presets, such as deny: [git push].")
        self._deny = RuleIndex(denied)
        self._allow = None if allow is None else RuleIndex(rules_option("allow", allow, rules_for))
        self._except = RuleIndex(rules_option("except", except_, rules_for))
        choice_option("unreadable", unreadable, "lenient", "block", "allow")
        self._is_lenient, self._blocks_unreadable = unreadable == "lenient", unreadable != "allow"
        self._field = field_option("field", field)
        self._reason = reason

    def __call__(self, event: Event) -> None:
        if (line := self._field.get(event)) is None:
            objection = missing_field(event, self._field, ("shell",))
        else:
            for reading in read_field(line, is_powershell(event.data)):
                if objection := self._objection(reading, Surroundings(event.data)):
                    break
        if objection:
            event.stop(self._reason or objection)

    def _objection(self, reading: Reading, surroundings: Surroundings) -> str | None:
        unreadable = reading.hidden if self._is_lenient else reading.unreadable
        for command in reading.commands:
            for rule in self._deny.that_may_deny(command):
                fit = rule.denies(command, surroundings)
                if fit is Fit.NO or _is_a_vague_guess(command) or _is_exempt(command, self._except):
                    continue
                if fit is Fit.YES:
                    why = rule.why and rule.why(command, surroundings)
                    return str(why or f"`{rule.text}` is {self._verdict}.")
                # In `mvn test -pl $MODULE`, the unknown word is hardly `deploy`.
                if not self._is_lenient or rule.has_subcommand or command.sorted.unknown_option:
                    doubt = f"a word known only at run time could make it `{rule.text}`; write the word out"
                    unreadable = unreadable or doubt
        if self._allow is not None:
            for command in reading.commands:
                if not (command.implied or command.guessed or _is_allowed(command, self._allow)):
                    return _not_allowed(command, self._allow)
        return cannot_read(unreadable) if unreadable and self._blocks_unreadable else None


def _is_a_vague_guess(command: Command) -> bool:
    """Inline code is judged only where it is plain."""
    return command.guessed and any(UNKNOWN in word for word in (*command.arguments, command.folders[0]))


def _is_exempt(command: Command, index: RuleIndex) -> bool:
    """`rimraf out` exempts the `rm -rf out` that it stands for, and `Remove-Item` likewise."""
    rules = index.about(command)
    if any(rule.exempts(command, rules) for rule in rules):
        return True
    via = command.via
    return via is not None and (command.implied or via.stands_for(command)) and _is_exempt(via, index)


def _is_allowed(command: Command, index: RuleIndex) -> bool:
    if any(rule.allows(command) for rule in index.about(command)):
        return True
    wrapper = command.via
    while wrapper:  # allowing `uv run pytest` allows the `pytest` in it
        rules = (rule for rule in index.about(wrapper) if rule.allows(wrapper))
        if any(wrapper.stands_for(command) or rule.mentions(command) for rule in rules):
            return True
        wrapper = wrapper.via
    return False


def _not_allowed(command: Command, index: RuleIndex) -> str:
    if near := [f"`{rule.text}`" for rule in index.about(command)[:10]]:
        return f"This use of {shown(command.program)} is not allowed. Allowed: {', '.join(near)}."
    return f"{shown(command.program)} is not among the allowed commands."
