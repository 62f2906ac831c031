"""Keeps N worker processes running. It runs no handler itself, so that no handler can bring it down."""

from __future__ import annotations

import dataclasses
import os
import selectors
import threading
import time
from contextlib import suppress
from time import monotonic

import structlog

from hookbus import errors
from hookbus.bus.bus import Bus
from hookbus.errors import ConfigError, HookbusError
from hookbus.worker.child import Child
from hookbus.worker.hook_source import HookSource
from hookbus.worker.indexer import indexing
from hookbus.worker.orders import FAILED, READY, REPLACED, RETIRING, SUSPECTS
from hookbus.worker.settings import GRACE_SECONDS, TICK, WorkerSettings
from hookbus.worker.upkeep import release

_LONGEST_BACKOFF = 5.0
_SHORTEST_SILENCE = 2.0

log = structlog.get_logger()


class Supervisor:
    """`run` blocks, in any thread, until `stop` is called from another or from a signal handler."""

    def __init__(self, source: HookSource, settings: WorkerSettings) -> None:
        if os.name != "posix":
            raise ConfigError("Workers need Linux, macOS or WSL. Agents on Windows can use a gateway.")
        self._source, self._settings = source, settings
        self._bus = Bus(settings.url, settings.namespace)
        self._children: list[Child] = []
        self._stops = 0
        self._failure: HookbusError | None = None
        self._not_before = self._backoff = 0.0
        self.ready = threading.Event()  # set once every process has joined the bus

    def stop(self) -> None:
        """Let the processes finish what they have in hand. Called again, it ends them at once."""
        self._stops += 1

    def run(self) -> None:
        """Raises a `HookbusError` if the first processes cannot start."""
        try:
            with indexing(self._settings.url, self._settings.namespace):
                while not self._stops:
                    self._start_missing()
                    self._look_after_children()
        finally:
            self._wind_down()
        if self._failure:
            raise self._failure

    def _start_missing(self) -> None:
        serving = sum(not (child.is_spare or child.is_retiring) for child in self._children)
        if monotonic() >= self._not_before:
            for _ in range(self._settings.processes - serving):
                self._children.append(Child(self._source, self._settings, is_spare=False))

    def _look_after_children(self) -> None:
        began = monotonic()
        with selectors.DefaultSelector() as selector:
            for child in self._children:
                selector.register(child, selectors.EVENT_READ)
            selector.select(TICK)
        was_paused = monotonic() - began > 2 * TICK  # then the children may have been, too
        for child in list(self._children):
            has_ended, messages = child.process.poll() is not None, child.messages()
            for message in messages:
                self._hear(child, *message)
            if was_paused:
                child.last_heard = monotonic()
            if has_ended:
                self._bury(child)
            elif child.is_ready and began - child.last_heard > max(self._settings.lease, _SHORTEST_SILENCE):
                log.error("A worker process stopped responding, and is replaced", pid=child.process.pid)
                child.process.kill()
                child.process.wait()

    def _hear(self, child: Child, kind: str, *details: str) -> None:
        if kind == READY:
            child.is_ready, self._backoff = True, 0.0
            self._note_readiness()
        elif kind == RETIRING:
            child.is_retiring = True
        elif kind == SUSPECTS and not self._stops and not any(each.is_spare for each in self._children):
            if monotonic() >= self._not_before:
                self._children.append(Child(self._source, self._settings, is_spare=True))
        elif kind == REPLACED or (kind == FAILED and self.ready.is_set() and details[0] == "OtherHooksError"):
            if not self._stops:
                log.warning("Other hooks have taken over this bus; stopping")
            self._stops = self._stops or 1
        elif kind == FAILED and self.ready.is_set():
            log.error("A worker process cannot start", error=details[1])
        elif kind == FAILED:
            self._fail(getattr(errors, details[0], ConfigError)(details[1]))

    def _note_readiness(self) -> None:
        ready_count = sum(child.is_ready for child in self._children)
        if not self.ready.is_set() and ready_count >= self._settings.processes:
            self._settings = dataclasses.replace(self._settings, replace=False)
            where = {"bus": str(self._bus.address), "namespace": self._bus.namespace}
            log.info(
                "Workers are ready", hooks=self._source.name, processes=self._settings.processes, **where
            )
            self.ready.set()

    def _bury(self, child: Child) -> None:
        self._children.remove(child)
        child.close()
        if (status := child.process.returncode) == 0:
            return
        if child.is_ready:
            log.error("A worker process died", pid=child.process.pid, status=status)
            threading.Thread(target=self._release, args=(child.consumer,), daemon=True).start()
        elif not self.ready.is_set() and status > 0 and not self._stops:
            self._fail(ConfigError(f"A worker process ended with status {status} as it started. See above."))
        else:
            self._backoff = min(self._backoff * 2 + 0.1, _LONGEST_BACKOFF)
            self._not_before = monotonic() + self._backoff

    def _release(self, consumer: str) -> None:
        until = monotonic() + self._settings.lease  # after that, the leases have run out anyway
        while monotonic() < until:
            with suppress(HookbusError):
                return release(self._bus, consumer)
            time.sleep(TICK)
        return None

    def _fail(self, error: HookbusError) -> None:
        self._failure, self._stops = self._failure or error, self._stops or 1

    def _wind_down(self) -> None:
        self._stops, last_moment = self._stops or 1, monotonic() + GRACE_SECONDS + 5
        for child in self._children:
            child.process.terminate()
        while self._children and self._stops < 2 and monotonic() < last_moment:
            self._look_after_children()
        for child in self._children:
            child.process.kill()
            child.process.wait()
            child.close()
            with suppress(HookbusError):
                release(self._bus, child.consumer)
        self._bus.close()
