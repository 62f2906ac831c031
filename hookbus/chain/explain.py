"""Says, for each handler, what it did with an event or why it did not run."""

from __future__ import annotations

from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from hookbus.chain.drivers import drive
from hookbus.chain.event import Event, copy_data
from hookbus.chain.handler import Handler
from hookbus.chain.result import Status
from hookbus.chain.run import Call, Chain, Run
from hookbus.errors import describe

explaining: ContextVar[bool] = ContextVar("explaining", default=False)


class Change(NamedTuple):
    """One field that differs. `before` is None for an added field, and `after` for a removed one."""

    field: str
    before: Any
    after: Any


@dataclass(slots=True)
class HandlerReport:
    """One handler's part. `outcome` is a step's outcome, `no match` or `not reached`."""

    name: str
    priority: float
    mode: str
    matched: bool = False
    outcome: str = "not reached"
    why: str | None = None
    changes: list[Change] = field(default_factory=list)
    milliseconds: float = 0.0


@dataclass(slots=True)
class Explanation:
    """What `HookManager.explain` found. `event` is a copy, as the handlers left it."""

    event: Event
    status: Status
    blocked_by: str | None
    reason: str | None
    handlers: list[HandlerReport]

    @property
    def blocked(self) -> bool:
        return self.status != "allowed"

    def __str__(self) -> str:
        lines = []
        for report in self.handlers:
            lines.append(f"{report.name}: {report.outcome}" + (f" ({report.why})" if report.why else ""))
            lines += [f"  {name}: {before!r} -> {after!r}" for name, before, after in report.changes]
        return "\n".join([*lines, self.status + (f" by {self.blocked_by}" if self.blocked_by else "")])


def changes_between(before: Any, after: Any, path: str = "data") -> Iterator[Change]:
    if not (isinstance(before, dict) and isinstance(after, dict)):
        if not _same(before, after):
            yield Change(path, before, after)
        return
    for key in before | after:
        if key in before and key in after:
            yield from changes_between(before[key], after[key], f"{path}.{key}")
        else:
            yield Change(f"{path}.{key}", before.get(key), after.get(key))


def _same(one: Any, other: Any) -> bool:
    """Whether a value equals its copy, also where `==` cannot say: plain objects, arrays."""
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, (list, tuple)):
        return len(one) == len(other) and all(map(_same, one, other))
    try:
        if (equal := one.__eq__(other)) is NotImplemented:
            return _same(one.__getstate__(), other.__getstate__())
        return bool(equal)
    except Exception:
        return repr(one) == repr(other)


def explain(handlers: list[Handler], event: Event) -> Explanation:
    run = Run(Chain([(handler, handler.matcher) for handler in handlers], []), event.copy())
    reports = {h.name: HandlerReport(h.name, h.priority, h.mode) for h in handlers}
    token = explaining.set(True)
    try:
        drive(run, _reporting(run, reports))
    finally:
        explaining.reset(token)
    told = (run.conclude() or {}).get  # it counted nothing, so there is nothing to settle
    return Explanation(
        run.event, told("status", "failed"), told("blocked_by"), told("reason"), [*reports.values()]
    )


def _reporting(run: Run, reports: dict[str, HandlerReport]) -> Iterator[Call]:
    before = copy_data(run.event.data)
    for call in run.run_handlers():
        steps_before = len(run.steps)
        yield call
        report = reports[call.handler.name]
        report.matched = call.given is not None
        if len(run.steps) == steps_before:
            report.outcome, report.why = "no match", _why_not(call.handler, run.event)
            continue
        _, report.outcome, report.milliseconds = run.steps[-1]
        report.why = run.notes.get(report.name) or run.error or run.event.reason
        after = copy_data(run.event.data)
        report.changes, before = list(changes_between(before, after)), after


def _why_not(handler: Handler, event: Event) -> str:
    try:
        return handler.matcher.why_not(event)
    except Exception as error:
        return describe(error)
