"""What `shell`, `paths` and `domains` share: their lists of rules, and a field that is missing."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from hookbus.chain.event import Event
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.fields import Field

Rules = str | list[str] | None
OnUnreadable = Literal["block", "allow"]
T = TypeVar("T")


def rules_option(option: str, rules: Rules, compile_rule: Callable[[str], Iterable[T]]) -> list[T]:
    """Compile one rule, or a list of them."""
    compiled: list[T] = []
    for rule in [] if rules is None else rules if isinstance(rules, (list, tuple)) else [rules]:
        if not isinstance(rule, str) or not rule.strip():
            raise ConfigError(f"{option} takes rules as text, not {rule!r}.")
        try:
            compiled += compile_rule(rule.strip())
        except ConfigError as error:
            raise ConfigError(f"{option}: {error}") from None
    return compiled


def blocks_unreadable(unreadable: OnUnreadable) -> bool:
    if unreadable not in ("block", "allow"):
        raise ConfigError(f"unreadable must be block or allow, not {unreadable!r}.")
    return unreadable == "block"


def cannot_read(why: str) -> str:
    return f"The command is unreadable: {why}."


def missing_field(event: Event, field: Field, kinds: tuple[str, ...]) -> str | None:
    """Why to stop an event that lacks the field, if its kind calls for one."""
    if (kind := event.data.get("kind")) not in kinds:
        return None
    return f"This {kind} call has no {field} to judge. Have the adapter say which argument holds it."
