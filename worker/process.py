"""The main thread of a worker process, which talks to its supervisor and to nobody else.

Standard input is a socket. The orders come in on it, short lines go out, and when it closes the
supervisor is gone.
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
from time import monotonic
from typing import NoReturn

import structlog

from hookbus.errors import HookbusError
from hookbus.logs import configure_logging
from hookbus.worker.orders import ALIVE, FAILED, READY, REPLACED, RETIRING, SUSPECTS, Orders
from hookbus.worker.settings import GRACE_SECONDS, TICK
from hookbus.worker.worker import Worker

log = structlog.get_logger()


def main() -> NoReturn:
    supervisor = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a program that a handler runs must not hold the socket
    orders: Orders = pickle.load(supervisor.makefile("rb"))
    configure_logging(orders.settings.log_level)
    threading.excepthook = _die_of
    sys.setswitchinterval(0.001)  # how long a busy thread may keep a verdict, or the watchdog, waiting

    def tell(*message: str) -> None:
        with suppress(OSError):
            supervisor.send(json.dumps(message).encode() + b"\n", socket.MSG_DONTWAIT)

    try:
        worker = Worker(orders.source, orders.settings, orders.consumer, is_spare=orders.is_spare)
        threading.Thread(target=_stop_when_orphaned, args=(supervisor, worker), daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: threading.Thread(target=worker.stopping.set).start())
        worker.prepare()
    except HookbusError as error:
        tell(FAILED, type(error).__name__, str(error)[:50_000])
        _exit(1)

    tell(READY)  # first, or an event that crashes this process would pass for a failure to start
    worker.start_serving()
    while not (worker.stopping.wait(TICK) or worker.is_replaced or worker.is_clogged):
        tell(SUSPECTS if worker.sees_suspects else ALIVE)
    if worker.is_clogged:
        log.error("Too many handlers never returned; this process makes way for a new one", pid=os.getpid())
    tell(REPLACED if worker.is_replaced else RETIRING)

    worker.stopping.set()
    last_moment = monotonic() + GRACE_SECONDS
    while not worker.has_drained(TICK) and monotonic() < last_moment:
        tell(ALIVE)
    try:
        worker.leave()
    except Exception:
        log.exception("A handler failed to close")
    _exit(0)


def _stop_when_orphaned(supervisor: socket.socket, worker: Worker) -> None:
    with suppress(OSError):
        supervisor.recv(1)
    worker.stopping.set()


def _die_of(failure: threading.ExceptHookArgs) -> None:
    """Without one of its own threads, a worker would only look alive. A handler's are its own affair."""
    log.error("A thread failed", exc_info=failure.exc_value)
    if failure.thread is None or failure.thread.name.startswith("hookbus-"):
        _exit(1)


def _exit(status: int) -> NoReturn:
    """Stuck threads would hold up an ordinary exit for ever."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
