"""Gets a verdict from any kind of bus, for plain and for async code."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
from typing import Any, Protocol

from hookbus.chain.awaiting import callers_loop, wait_for
from hookbus.chain.drivers import in_thread
from hookbus.chain.event import Event
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result, result_of
from hookbus.errors import ConfigError, describe


class AnyProducer(Protocol):
    def publish(self, event: Event, *, review_wait: float = 0) -> Any: ...


AnyBus = AnyProducer | HookManager


class Publisher:
    """Never raises: whatever goes wrong is a verdict that blocks."""

    def __init__(self, bus: AnyBus, review_wait: float) -> None:
        if not callable(getattr(bus, "publish", None)):
            raise ConfigError(
                f"A guard takes a Producer, an AsyncProducer or a HookManager, not a {type(bus).__name__}."
            )
        if not isinstance(review_wait, (int, float)) or not 0 <= review_wait < float("inf"):
            raise ConfigError(f"review_wait must be a number of seconds, 0 or more, not {review_wait!r}.")
        self._bus, self._review_wait = bus, review_wait
        self._is_async = inspect.iscoroutinefunction(bus.publish)
        # A user's own wrapper around a producer need not take it.
        self._takes_cancelled = "cancelled" in inspect.signature(bus.publish).parameters

    def publish(self, event: Event, cancelled: threading.Event | None = None) -> Result:
        try:
            verdict: Result = wait_for(self._ask(event)) if self._is_async else self._ask(event, cancelled)
        except Exception as error:
            return no_verdict(event, error)
        return verdict

    async def apublish(self, event: Event) -> Result:
        cancelled = threading.Event()
        try:
            asked = self._ask(event) if self._is_async else self._ask_in_thread(event, cancelled)
            verdict: Result = await asked
        except Exception as error:
            return no_verdict(event, error)
        finally:
            cancelled.set()  # a thread goes on when its task is cancelled, and must not spend an approval
        return verdict

    def _ask(self, event: Event, cancelled: threading.Event | None = None) -> Any:
        if isinstance(self._bus, HookManager):
            return self._bus.publish_batch([event])[0]  # this way in gives a Result, for an error too
        options: dict[str, Any] = {"cancelled": cancelled} if self._takes_cancelled else {}
        return self._bus.publish(event, review_wait=self._review_wait, **options)

    def _ask_in_thread(self, event: Event, cancelled: threading.Event) -> asyncio.Future[Any]:
        """A thread of its own: a few waits for a review would use up the loop's small pool."""
        context = contextvars.copy_context()
        context.run(callers_loop.set, asyncio.get_running_loop())
        return asyncio.wrap_future(context.run(in_thread, lambda: self._ask(event, cancelled)))


def no_verdict(event: Event, error: Exception) -> Result:
    return result_of(event, "invalid", reason=describe(error))
