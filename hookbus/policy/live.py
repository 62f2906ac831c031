"""Follows a policy file as it changes, and keeps the last good one in force."""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from pathlib import Path
from time import monotonic

from hookbus.chain.manager import HookManager
from hookbus.errors import describe
from hookbus.policy.builder import Builder
from hookbus.policy.policy import MAX_BYTES, Policy
from hookbus.policy.warnings import add_slips

log = logging.getLogger("hookbus")

SETTLE_SECONDS = 0.7  # a half-written file can be valid YAML, so it has to hold still first
RETRY_SECONDS = 5.0  # what a refused policy lacked, such as a module, can arrive without it changing
_MOST_SLIPS = 20

Contents = dict[Path, bytes | None]


class LivePolicy:
    """Compares contents and not times, so renames, link swaps and network file systems all work alike."""

    def __init__(self, path: Path, builder: Builder, clock: Callable[[], float] = monotonic) -> None:
        self._path, self._builder, self._clock = path, builder, clock
        self.problem: str | None = None
        policy = Policy(path)
        self._hooks = policy.build(builder)
        _log_slips(policy)
        self._seen: Contents = dict(policy.files)
        self._load_at = math.inf

    def current(self) -> HookManager:
        contents = {path: self._read(path) for path in self._seen}
        if contents != self._seen:
            self._seen, self._load_at = contents, self._clock() + SETTLE_SECONDS
        elif self._clock() >= self._load_at:
            self._load()
        return self._hooks

    def close(self) -> None:
        """The handlers are the builder's to close."""

    def _read(self, path: Path) -> bytes | None:
        try:
            with open(path, "rb") as file:
                return file.read(MAX_BYTES + 1 if path == self._path else -1)
        except (OSError, ValueError):
            return None

    def _load(self) -> None:
        try:
            policy = Policy(self._path)
            settled, self._seen = self._seen, dict(policy.files)
            if any(settled.get(path, content) != content for path, content in policy.files.items()):
                self._load_at = self._clock() + SETTLE_SECONDS  # it changed again just now
                return
            hooks = self._hooks if policy.digest == self._hooks.policy else policy.build(self._builder)
            policy.report.raise_errors()
        except Exception as error:
            self._refuse(describe(error))
        else:
            if hooks is not self._hooks:
                _log_slips(policy)
            self._accept(hooks)

    def _refuse(self, problem: str) -> None:
        if problem != self.problem:
            about = {"policy": self._hooks.policy}
            log.error("The changed policy is refused, and the last good one stays: %s", problem, extra=about)
        self.problem, self._load_at = problem, self._clock() + RETRY_SECONDS

    def _accept(self, hooks: HookManager) -> None:
        before, after = ({handler.name for handler in each.handlers} for each in (self._hooks, hooks))
        about = {"policy": hooks.policy, "added": sorted(after - before), "removed": sorted(before - after)}
        if before - after:
            log.warning(
                "Reloaded the policy, which removes: %s", ", ".join(sorted(before - after)), extra=about
            )
        elif hooks is not self._hooks or self.problem:
            log.info("Reloaded the policy", extra=about)
        self._hooks, self.problem, self._load_at = hooks, None, math.inf


def _log_slips(policy: Policy) -> None:
    """Whoever edits a live file may never run `hookbus check`, and a misspelt hook stops nothing."""
    add_slips(policy)
    for problem in policy.report.problems[:_MOST_SLIPS]:
        log.warning("%s", problem)
