"""What `hookbus test` does: runs the examples that are kept with a policy."""

from __future__ import annotations

import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from hookbus.chain.event import Event, copy_data
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.policy.builder import Builder
from hookbus.policy.offline import scratch_bus, status_on_a_bus
from hookbus.policy.policy import Policy
from hookbus.policy.policy_file import Example
from hookbus.policy.problems import suggest
from hookbus.testing import Clock

START = datetime(2030, 1, 7, 12, tzinfo=UTC)  # a Monday, and always the same, so that examples repeat


class ExampleResult(NamedTuple):
    """`line` is that of the step that went wrong, if one did. `hooks_run` have handled one of its events."""

    name: str
    file: str
    line: int
    failure: str | None
    hooks_run: set[str]


def run_examples(policy: Policy) -> Iterator[ExampleResult]:
    """Each example starts with empty counters, and with the clock at the same time."""
    clock, needs_redis = Clock(START.timestamp()), policy.may_need_redis

    def date() -> float:
        """Exceptions end on real dates, so for them an example starts today."""
        return time.time() + clock.now - START.timestamp()

    with scratch_bus(needs_redis) as bus, Builder(bus, clock=clock, date=date, dry_run=True) as builder:
        hooks = policy.build(builder)
        for example in (each for file in policy.files for each in file.examples):
            yield _run(example, hooks, clock)
            if needs_redis:
                bus.call(bus.keys, "FLUSHDB")


def _run(example: Example, hooks: HookManager, clock: Clock) -> ExampleResult:
    """Publish the example's events, up to the first that ends otherwise than it expects."""
    clock.now = START.timestamp()
    hooks_run: set[str] = set()
    for line, step in example.steps:
        if "advance" in step:
            clock.advance(step["advance"])
            continue
        step = _with_whole_names(step, example, hooks)
        for count in range(1, step.get("repeat", 1) + 1):
            event = _event(step, clock)
            [result] = hooks.publish_batch([event])
            hooks_run.update(each.name for each in result.steps)
            if failure := next(_differences(step, event, result, hooks), None):
                which = f"on event {count} of {step['repeat']}: " if "repeat" in step else ""
                return ExampleResult(example.name, example.file, line, which + failure, hooks_run)
    return ExampleResult(example.name, example.file, example.line, None, hooks_run)


def _with_whole_names(step: dict[str, Any], example: Example, hooks: HookManager) -> dict[str, Any]:
    names = {handler.name for handler in hooks.handlers}

    def whole(name: str) -> str:
        return example.prefix + name if example.prefix + name in names else name

    lists = {key: [*map(whole, step[key])] for key in ("shadowed", "excepted") if key in step}
    return step | lists | ({"blocked_by": whole(step["blocked_by"])} if "blocked_by" in step else {})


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
    if "excepted" in step and set(step["excepted"]) != set(result.exceptions):
        yield f"expected excepted {step['excepted']}, got {list(result.exceptions)}"
    if not (fields := compile_matcher(match=step.get("match"))).match(event):
        yield fields.why_not(event)
