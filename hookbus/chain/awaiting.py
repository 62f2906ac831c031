"""Lets plain code wait for an awaitable, on one long-lived loop per process."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

from hookbus.chain.errors import HandlerError, describe

_THREAD_NAME = "hookbus-loop"
_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by process id: a loop's thread does not survive a fork
_starting = threading.Lock()

# Async code that sends a chain to a thread sets this, so that async handlers still run on its own loop.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)


def wait_for(awaitable: Awaitable[Any], timeout: float | None = None) -> Any:
    """The awaitable's value. It is cancelled after `timeout` seconds, and `TimeoutError` is raised."""
    work = _contained(awaitable, timeout)
    if threading.current_thread().name.startswith(_THREAD_NAME):  # the loop cannot wait for itself
        with ThreadPoolExecutor(1, thread_name_prefix=_THREAD_NAME) as aside:
            return aside.submit(copy_context().run, lambda: asyncio.run(work)).result()
    return asyncio.run_coroutine_threadsafe(work, callers_loop.get() or _shared_loop()).result()


async def _contained(awaitable: Awaitable[Any], timeout: float | None) -> Any:
    callers_loop.set(None)  # what this handler publishes in turn must not wait for the loop that it holds
    try:
        async with asyncio.timeout(timeout):
            return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:  # either would end the loop that all handlers share
        raise HandlerError(describe(error)) from error


def _shared_loop() -> asyncio.AbstractEventLoop:
    pid = os.getpid()
    if pid not in _loops:
        with _starting:
            if pid not in _loops:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
                _loops[pid] = loop
    return _loops[pid]
