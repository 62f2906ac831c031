"""The examples kept with a policy: reading them, and running them."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hookbus.chain.event import Event, copy_data
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.policy.format import ADVANCE, EXAMPLE, STEP, STORY
from hookbus.policy.hooks import check_fields, reporting
from hookbus.policy.offline import status_on_a_bus
from hookbus.policy.problems import Place, Report, suggest
from hookbus.testing import Clock
from hookbus.text.durations import parse_duration

START = datetime(2030, 1, 7, 12, tzinfo=UTC)  # a Monday, and always the same, so that examples repeat


class ExampleStep(NamedTuple):
    line: int
    keys: dict[str, Any]


class Example(NamedTuple):
    name: str
    line: int
    steps: list[ExampleStep]


class Outcome(NamedTuple):
    """`line` is that of the step that went wrong, if one did. `hooks_run` have handled one of its events."""

    name: str
    line: int
    failure: str | None
    hooks_run: set[str]


def check_example(written: Any, place: Place, report: Report) -> Example:
    if isinstance(written, dict) and "steps" in written:
        keys = STORY.check(written, place, report)
        if keys.get("steps") == []:
            report.error((*place, "steps"), "'steps' is empty, so it would show nothing. Add an event.")
        steps = []
        for index, step in enumerate(keys.get("steps", [])):
            shape = ADVANCE if isinstance(step, dict) and "advance" in step else STEP
            at = (*place, "steps", index)
            steps.append(_step(shape.check(step, at, report), at, report, shared=keys))
    else:
        keys = EXAMPLE.check(written, place, report)
        steps = [_step(keys, place, report, shared={})]
    return Example(keys.get("name", ""), report.line_of(place), steps)


def _step(keys: dict[str, Any], place: Place, report: Report, shared: dict[str, Any]) -> ExampleStep:
    check_fields(keys.get("match", {}), (*place, "match"), report)
    with reporting(report, (*place, "advance")):
        parse_duration(keys.get("advance", 1))
    return ExampleStep(report.line_of(place), shared | keys)


def run_example(example: Example, hooks: HookManager, clock: Clock) -> Outcome:
    """Publish the example's events, up to the first that ends otherwise than it expects."""
    clock.now = START.timestamp()
    hooks_run: set[str] = set()
    for line, step in example.steps:
        if "advance" in step:
            clock.advance(step["advance"])
            continue
        for count in range(1, step.get("repeat", 1) + 1):
            event = _event(step, clock)
            [result] = hooks.publish_batch([event])
            hooks_run.update(each.name for each in result.steps)
            if failure := next(_differences(step, event, result, hooks), None):
                which = f"on event {count} of {step['repeat']}: " if "repeat" in step else ""
                return Outcome(example.name, line, which + failure, hooks_run)
    return Outcome(example.name, example.line, None, hooks_run)


def _event(step: dict[str, Any], clock: Clock) -> Event:
    return Event(
        step.get("event", "before_tool_call"),
        copy_data(step.get("data", {})),
        datetime.fromtimestamp(clock.now, UTC),
        source=step.get("source", "example-agent"),
        session=step.get("session", "example-session"),
        labels=dict(step.get("labels", {})),
    )


def _differences(step: dict[str, Any], event: Event, result: Result, hooks: HookManager) -> Iterator[str]:
    status = status_on_a_bus(result.status, result.blocked_by, {s.name: s.outcome for s in result.steps})
    got = status + (f" by {result.blocked_by}" if result.blocked_by else "")
    got += f" ({result.reason})" if result.reason else ""
    names = [handler.name for handler in hooks.handlers]
    if (by := step.get("blocked_by")) and by not in names:
        yield f"there is no hook {by!r}. {suggest(by, names)}"
    if status != step["expect"] or by not in (None, result.blocked_by):
        yield f"expected {step['expect']}{f' by {by}' if by else ''}, got {got}"
    if step.get("reason", "") not in (result.reason or ""):
        yield f"expected a reason with {step['reason']!r}, got {got}"
    if status == "blocked" and result.error and "reason" not in step:
        yield f"an error blocked it, and no rule: {result.error} (If that is meant, say so with `reason`.)"
    if "shadowed" in step and set(step["shadowed"]) != set(result.shadowed):
        yield f"expected shadowed {step['shadowed']}, got {result.shadowed}"
    if not (fields := compile_matcher(match=step.get("match"))).match(event):
        yield fields.why_not(event)
