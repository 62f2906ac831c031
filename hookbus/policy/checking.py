"""What `hookbus check` does with a policy. It touches no live bus."""

from __future__ import annotations

from contextlib import suppress

from hookbus.errors import HookbusError
from hookbus.policy.builder import Builder
from hookbus.policy.offline import scratch_bus
from hookbus.policy.policy import Policy
from hookbus.policy.problems import PolicyError, Problem
from hookbus.policy.warnings import add_warnings


def problems_of(policy: Policy) -> list[Problem]:
    """All mistakes and warnings, file by file. Every hook is built, as only that tries its options."""
    _try_building(policy, needs_redis=False)
    if any(hook.crashed and hook.use and hook.use.may_need_redis(hook.options) for hook in policy.hooks):
        with suppress(HookbusError):  # perhaps only for want of Redis: try again with one, if one can be had
            policy = _try_building(Policy(policy.given), needs_redis=True)
    add_warnings(policy)
    return policy.problems


def _try_building(policy: Policy, needs_redis: bool) -> Policy:
    with scratch_bus(needs_redis) as bus, Builder(bus, dry_run=True) as builder, suppress(PolicyError):
        policy.build(builder)
    return policy
