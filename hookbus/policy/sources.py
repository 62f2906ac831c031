"""Loads HOOKS, a policy or a `HookManager` in Python: once for this process, or as a source for workers."""

from __future__ import annotations

import logging
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, nullcontext
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from hookbus.bus.bus import Bus
from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError
from hookbus.policy.builder import Builder
from hookbus.policy.digests import handlers_digest
from hookbus.policy.registered import join
from hookbus.policy.uses import import_named
from hookbus.worker.policy import HookSource

if TYPE_CHECKING:
    from hookbus.policy.live import LivePolicy

log = logging.getLogger("hookbus")

RETRY_SECONDS = 5.0


def load_policy(
    path: str | os.PathLike[str], url: str | None = None, namespace: str | None = None
) -> HookManager:
    """The hooks of a policy file or folder, read once. Those that keep state need a Redis `url`.

    Raises `ConfigError` with all of the policy's mistakes. Close the manager, or use it in a `with`.
    """
    from hookbus.policy.policy import Policy  # needs the `server` extra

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


def is_python(hooks: str) -> bool:
    """Whether HOOKS names a `HookManager`, and not a policy."""
    if hooks.endswith(".py"):
        raise ConfigError(f"Name the HookManager in that file too, as in {hooks}:hooks.")
    return bool(re.fullmatch(r"(.+\.py|[\w.-]+):[\w.]+", hooks)) and not hooks.endswith((".yaml", ".yml"))


def import_hooks(hooks: str, folder: Path | None = None) -> HookManager:
    """The manager gets a digest, unless it has its own."""
    manager, file = import_named(hooks, folder or Path.cwd())
    if not isinstance(manager, HookManager):
        raise ConfigError(f"{hooks} is of type {type(manager).__name__}. It must be a HookManager.")
    manager.policy = manager.policy or handlers_digest(manager, file)
    return manager


def hook_source(hooks: str) -> HookSource:
    """For a policy, `module:attribute` or `file.py:attribute`. Nothing is loaded before `open`."""
    return _Source(hooks)


class _Source(HookSource):
    def __init__(self, hooks: str) -> None:
        self._hooks, self._is_python, self._folder = hooks, is_python(hooks), Path.cwd()
        self.name = Path(os.path.abspath(hooks)).name  # the same file lies elsewhere on other machines
        self._live: LivePolicy | None = None
        self._joined_from: tuple[HookManager, list[Handler], dict[str, str]] | None = None
        self._problems: list[str] = []
        self._retry_at = 0.0

    def open(self, bus: Bus) -> None:
        with ExitStack() as closing:
            # One for each of the two threads, so that registered hooks never wait for a reload.
            self._builder, self._registered_builder = (closing.enter_context(Builder(bus)) for _ in range(2))
            if self._is_python:
                self._python = closing.enter_context(import_hooks(self._hooks, self._folder))
            else:
                from hookbus.policy.live import LivePolicy  # needs the `server` extra

                path = self._folder / Path(self._hooks).expanduser()
                self._live = LivePolicy(path, self._builder, last_good=self.last_good)
                self.last_good = self._live.last_good
            self._closing = closing.pop_all()

    def reload(self) -> None:
        if self._live:
            self._live.reload(self.peers)
            self.last_good, self.renaming_to = self._live.last_good, self._live.renaming_to
            self._builder.close_unused()

    def refresh(self, registered: Mapping[str, str]) -> HookManager:
        own, self.details = self._live.current if self._live else (self._python, self.details)
        # Python HOOKS can gain handlers while they run, which a joined copy has to follow.
        parts = (own, own.handlers if registered and not self._live else [], dict(registered))
        if parts != self._joined_from or (self._problems and monotonic() > self._retry_at):
            joined, problems = join(own, registered, self._registered_builder)
            if (parts, problems) != (self._joined_from, self._problems):
                for problem in problems:
                    log.error("%s", problem)
                self._joined, self._joined_from, self._problems = joined, parts, problems
            self._retry_at = monotonic() + RETRY_SECONDS
        self._registered_builder.close_unused()
        refusal = self._live.problem if self._live else None
        self.problem = "\n".join(filter(None, [refusal, *self._problems])) or None
        return self._joined

    def close(self) -> None:
        self._closing.close()
