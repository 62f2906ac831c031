"""`rate_limit`: an exact sliding window across all workers. With a cost, a budget."""

from __future__ import annotations

import decimal
from decimal import Decimal

from hookbus.chain.event import Event
from hookbus.errors import ConfigError, HandlerError
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.groups import Groups
from hookbus.handlers.toolkit.options import field_option, microseconds_option
from hookbus.handlers.toolkit.state_script import lua
from hookbus.handlers.toolkit.wording import as_written, try_again_in

_NEVER, _AGAIN = -1, -2  # the scripts' answers, beside a wait
_LARGEST = 10**15
_TRILLION = 1_000_000_000_000
_EXACTLY = decimal.Context(prec=40)  # our own, as a program may have changed the default


class RateLimit:
    """Stops an event that would take the last `per` past `limit`. Only allowed events count.

    `limit`: how many events, or how much of `cost`, the window may hold.
    `per`: the length of the window, such as 30s or 24h.
    `by`: a field or a list of fields, with a count for each value. Left out, the bus has one count.
    `cost`: a field with the event's cost, which may have decimals. Left out, each event costs 1.
    `reason`: what a stopped caller is told.
    """

    needs_redis = True
    settles_allowed = False

    def __init__(
        self,
        context: Context,
        *,
        limit: float,
        per: str | float,
        by: str | list[str] | None = None,
        cost: str | None = None,
        reason: str | None = None,
    ) -> None:
        if mistake := _not_an_amount(limit):
            raise ConfigError(f"limit is {mistake}. Give a number from 0 to {_LARGEST:.0e}.")
        if cost is None and limit != int(limit):
            raise ConfigError(f"limit is {limit}, but events are counted whole. For a budget, add a cost.")
        self._limit = _amount(limit)
        self._per = microseconds_option("per", per)
        self._groups = Groups(by)
        self._cost = None if cost is None else field_option("cost", cost)
        self._reason = reason
        self._rule = f"{limit:,} per {as_written(per)}"
        self._context = context
        self._script = context.script(lua("budget" if cost else "count"))
        # Under review a stopped event may yet be approved, so it is charged too, until it ends otherwise.
        self._action = "overdraw" if context.review and not context.shadow else "charge"

    def __call__(self, event: Event) -> None:
        group, cost, occurrence = self._groups.of(event), self._cost_of(event), event.occurrence
        wait = _AGAIN
        if not (explaining := self._context.explaining):
            self._groups.note_charge(occurrence, group)  # beforehand, as the reply may be lost
        while wait == _AGAIN:
            wait = self._script(self._keys(group), self._action, occurrence, self._per, *self._limit, *cost)
        if wait:
            if self._action == "charge" and not explaining:
                self._groups.note_charge(occurrence, None)
            retry_after = None if wait == _NEVER else wait / 1e6
            event.stop(self._reason or self._why(retry_after), retry_after=retry_after)

    def settle(self, event: Event, status: str) -> None:
        if status != "allowed" and (group := self._groups.to_refund(event)):
            self._script(self._keys(group), "refund", event.occurrence)

    def _keys(self, group: str) -> tuple[str, ...]:
        if self._cost is None:
            return (self._context.key(f"count:v1:{group}"),)
        key = self._context.key(f"budget:v1:{group}")
        return key, f"{key}:costs", f"{key}:totals"

    def _cost_of(self, event: Event) -> tuple[int, ...]:
        if self._cost is None:
            return ()
        cost = self._cost.get(event)
        if mistake := _not_an_amount(cost):
            raise HandlerError(
                f"{self._cost} is {mistake}. It is this event's cost, so it must be a number, 0 or more."
            )
        return _amount(cost)

    def _why(self, retry_after: float | None) -> str:
        rule = f"the budget of {self._rule} for {self._cost}" if self._cost else f"the limit of {self._rule}"
        if retry_after is None:
            return f"This alone is over {rule}, so waiting will not help."
        return f"This would go over {rule}. {try_again_in(retry_after)}"


def _not_an_amount(value: object) -> str | None:
    """What is wrong with it. The value itself is left out, as it could be anything."""
    if value is None:
        return "missing"
    if isinstance(value, bool) or not isinstance(value, (int, float, Decimal)):
        return "text" if isinstance(value, str) else f"a {type(value).__name__}"
    if value.is_nan() if isinstance(value, Decimal) else value != value:
        return "NaN"
    if value < 0:
        return "negative"
    return "too large" if value > _LARGEST else None


def _amount(number: float | Decimal) -> tuple[int, int]:
    """Units and trillionths, of the number as it is written: 0.1 is one tenth. Only 0 is free."""
    if isinstance(number, int):
        return int(number), 0
    trillionths: int = round(_EXACTLY.multiply(Decimal(str(number)), _TRILLION))
    return divmod(trillionths or int(number > 0), _TRILLION)
