"""What `hookbus explain` does: one event through HOOKS, as a worker would have them, counting nothing."""

from __future__ import annotations

from contextlib import ExitStack
from time import monotonic

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.chain.event import Event
from hookbus.chain.explain import Explanation
from hookbus.errors import HookbusError
from hookbus.policy.builder import Builder
from hookbus.policy.offline import scratch_bus, status_on_a_bus
from hookbus.policy.registered import join
from hookbus.policy.sources import import_hooks, is_python

REACH_SECONDS = 2.0


def explain_event(
    hooks: str, event: Event, url: str | None = None, namespace: str | None = None
) -> tuple[Explanation, list[str]]:
    """The explanation, and notes on how it could differ from what the live bus would say."""
    policy, notes = None, []
    if not is_python(hooks):
        from hookbus.policy.policy import Policy  # needs the `server` extra

        policy = Policy(hooks)
    with ExitStack() as closing:
        try:
            bus = closing.enter_context(Bus(url, namespace))
            stored = bus.call(bus.keys, "HGETALL", bus.keys.registered, deadline=monotonic() + REACH_SECONDS)
        except HookbusError as error:
            needs_redis = policy is not None and policy.may_need_redis
            bus, stored = closing.enter_context(scratch_bus(needs_redis)), {}
            if url:
                notes.append(f"Counters are taken as empty, and registered hooks left out. {error}")
            elif needs_redis:
                notes.append("No bus is running, so counters are taken as empty.")
        builder = closing.enter_context(Builder(bus, dry_run=True))
        own = policy.build(builder) if policy else closing.enter_context(import_hooks(hooks))
        registered = {name.decode(): hook.decode() for name, hook in as_dict(stored).items()}
        joined, problems = join(own, registered, builder)
        found = joined.explain(event)
    found.status = status_on_a_bus(
        found.status, found.blocked_by, {h.name: h.outcome for h in found.handlers}
    )
    return found, notes + problems
