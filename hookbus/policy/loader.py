"""`load_policy`: a policy as a `HookManager`, for use in one process."""

from __future__ import annotations

import os
from contextlib import ExitStack, nullcontext
from typing import TYPE_CHECKING

from hookbus.chain.manager import HookManager

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus


def load_policy(
    path: str | os.PathLike[str], url: str | None = None, namespace: str | None = None
) -> HookManager:
    """The hooks of a policy file or folder, read once. Those that keep state need a Redis `url`.

    Raises `ConfigError` with all of the policy's mistakes. Close the manager, or use it in a `with`.
    """
    # Imported here, so that this name can be imported without the `server` extra.
    from hookbus.bus.bus import Bus
    from hookbus.policy.builder import Builder
    from hookbus.policy.policy import Policy

    policy = Policy(path)
    with ExitStack() as on_failure:
        bus = on_failure.enter_context(Bus(url, namespace)) if url else None
        hooks = policy.build(on_failure.enter_context(Builder(bus)))
        on_failure.pop_all()
    return _LoadedPolicy(hooks, bus)


class _LoadedPolicy(HookManager):
    """Also owns the connections that its handlers use."""

    def __init__(self, hooks: HookManager, bus: Bus | None) -> None:
        super().__init__(policy=hooks.policy, keep=hooks.keep, patterns=hooks.patterns, drop=hooks.drop)
        self._bus = bus
        for handler in hooks.handlers:
            self.register(handler)

    def close(self) -> None:
        with self._bus or nullcontext():
            super().close()
