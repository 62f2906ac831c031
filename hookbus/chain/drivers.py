"""Takes a run's turns in the caller's own process, from plain or from async code."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, wait
from time import perf_counter
from typing import Any

from hookbus.chain.event import Event
from hookbus.chain.run import Run, Turn
from hookbus.errors import HandlerError


def drive(run: Run, turns: Iterable[Turn]) -> None:
    for turn in turns:
        try:
            _take(turn, run.event)
        except Exception as error:
            run.end_turn(turn, error)
        else:
            run.end_turn(turn, None)


async def adrive(run: Run, turns: Iterable[Turn]) -> None:
    for turn in turns:
        try:
            await _atake(turn, run.event)
        except Exception as error:
            run.end_turn(turn, error)
        else:
            run.end_turn(turn, None)


def _take(turn: Turn, event: Event) -> None:
    handler, timeout = turn.handler, turn.handler.timeout
    if timeout is None:
        return handler.complete(turn.call(event))
    done = in_thread(lambda: handler.complete(turn.call(event), timeout))
    if not wait([done], timeout).done or perf_counter() - turn.started >= timeout:
        raise turn.timed_out(timeout)
    done.result()
    return None


async def _atake(turn: Turn, event: Event) -> None:
    import asyncio  # slow to import, and already loaded for whoever gets here

    timeout = turn.handler.timeout
    try:
        async with asyncio.timeout(timeout):
            if timeout is None:
                returned = turn.call(event)
            else:
                returned = await asyncio.wrap_future(in_thread(lambda: turn.call(event)))
            while hasattr(returned, "__await__"):
                returned = await returned
    except asyncio.CancelledError as error:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # Nobody cancelled the caller, so this is the handler's own failure, and `on_error` decides.
        raise HandlerError(f"Handler {turn.handler.name!r} awaited something that was cancelled.") from error
    finally:
        # Also catches a handler that swallowed its cancellation, or held the loop past its time.
        if timeout is not None and perf_counter() - turn.started >= timeout:
            raise turn.timed_out(timeout)
    turn.handler.complete(returned)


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
