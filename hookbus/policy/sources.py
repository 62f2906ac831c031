"""HOOKS, in each of its three forms, as something that a worker can ask for its hooks."""

from __future__ import annotations

import logging
import re
from collections.abc import Mapping
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Protocol

from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError
from hookbus.policy.builder import Builder
from hookbus.policy.imports import import_named
from hookbus.policy.registered import join

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus
    from hookbus.worker.hook_source import HookSource

log = logging.getLogger("hookbus")

RETRY_SECONDS = 5.0


def hook_source(hooks: str) -> HookSource:
    """For a policy file, `module:attribute` or `file.py:attribute`. Nothing is loaded before `open`."""
    return _Source(hooks)


def is_python(hooks: str) -> bool:
    """Whether HOOKS names a `HookManager`, and not a policy file."""
    if hooks.endswith(".py"):
        raise ConfigError(f"Name the HookManager in that file too, as in {hooks}:hooks.")
    return bool(re.fullmatch(r"(.+\.py|[\w.-]+):[\w.]+", hooks)) and not hooks.endswith((".yaml", ".yml"))


def import_hooks(hooks: str, folder: Path | None = None) -> HookManager:
    manager = import_named(hooks, folder or Path.cwd())
    if not isinstance(manager, HookManager):
        raise ConfigError(f"{hooks} is of type {type(manager).__name__}. It must be a HookManager.")
    return manager


class _Own(Protocol):
    """A worker's own hooks."""

    problem: str | None

    def current(self) -> HookManager: ...

    def close(self) -> None: ...


class _PythonHooks:
    def __init__(self, manager: HookManager) -> None:
        self.manager = manager
        self.problem: str | None = None

    def current(self) -> HookManager:
        return self.manager

    def close(self) -> None:
        self.manager.close()


class _Source:
    _builder: Builder
    _joined: HookManager

    def __init__(self, hooks: str) -> None:
        self._hooks, self._is_python, self._folder = hooks, is_python(hooks), Path.cwd()
        self.name = Path(hooks).name  # the same file lies in other folders on other machines
        self._own: _Own | None = None
        self._joined_from: tuple[HookManager, list[Handler], dict[str, str]] | None = None
        self._problems: list[str] = []
        self._retry_at = 0.0

    @property
    def problem(self) -> str | None:
        own = [self._own.problem] if self._own and self._own.problem else []
        return "\n".join(own + self._problems) or None

    def open(self, bus: Bus) -> None:
        self._builder = Builder(bus)
        if self._is_python:
            self._own = _PythonHooks(import_hooks(self._hooks, self._folder))
            return
        from hookbus.policy.live import LivePolicy  # needs the `server` extra

        try:
            self._own = LivePolicy(self._folder / Path(self._hooks).expanduser(), self._builder)
        except BaseException:
            self._builder.close()
            raise

    def refresh(self, registered: Mapping[str, str]) -> HookManager:
        assert self._own is not None, "open() comes first"
        own = self._own.current()
        # Python HOOKS can gain handlers while they run, which a joined copy has to follow.
        parts = (own, own.handlers if registered else [], dict(registered))
        if parts != self._joined_from or (self._problems and monotonic() > self._retry_at):
            joined, problems = join(own, registered, self._builder)
            if (parts, problems) != (self._joined_from, self._problems):
                for problem in problems:
                    log.error("%s", problem)
                self._joined, self._joined_from, self._problems = joined, parts, problems
            self._retry_at = monotonic() + RETRY_SECONDS
        self._builder.close_unused()
        return self._joined

    def close(self) -> None:
        if own := self._own:
            self._own = None
            with self._builder:
                own.close()
