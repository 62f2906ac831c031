"""Makes a run's calls in the caller's own process, from plain or from async code."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from time import perf_counter
from typing import Any

from hookbus.chain.run import Call, Run
from hookbus.errors import HandlerError


def drive(run: Run, calls: Iterable[Call]) -> None:
    for call in calls:
        try:
            _make(call)
        except Exception as error:
            run.end_call(call, error)
        else:
            run.end_call(call, None)


async def adrive(run: Run, calls: Iterable[Call]) -> None:
    for call in calls:
        try:
            await _amake(call)
        except Exception as error:
            run.end_call(call, error)
        else:
            run.end_call(call, None)


def _make(call: Call) -> None:
    handler, timeout = call.handler, call.handler.timeout
    if timeout is None:
        return handler.complete(call.make())
    done = in_thread(lambda: handler.complete(call.make(), timeout))
    if not wait([done], timeout).done or perf_counter() - call.started >= timeout:
        raise call.timeout_error(timeout)
    done.result()
    return None


async def _amake(call: Call) -> None:
    import asyncio  # slow to import, and already loaded for whoever gets here

    timeout = call.handler.timeout
    try:
        async with asyncio.timeout(timeout):
            if timeout is None:
                returned = call.make()
            else:
                returned = await asyncio.wrap_future(in_thread(call.make))
            while hasattr(returned, "__await__"):
                returned = await returned
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # Nobody cancelled the caller, so this is the handler's own failure, and `on_error` decides.
        raise HandlerError(f"Handler {call.handler.name!r} awaited something that was cancelled.") from error
    finally:
        # Also catches a handler that swallowed its cancellation, or held the loop past its time.
        if timeout is not None and perf_counter() - call.started >= timeout:
            raise call.timeout_error(timeout)
    call.handler.complete(returned)


def in_thread(work: Callable[[], Any]) -> Future[Any]:
    """Plain code cannot be interrupted, so it gets a thread that can be left behind."""
    done: Future[Any] = Future()
    done.set_running_or_notify_cancel()

    def run() -> None:
        try:
            done.set_result(work())
        except BaseException as error:
            done.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return done
