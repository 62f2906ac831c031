"""`rate_limit`: an exact sliding window across all workers."""

from __future__ import annotations

from hookbus.chain.event import Event
from hookbus.handlers.toolkit.amounts import TRILLION, amount_option, as_written, cost_in, try_again_in
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.groups import Groups
from hookbus.handlers.toolkit.options import OptionError, field_option, microseconds_option
from hookbus.handlers.toolkit.state_script import lua

_NEVER, _AGAIN = -1, -2  # the scripts' answers, beside a wait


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
        self._limit = divmod(amount_option("limit", limit), TRILLION)
        if cost is None and limit != int(limit):
            raise OptionError(
                f"limit is {limit}, but events are counted whole. For a budget, add a cost.", "limit"
            )
        self._per = microseconds_option("per", per)
        self._groups = Groups(by)
        self._cost = None if cost is None else field_option("cost", cost)
        self._reason = reason
        self._rule = f"{limit:,} per {as_written(per)}"
        self._context = context
        self._script = context.script(lua("rate_limit_cost" if cost else "rate_limit_count"))
        # Under review a stopped event may yet be approved, so it is charged too, until it ends otherwise.
        self._action = "overdraw" if context.review and not context.shadow else "charge"

    def __call__(self, event: Event) -> None:
        group, cost, occurrence = self._groups.of(event), self._cost_of(event), event.occurrence
        terms, wait = (self._per, *self._limit, *cost), _AGAIN
        if not (explaining := self._context.explaining):
            self._groups.note_charge(occurrence, group)  # beforehand, as the reply may be lost
        while wait == _AGAIN:
            wait = self._script(self._keys(group), self._action, occurrence, *terms, source=event.source)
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
        return divmod(cost_in(self._cost, self._cost.get(event)), TRILLION) if self._cost else ()

    def _why(self, retry_after: float | None) -> str:
        rule = f"the budget of {self._rule} for {self._cost}" if self._cost else f"the limit of {self._rule}"
        if retry_after is None:
            return f"This alone is over {rule}, so waiting will not help."
        return f"This would go over {rule}. {try_again_in(retry_after)}"
