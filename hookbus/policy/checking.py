"""What `hookbus check` and `hookbus test` do with a policy. Neither touches a live bus."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from hookbus.errors import HookbusError
from hookbus.policy.builder import Builder
from hookbus.policy.examples import START, Outcome, run_example
from hookbus.policy.offline import scratch_bus
from hookbus.policy.policy import Policy
from hookbus.policy.problems import PolicyError, Problem
from hookbus.policy.warnings import add_warnings
from hookbus.testing import Clock


def problems_of(policy: Policy) -> list[Problem]:
    """All mistakes and warnings, in the file's order. Every hook is built, as only that tries its options."""
    _try_building(policy, needs_redis=False)
    if any(hook.crashed and hook.use and hook.use.may_need_redis(hook.options) for hook in policy.hooks):
        with suppress(HookbusError):  # perhaps only for want of Redis: try again with one, if one can be had
            policy = _try_building(Policy(policy.report.file), needs_redis=True)
    add_warnings(policy)
    return policy.report.problems


def _try_building(policy: Policy, needs_redis: bool) -> Policy:
    with scratch_bus(needs_redis) as bus, Builder(bus, dry_run=True) as builder, suppress(PolicyError):
        policy.build(builder)
    return policy


def run_examples(policy: Policy) -> Iterator[Outcome]:
    """Each example starts with empty counters, and with the clock at the same time."""
    clock, needs_redis = Clock(START.timestamp()), policy.may_need_redis
    with scratch_bus(needs_redis) as bus, Builder(bus, clock=clock, dry_run=True) as builder:
        hooks = policy.build(builder)
        for example in policy.examples:
            yield run_example(example, hooks, clock)
            if needs_redis:
                bus.call(bus.keys, "FLUSHDB")
