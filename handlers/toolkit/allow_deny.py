"""What `shell`, `paths` and `domains` share: their lists of rules, and a field that is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeVar

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.fields import Field
from hookbus.handlers.toolkit.options import OptionError, in_option, listed

Rules = str | list[str] | None
T = TypeVar("T")


def rules_option(option: str, rules: Rules, compile_rule: Callable[[str], Iterable[T]]) -> list[T]:
    """Compile one rule, or a list of them."""
    compiled: list[T] = []
    for index, rule in enumerate([] if rules is None else listed(rules)):
        if not isinstance(rule, str) or not rule.strip():
            raise OptionError(f"{option} takes rules as text, not {rule!r}.", option, index)
        with in_option(option, index):
            compiled += compile_rule(rule.strip())
    return compiled


def cannot_read(why: str) -> str:
    return f"The command is unreadable: {why}."


def missing_field(event: Event, field: Field, kinds: tuple[str, ...]) -> str | None:
    """Why to stop an event that lacks the field, if its kind calls for one."""
    if (kind := event.data.get("kind")) not in kinds:
        return None
    return f"This {kind} call has no {field} to judge. Have the adapter say which argument holds it."
