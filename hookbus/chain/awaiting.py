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
from hookbus.threads import end_forked_child

_loops: dict[tuple[int, str], asyncio.AbstractEventLoop] = {}  # by process too: no thread survives a fork
_starting = threading.Lock()
_this_thread = threading.local()

# Async code that sends a chain to a thread sets this, so that async handlers still run on its own loop.
callers_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("callers_loop", default=None)


def wait_for(awaitable: Awaitable[Any], timeout: float | None = None) -> Any:
    """The awaitable's value. It is cancelled after `timeout` seconds, and `TimeoutError` is raised."""
    if getattr(_this_thread, "runs_our_loop", False):  # the loop cannot wait for itself
        with ThreadPoolExecutor(1) as aside:
            return aside.submit(
                copy_context().run, asyncio.run, _contained(awaitable, timeout, True)
            ).result()
    theirs = callers_loop.get()
    work = _contained(awaitable, timeout, is_our_loop=theirs is None)
    return asyncio.run_coroutine_threadsafe(work, theirs or background_loop("hookbus-loop")).result()


async def _contained(awaitable: Awaitable[Any], timeout: float | None, is_our_loop: bool) -> Any:
    callers_loop.set(None)  # what this handler publishes in turn must not wait for the loop that it holds
    _this_thread.runs_our_loop, pid = is_our_loop, os.getpid()
    raised: BaseException | None = None
    try:
        async with asyncio.timeout(timeout):
            return await awaitable
    except BaseException as error:
        raised = error
        if isinstance(error, (SystemExit, KeyboardInterrupt)):  # either would end the loop that all share
            raise HandlerError(describe(error)) from error
        raise
    finally:
        if os.getpid() != pid:
            end_forked_child(raised)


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
