"""`budget`: checks before a call, and charges what the call reports afterwards."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, NamedTuple
from urllib.parse import unquote

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.keys import quoted
from hookbus.bus.scripts import InlineScript
from hookbus.chain.event import Event
from hookbus.chain.matchers import AllMatchMatcher, AnyMatchMatcher, CallableMatcher, EventNameMatcher
from hookbus.errors import ConfigError, HandlerError
from hookbus.handlers.toolkit.amounts import TRILLION, amount_option, as_written, cost_in, try_again_in
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import Field
from hookbus.handlers.toolkit.groups import MaskedGroups, is_report_for
from hookbus.handlers.toolkit.options import OptionError, field_option, microseconds_option
from hookbus.handlers.toolkit.state_script import lua
from hookbus.text.globs import compile_glob, is_glob

MODEL_CALL, MODEL_REPORT = "before_model_call", "after_model_call"
TOOL_CALL, TOOL_REPORT = "before_tool_call", "after_tool_call"

_INPUT, _OUTPUT, _CACHED = (Field(f"data.usage.{kind}_tokens") for kind in ("input", "output", "cached"))
_USAGE = Field("data.usage")
_MILLION = 10**6
_HOUR = 3600 * _MILLION
_MOST_UNCHARGED, _PAUSE = 3, 600 * _MILLION
_VERSION = "spending:v1"


class Price(NamedTuple):
    """What a million tokens cost, in trillionths."""

    input: int
    output: int
    cached: int


_EACH_TOKEN_COSTS_ONE = Price(*[_MILLION * TRILLION] * 3)


class Budget:
    """Stops a call once the last `per` has cost `limit`. It charges what each call reports afterwards.

    `limit`: how much the window may cost: in tokens, or in the unit of `prices` or `cost`.
    `per`: the length of the window, such as 1h or 30d.
    `by`: a field or a list of fields, with a budget for each value. Left out, the bus has one budget.
    `prices`: for each model's name or glob, {input, output, cached} for a million tokens.
    `cost`: a field of the later event that holds the call's cost, in place of `prices`.
    `reason`: what a stopped caller is told.
    """

    needs_redis = True
    watch_may_fail = True  # the money is spent by then, so withholding the answer would save nothing

    def __init__(
        self,
        context: Context,
        *,
        limit: float,
        per: str | float,
        by: str | list[str] | None = None,
        prices: dict[str, dict[str, float]] | None = None,
        cost: str | None = None,
        reason: str | None = None,
    ) -> None:
        if prices is not None and cost is not None:
            raise OptionError(
                "cost cannot stand beside prices. Give one, or neither to count tokens.", "cost"
            )
        charged = [MODEL_CALL] if cost is None else [MODEL_CALL, TOOL_CALL]
        if context.matcher and all(context.matcher.given_name(name) is False for name in charged):
            raise ConfigError(
                f"This budget would never be charged. Put it on {MODEL_CALL}, or on {TOOL_CALL} with a cost."
            )
        self._limit = amount_option("limit", limit)
        self._per = microseconds_option("per", per)
        self._groups = MaskedGroups(by, context)
        self._prices = None if prices is None else _read_prices(prices)
        known = [price for _, price in self._prices or ()] or [_EACH_TOKEN_COSTS_ONE]
        self._dearest = Price(*map(max, zip(*known, strict=True)))
        self._cost = None if cost is None else field_option("cost", cost)
        self._reason = reason
        unit = "tokens" if prices is None and cost is None else ""
        self._rule = " ".join(filter(None, [f"{limit:,}", unit, "per", as_written(per)]))
        self._terms = json.dumps([self._limit, self._per, as_written(per), unit])
        self._context = context
        self._script = context.script(lua("budget"))
        reports = AnyMatchMatcher([EventNameMatcher(MODEL_REPORT), EventNameMatcher(TOOL_REPORT)])
        self.watches = AllMatchMatcher([reports, CallableMatcher(self._is_charged)])

    def __call__(self, event: Event) -> None:
        if event.name in (MODEL_REPORT, TOOL_REPORT):
            return
        if event.name == MODEL_CALL:
            self._price_of(event)  # a call that could not be charged must not be made
        now, ledger, last_report = self._run("ask", event, quoted(event.source))
        charges = _within(ledger, self._per, now)
        if (spent := sum(amount for _, amount in charges)) < self._limit:
            self._refuse_uncharged(last_report, now)
            return
        for charged_at, amount in charges:
            if (spent := spent - amount) < self._limit:
                wait = (charged_at + self._per - now) / _MILLION
                why = f"The budget of {self._rule} is spent. {try_again_in(wait)}"
                event.stop(self._reason or why, retry_after=wait)
                return
        event.stop(self._reason or f"The budget is {self._rule}, so waiting will not help.")

    def watch(self, event: Event, status: str) -> None:
        """What cannot be read is raised, for the result's notes. It is charged as far as that is possible."""
        cost, is_unreadable = 0, True
        try:
            if self._cost:
                cost = cost_in(self._cost, self._cost.get(event))
            else:
                tokens = _tokens(event)
                cost = _priced(tokens, self._dearest)  # this stands if the report names an unknown model
                is_unreadable = False
                cost = _priced(tokens, self._price_of(event))
            is_unreadable = False
        finally:
            self._charge(event, status, cost, is_unreadable=is_unreadable)

    def _is_charged(self, report: Event) -> bool:
        if self._cost is None and report.name == TOOL_REPORT:
            return False
        if report.get("error") and not (self._cost or _USAGE).get(report):
            return False  # a call that failed and reports no cost had none
        return is_report_for(self._context, report)

    def _refuse_uncharged(self, last_report: bytes, now: int) -> None:
        """Pause an agent whose reports cannot be charged, or it would have no limit."""
        reported_at, uncharged = map(int, last_report.split()[:2])
        if uncharged >= _MOST_UNCHARGED and (wait := reported_at + min(_PAUSE, self._per) - now) > 0:
            raise HandlerError(
                f"This agent's last {uncharged} calls could not be charged. "
                f"Have each one report {self._cost or _USAGE}. {try_again_in(wait / _MILLION)}"
            )

    def _price_of(self, event: Event) -> Price:
        if self._prices is None:
            return _EACH_TOKEN_COSTS_ONE
        if not isinstance(model := event.get("model"), str):
            raise HandlerError(
                "data.model is missing, and this hook needs it for the price. Send it as text."
            )
        for fits, price in self._prices:
            if fits(model):
                return price
        raise HandlerError(f"The model {model[:100]!r} has no price. Add it to this hook's prices.")

    def _charge(self, report: Event, status: str, cost: int, *, is_unreadable: bool) -> None:
        # A dead letter that is retried keeps its id. A report that was held for review is published again
        # under a new one, with the same trace. Both can come back much later than a takeover does.
        is_reviewed = status == "pending" or report.approved
        identity = (report.name, report.trace_id, cost) if is_reviewed else (report.id, report.timestamp)
        name = blake2b(ascii(identity).encode(), digest_size=12).digest()
        remembered_for = _HOUR * (30 * 24 if status in ("pending", "failed") else 1)
        amount = divmod(cost, TRILLION)
        self._run("charge", report, quoted(report.source), name, remembered_for, *amount, int(is_unreadable))

    def _run(self, action: str, event: Event, *arguments: str | bytes | int) -> Any:
        group, source = self._groups.of(event), quoted(event.source)
        names = (f"group:{group}", f"source:{source}", f"reports:{source}", "sources", "terms")
        keys = [self._context.key(f"{_VERSION}:{name}") for name in names]
        return self._script(keys, action, self._per, self._terms, *arguments, source=event.source)


def _tokens(report: Event) -> tuple[int, int, int]:
    """The input, output and cached tokens that a report counts, in trillionths."""
    sent, received = cost_in(_INPUT, _INPUT.get(report)), cost_in(_OUTPUT, _OUTPUT.get(report))
    if not (sent or received or report.get("error")):
        raise HandlerError(f"{_INPUT} is 0, so the call was not charged. Have the provider report usage.")
    cached = min(cost_in(_CACHED, _CACHED.get(report) or 0), sent)
    return sent - cached, received, cached


def _priced(tokens: tuple[int, int, int], price: Price) -> int:
    """Rounded up, so that no call is free."""
    return -(-sum(map(operator.mul, tokens, price)) // (_MILLION * TRILLION))


def _read_prices(prices: object) -> list[tuple[Any, Price]]:
    """A model's own name wins over a glob, and a longer glob over a shorter."""
    if not isinstance(prices, Mapping) or not prices:
        raise OptionError("prices must name a model, such as {my-model: {input: 3, output: 15}}.", "prices")
    read = {}
    for model, price in prices.items():
        given = set(price) if isinstance(price, Mapping) else set()
        if not {"input", "output"} <= given <= set(Price._fields):
            raise OptionError(
                f"prices: {model!r} needs input and output, may have cached, and has no more.",
                "prices",
                model,
            )
        amounts = {
            name: amount_option(f"prices: {name} of {model!r}", price[name], "prices", model, name)
            for name in price
        }
        read[str(model)] = Price(**{"cached": amounts["input"]} | amounts)
    in_order = sorted(read, key=lambda model: (is_glob(model), -len(model.replace("*", ""))))
    return [(compile_glob(model), read[model]) for model in in_order]


def _within(ledger: Iterable[bytes], per: int, now: int) -> list[tuple[int, int]]:
    """The times and amounts of a ledger's charges that are still in the window, oldest first."""
    slices = (map(int, text.split()) for text in ledger)
    return sorted((at, units * TRILLION + fraction) for units, fraction, at in slices if at + per > now)


@dataclass(frozen=True)
class Spending:
    """What one agent has spent under one budget, within its window."""

    hook: str
    source: str
    spent: float
    left: float  # of the budget that it last drew on, which other agents may share
    limit: float
    per: str  # the window, as the policy writes it
    unit: str  # "tokens", or empty for money
    unreadable: int  # how many of its latest reports in a row could not be charged


_READ_LEDGERS = InlineScript(
    "local found = {} for i, key in ipairs(KEYS) do found[i] = redis.call('HVALS', key) end return found"
)
_LEDGERS_AT_ONCE = 200


def spending(bus: Bus, hook: str) -> list[Spending]:
    """Each agent's spending under an enforcing `budget` hook, the largest first. Any other hook has none."""
    scope = bus.keys.state(hook)
    prefix = f"{scope.prefix}live:{_VERSION}:"
    if not (terms := bus.call(scope, "GET", prefix + "terms")):
        return []
    (limit, per, window, unit), now = json.loads(terms), round(bus.now() * _MILLION)
    sources = as_dict(bus.call(scope, "HGETALL", prefix + "sources"))
    latest = {source.decode(): last.decode().split() for source, last in sources.items()}
    latest = {source: last for source, last in latest.items() if int(last[0]) + per > now}

    names = [*{name for source, last in latest.items() for name in (f"source:{source}", f"group:{last[2]}")}]
    spent: dict[str, int] = {}
    for start in range(0, len(names), _LEDGERS_AT_ONCE):
        some = names[start : start + _LEDGERS_AT_ONCE]
        ledgers = bus.run(_READ_LEDGERS, scope, keys=[prefix + name for name in some], read_only=True)
        for name, ledger in zip(some, ledgers, strict=True):
            spent[name] = sum(amount for _, amount in _within(ledger, per, now))

    rows = []
    for source, (_, unreadable, group) in latest.items():
        own, left = spent[f"source:{source}"], max(limit - spent[f"group:{group}"], 0)
        amounts = own / TRILLION, left / TRILLION, limit / TRILLION
        rows.append(Spending(hook, unquote(source), *amounts, window, unit, int(unreadable)))
    return sorted(rows, key=lambda row: (-row.spent, row.source))
