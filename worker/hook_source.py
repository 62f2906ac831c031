"""Where a worker gets its hooks from. The worker itself knows nothing of policy files or imports."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from hookbus.bus.bus import Bus
from hookbus.chain.manager import HookManager


class HookSource(Protocol):
    """Sent to each worker process by pickle, and opened there."""

    @property
    def name(self) -> str:
        """The name of the HOOKS. The live workers of one bus must agree on it."""

    @property
    def problem(self) -> str | None:
        """Why the latest change was refused, while the last good hooks stay in force."""

    def open(self, bus: Bus) -> None:
        """Load the hooks, or raise `ConfigError`."""

    def refresh(self, registered: Mapping[str, str]) -> HookManager:
        """The hooks now, joined by those registered on the bus. The same object while nothing changed."""

    def close(self) -> None: ...
