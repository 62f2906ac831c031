"""Keeps N worker processes running. It runs no handler itself, so that no handler can bring it down."""

from __future__ import annotations

import dataclasses
import json
import os
import pickle
import select
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from time import monotonic

import structlog

from hookbus import errors
from hookbus.bus.bus import Bus
from hookbus.errors import ConfigError, HookbusError
from hookbus.threads import start_thread
from hookbus.worker.indexer import indexing
from hookbus.worker.leases import release
from hookbus.worker.policy import HookSource
from hookbus.worker.process import ChildMessage
from hookbus.worker.settings import GRACE_SECONDS, TICK, WorkerSettings

_LONGEST_BACKOFF = 5.0
_SHORTEST_SILENCE = 2.0
_POLL_SECONDS = 1.2 * TICK  # a child speaks every tick, so waking any sooner would double the work

log = structlog.get_logger()


class Child:
    """A worker process, as its supervisor sees it. worker/process.py is the other side."""

    def __init__(self, source: HookSource, settings: WorkerSettings, *, is_quarantine: bool) -> None:
        self.is_quarantine = is_quarantine
        self.consumer = f"{socket.gethostname()}-{os.urandom(6).hex()}"
        self.state: ChildMessage | None = None  # READY, CLOGGED, STOPPING or DONE; None while it starts
        self.last_heard = monotonic()
        self._unread = b""
        self._socket, theirs = socket.socketpair()
        with theirs:
            # A fresh interpreter inherits no locks or connections. -P keeps the working folder off its path.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hookbus.worker.process"],
                stdin=theirs.fileno(),
                # If these stayed closed, its sockets would get their numbers, and whatever is printed.
                stdout=None if sys.__stdout__ else subprocess.DEVNULL,
                stderr=None if sys.__stderr__ else subprocess.DEVNULL,
            )
        with suppress(OSError):  # it died at once, which the supervisor will see
            self._socket.sendall(pickle.dumps((source, settings, self.consumer, is_quarantine)))
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def messages(self) -> list[list[str]]:
        with suppress(OSError):
            while chunk := self._socket.recv(1 << 16):
                self._unread, self.last_heard = self._unread + chunk, monotonic()
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        self._socket.close()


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
                    while (
                        self._count(None, ChildMessage.READY) < self._settings.processes and self._may_start()
                    ):
                        self._start_child(is_quarantine=False)
                    self._look_after_children()
        finally:
            self._wind_down()
        if self._failure:
            raise self._failure

    def _count(self, *states: ChildMessage | None) -> int:
        return sum(child.state in states and not child.is_quarantine for child in self._children)

    def _may_start(self) -> bool:
        return not self._stops and monotonic() >= self._not_before

    def _start_child(self, *, is_quarantine: bool) -> None:
        try:
            self._children.append(Child(self._source, self._settings, is_quarantine=is_quarantine))
        except OSError as error:  # short of memory, processes or files; those that run serve on
            if not self.ready.is_set():
                self._fail(ConfigError(f"Cannot start a worker process: {error}. Check the system's limits."))
            log.error("A worker process cannot start", error=str(error))
            self._back_off()

    def _back_off(self) -> None:
        self._backoff = min(self._backoff * 2 + 0.1, _LONGEST_BACKOFF)
        self._not_before = monotonic() + self._backoff

    def _look_after_children(self) -> None:
        began = monotonic()
        poll = select.poll()  # unlike epoll, it needs no file of its own
        for child in self._children:
            poll.register(child, select.POLLIN)
        poll.poll(_POLL_SECONDS * 1000)
        was_paused = monotonic() - began > _POLL_SECONDS + TICK  # then the children may have been, too
        for child in list(self._children):
            has_ended = child.process.poll() is not None
            for message, *details in child.messages():
                self._hear(child, ChildMessage(message), details)
            if was_paused:
                child.last_heard = monotonic()
            if has_ended:
                self._note_exit(child)
            elif child.state and began - child.last_heard > max(self._settings.lease, _SHORTEST_SILENCE):
                log.error("A worker process stopped responding, and is replaced", pid=child.process.pid)
                child.process.kill()
                child.process.wait()

    def _hear(self, child: Child, message: ChildMessage, details: list[str]) -> None:
        match message:
            case ChildMessage.READY:
                child.state, self._backoff = message, 0.0
                if self._count(ChildMessage.READY) >= self._settings.processes:
                    self._note_all_ready()
            case ChildMessage.CLOGGED if child.is_quarantine:
                child.process.terminate()
            case ChildMessage.CLOGGED | ChildMessage.STOPPING | ChildMessage.DONE:
                child.state = message
            case ChildMessage.POLICY:
                self._source.last_good = details[0]
            case ChildMessage.POISON if self._may_start() and not any(
                each.is_quarantine for each in self._children
            ):
                self._start_child(is_quarantine=True)
            case ChildMessage.REFUSED if not self.ready.is_set():
                self._fail(ConfigError(details[0]))
            case ChildMessage.REPLACED | ChildMessage.REFUSED if not self._stops:
                log.warning("Other hooks have taken over this bus; stopping")
                self._stops = 1
            case ChildMessage.FAILED if self.ready.is_set():
                log.error("A worker process cannot start", error=details[1])
            case ChildMessage.FAILED:
                self._fail(getattr(errors, details[0], ConfigError)(details[1]))

    def _note_all_ready(self) -> None:
        for child in self._children:
            if child.state == ChildMessage.CLOGGED:
                child.process.terminate()
        if not self.ready.is_set():
            self._settings = settings = dataclasses.replace(self._settings, replace=False)
            where = {"bus": str(self._bus.address), "namespace": self._bus.namespace}
            log.info("Workers are ready", hooks=self._source.name, processes=settings.processes, **where)
            self.ready.set()

    def _note_exit(self, child: Child) -> None:
        self._children.remove(child)
        child.close()
        status = child.process.returncode
        if child.state == ChildMessage.DONE:
            return
        if child.state:
            log.error("A worker process died", pid=child.process.pid, status=status)
            start_thread(self._release_leases, child.consumer)
        elif not self.ready.is_set() and status >= 0 and not self._stops:
            self._fail(ConfigError(f"A worker process ended with status {status} as it started. See above."))
        else:
            self._back_off()

    def _release_leases(self, consumer: str) -> None:
        until = monotonic() + self._settings.lease  # after that, they have run out anyway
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
