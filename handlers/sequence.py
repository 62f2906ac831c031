"""`sequence`: stops an event unless, or if, another was allowed before it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from difflib import get_close_matches
from hashlib import blake2b
from typing import Any

from hookbus.chain.event import Event
from hookbus.chain.matchers import AllMatchMatcher, BaseMatcher, CallableMatcher
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.handlers.toolkit.amounts import as_written
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.groups import Groups, MaskedGroups
from hookbus.handlers.toolkit.options import OptionError, in_option, microseconds_option
from hookbus.handlers.toolkit.state_script import lua

Earlier = Mapping[str, Any]
"""An earlier event, in a hook's own words."""
_PARTS = ("event", "match", "unless", "when")


class Sequence:
    """Stops the event unless (`require`) or if (`forbid`) such an event was allowed earlier.

    `require`: the event that must have come first, as {event, match, unless, when}.
    `forbid`: the event that must not have come first, in the same shape.
    `by`: a field or a list of fields, whose values both events must share.
    `within`: how long the earlier event is remembered.
    `reason`: what a stopped caller is told.
    """

    needs_redis = True
    settles_allowed = False

    def __init__(
        self,
        context: Context,
        *,
        require: Earlier | BaseMatcher | None = None,
        forbid: Earlier | BaseMatcher | None = None,
        by: str | list[str] = "session",
        within: str | float = "24h",
        reason: str | None = None,
    ) -> None:
        if (require is None) == (forbid is None):
            raise ConfigError("Give either require or forbid. For both rules, write two hooks.")
        self._forbids = forbid is not None
        earlier = forbid if self._forbids else require
        self._earlier = earlier_option("forbid" if self._forbids else "require", earlier)
        self._groups, self._masked_groups = Groups(by), MaskedGroups(by, context)
        self._within = microseconds_option("within", within)
        self._reason = reason or self._default_reason(earlier, as_written(within))
        self._context = context
        self._script = context.script(lua("sequence"))
        # After an edit, what met the old requirement must not meet the new one. What was forbidden stays.
        self._key = context.key("forbid:v1:" if self._forbids else f"require:v1:{_digest(earlier)}:")
        self.watches = AllMatchMatcher([self._earlier, CallableMatcher(self._can_be_remembered)])

    def __call__(self, event: Event) -> None:
        group = self._groups.of(event)
        if not self._forbids:
            if not self.seen(event):
                event.stop(self._reason)
            return
        # An event that forbids its own repeat is remembered at once, so that of two at a time one passes.
        claims = self._earlier.match(event)
        if not self._context.explaining:
            self._groups.note_charge(event.occurrence, group if claims else None)
        if left := self._left_if_masked(group, event) or self._run(
            "claim" if claims else "ask", group, event
        ):
            event.stop(self._reason, retry_after=left / 1e6)

    def seen(self, event: Event) -> bool:
        """Whether the earlier event is remembered for this one's `by` values."""
        group = self._groups.of(event)
        return bool(self._run("ask", group, event) or self._left_if_masked(group, event))

    def settle(self, event: Event, status: str) -> None:
        if self._forbids and status != "allowed" and (group := self._groups.to_refund(event)):
            self._run("forget", group, event)

    def watch(self, event: Event, status: str) -> None:
        if group := self._groups.find(event):
            self._run("remember" if status == "allowed" else "forget", group, event)

    def _left_if_masked(self, group: str, event: Event) -> int:
        """The earlier event is remembered as it ended, which may be after `redact` masked its `by` values."""
        masked = self._masked_groups.of(event)
        return 0 if masked == group else self._run("ask", masked, event)

    def _can_be_remembered(self, event: Event) -> bool:
        """Without its `by` values a required event just does not count. A forbidden one would slip by."""
        return bool(self._groups.of(event) if self._forbids else self._groups.find(event))

    def _run(self, action: str, group: str, event: Event) -> int:
        keys = (self._key + group,)
        return int(self._script(keys, action, event.occurrence, self._within, source=event.source))

    def _default_reason(self, earlier: object, within: str) -> str:
        shared = " and ".join(map(str, self._groups.fields))
        what = _in_words(earlier) + (f", with the same {shared}," if shared else "")
        if self._forbids:
            return f"This cannot follow {what} within {within}."
        return f"This needs {what} in the {within} before it."


def earlier_option(option: str, earlier: object) -> BaseMatcher:
    if isinstance(earlier, BaseMatcher):
        return earlier
    if not isinstance(earlier, Mapping) or all(part is None for part in earlier.values()):
        raise OptionError(
            f"{option} must describe an event, such as {{event: agent_start}}, not {earlier!r}.", option
        )
    for key, part in earlier.items():
        if key not in _PARTS:
            near = get_close_matches(str(key), _PARTS, n=1)
            hint = f"Did you mean {near[0]!r}?" if near else f"Its keys are {', '.join(_PARTS)}."
            raise OptionError(f"{option} has the unknown key {key!r}. {hint}", option, key)
        if part is None:
            raise OptionError(f"{option} has no value for {key!r}. Give one, or remove the key.", option, key)
        with in_option(option, key):
            compile_matcher(**{key: part})
    return compile_matcher(**earlier)


def _digest(earlier: object) -> str:
    if not isinstance(earlier, Mapping):
        return "matcher"
    return blake2b(json.dumps(earlier, sort_keys=True, default=dict).encode(), digest_size=6).hexdigest()


def _in_words(earlier: object) -> str:
    if not isinstance(earlier, Mapping):
        return "a certain event"
    conditions = [f"{field} is {_choices(wanted)}" for field, wanted in earlier.get("match", {}).items()]
    conditions += [earlier["when"]] if "when" in earlier else []
    where = f" where {' and '.join(conditions)}" if conditions else ""
    return _choices(earlier.get("event", "an event")) + where


def _choices(wanted: object) -> str:
    return " or ".join(map(str, wanted)) if isinstance(wanted, (list, tuple)) else str(wanted)
