"""The main thread of a worker process, which talks to its supervisor and to nobody else.

Standard input is a socket. What to run comes in on it, messages go out as lines of JSON, and when it closes
the supervisor is gone.
"""

from __future__ import annotations

import json
import os
import pickle
import signal
import socket
import sys
import threading
from contextlib import suppress
from enum import StrEnum, auto
from time import monotonic
from typing import NoReturn

import structlog

from hookbus.errors import HookbusError, UnavailableError
from hookbus.logs import configure_logging
from hookbus.threads import exit_now, start_thread
from hookbus.worker.heartbeat import OtherHooksError
from hookbus.worker.outages import Outages
from hookbus.worker.settings import GRACE_SECONDS, TICK
from hookbus.worker.worker import Worker

_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}

log = structlog.get_logger()


class ChildMessage(StrEnum):
    READY = auto()
    ALIVE = auto()
    POISON = auto()  # some events wait to be run alone in a quarantine process
    POLICY = auto()  # the last good policy follows, for the processes that come after this one
    CLOGGED = auto()  # too many handlers never returned: it serves until another is ready in its place
    STOPPING = auto()  # it finishes what it has in hand, and takes no more
    REPLACED = auto()  # likewise, because another policy has taken over the bus
    DONE = auto()  # any exit without this is a crash, whatever its status
    REFUSED = auto()  # it cannot start, as the bus has another policy; the error's text follows
    FAILED = auto()  # it cannot start; the error's class and its text follow


class _SupervisorSocket:
    """This process's end of the socket."""

    def __init__(self) -> None:
        self._socket = socket.socket(fileno=os.dup(0))
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a program that a handler runs must not hold the socket
        os.register_at_fork(after_in_child=self._socket.close)  # nor must a handler's forked child
        with self._socket.makefile("rb") as incoming:
            self.source, self.settings, self.consumer, self.is_quarantine = pickle.load(incoming)
        self._known_policy = self.source.last_good

    def share_policy(self) -> None:
        """For the processes that come after this one."""
        if (last_good := self.source.last_good) != self._known_policy:
            self._known_policy = last_good
            self.tell(ChildMessage.POLICY, last_good)

    def tell(self, message: ChildMessage, *details: str) -> None:
        with suppress(OSError):
            self._socket.sendall(json.dumps([message, *details]).encode() + b"\n")

    def stop_when_gone(self, worker: Worker) -> None:
        with suppress(OSError):
            self._socket.recv(1)
        worker.stopping.set()


def main() -> NoReturn:
    supervisor = _SupervisorSocket()
    configure_logging(supervisor.settings.log_level)
    # A handler's threads are its own affair. Ours come from `start_thread`, and end the process if they fail.
    threading.excepthook = lambda failure: log.error("A thread failed", exc_info=failure.exc_value)
    sys.setswitchinterval(0.001)  # how long a busy thread may keep a verdict, or the watchdog, waiting
    try:
        worker = Worker(
            supervisor.source,
            supervisor.settings,
            supervisor.consumer,
            is_quarantine=supervisor.is_quarantine,
        )
        start_thread(supervisor.stop_when_gone, worker)
        _stop_on_signals(worker)
        _prepare(worker)
    except OtherHooksError as error:
        supervisor.tell(ChildMessage.REFUSED, str(error))
        _exit(1)
    except HookbusError as error:
        supervisor.tell(ChildMessage.FAILED, type(error).__name__, str(error)[:50_000])
        _exit(1)
    _serve(worker, supervisor)
    _drain(worker, supervisor)
    _exit(0)


def _prepare(worker: Worker) -> None:
    """Hooks may need Redis to be built, as masking does for its key. It often starts beside the workers."""
    outages = Outages()
    while True:
        try:
            return worker.prepare()
        except UnavailableError as error:
            if worker.bus.address.is_embedded:
                raise
            if worker.stopping.is_set():
                _exit(0)
            outages.pause_after(error)


def _serve(worker: Worker, supervisor: _SupervisorSocket) -> None:
    supervisor.share_policy()
    supervisor.tell(
        ChildMessage.READY
    )  # first, or an event that crashes it would pass for a failure to start
    worker.start_serving()
    clogged_at = None
    while not (worker.stopping.wait(TICK) or worker.is_replaced):
        supervisor.share_policy()
        if clogged_at is None and worker.is_clogged:
            log.error(
                "Too many handlers never returned; this process makes way for a new one", pid=os.getpid()
            )
            supervisor.tell(ChildMessage.CLOGGED)
            clogged_at = monotonic()
        if clogged_at and monotonic() > clogged_at + GRACE_SECONDS:
            return
        supervisor.tell(ChildMessage.POISON if worker.sees_poison_events else ChildMessage.ALIVE)


def _drain(worker: Worker, supervisor: _SupervisorSocket) -> None:
    supervisor.tell(ChildMessage.REPLACED if worker.is_replaced else ChildMessage.STOPPING)
    worker.stopping.set()
    last_moment = monotonic() + GRACE_SECONDS
    while not worker.has_drained(TICK) and monotonic() < last_moment:
        supervisor.tell(ChildMessage.ALIVE)
    try:
        worker.leave()
    except Exception:
        log.exception("A handler failed to close")
    supervisor.tell(ChildMessage.DONE)


def _stop_on_signals(worker: Worker) -> None:
    """A handler's forked child must not inherit this, or `terminate()` would not end it."""
    usual = {
        number: signal.signal(number, lambda *_: start_thread(worker.stopping.set))
        for number in _STOP_SIGNALS
    }
    forking = threading.local()

    def hold_signals() -> None:  # until the child has its own handlers, it would lose them
        forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)

    def release_signals() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, forking.mask)

    def in_child() -> None:
        while usual:
            signal.signal(*usual.popitem())
        release_signals()

    os.register_at_fork(before=hold_signals, after_in_parent=release_signals, after_in_child=in_child)


def _exit(status: int) -> NoReturn:
    with suppress(Exception):
        sys.stdout.flush()  # what handlers printed
    exit_now(status)


if __name__ == "__main__":
    main()
