"""Lets plain code wait for an awaitable, on one long-lived loop per process."""

from __future__ import annotations

import asyncio
import os
import threading
from collections.abc import Awaitable
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any

from hookbus.errors import HandlerError, describe

_THREAD_NAME = "hookbus-loop"
_loops: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}  # by process too: no thread survives a fork
_starting = threading.Lock()

# Async code that sends a chain to a thread sets this, so that async handlers still run on its own loop.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)


def wait_for(awaitable: Awaitable[Any], timeout: float | None = None) -> Any:
    """The awaitable's value. It is cancelled after `timeout` seconds, and `TimeoutError` is raised."""
    work = _contained(awaitable, timeout)
    if threading.current_thread().name.startswith(_THREAD_NAME):  # the loop cannot wait for itself
        with ThreadPoolExecutor(1, thread_name_prefix=_THREAD_NAME) as aside:
            return aside.submit(copy_context().run, lambda: asyncio.run(work)).result()
    loop = callers_loop.get() or background_loop(_THREAD_NAME)
    return asyncio.run_coroutine_threadsafe(work, loop).result()


async def _contained(awaitable: Awaitable[Any], timeout: float | None) -> Any:
    callers_loop.set(None)  # what this handler publishes in turn must not wait for the loop that it holds
    try:
        async with asyncio.timeout(timeout):
            return await awaitable
    except (SystemExit, KeyboardInterrupt) as error:  # either would end the loop that all handlers share
        raise HandlerError(describe(error)) from error


def background_loop(thread_name: str) -> asyncio.AbstractEventLoop:
    """The loop that runs in this process's thread of that name, started on first use."""
    key = os.getpid(), thread_name
    if key not in _loops:
        with _starting:
            if key not in _loops:
                loop = asyncio.new_event_loop()
                threading.Thread(target=loop.run_forever, name=thread_name, daemon=True).start()
                _loops[key] = loop
    return _loops[key]
