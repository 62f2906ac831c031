"""What all of one guard's calls share: its options, and the way to any kind of bus."""

from __future__ import annotations

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import Callable
from typing import Any, Protocol

from hookbus.adapters.tool_kinds import Tools, read_tools
from hookbus.bus.values import tool_value
from hookbus.chain.awaiting import callers_loop, wait_for
from hookbus.chain.drivers import in_thread
from hookbus.chain.event import Event, copy_data, new_id
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result, result_of
from hookbus.errors import ConfigError, describe

_MOST_PAUSED_CALLS = 1000
_PAUSE_SECONDS = 3600


class AnyProducer(Protocol):
    def publish(self, event: Event, *, review_wait: float = 0) -> Any: ...


AnyBus = AnyProducer | HookManager
Session = str | Callable[..., Any] | None


class Checkpoint:
    """Publishing never raises: whatever goes wrong is a verdict that blocks."""

    def __init__(
        self,
        bus: AnyBus,
        session: Session,
        user: Any,
        tools: Tools | None,
        review_wait: float,
        source: str | None = None,
    ) -> None:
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
        self.kinds = read_tools(tools)
        self._session, self._user = _getter("session", session), _getter("user", user)
        self._source = source if isinstance(bus, HookManager) else None  # a producer names its own
        self._paused: dict[bytes, tuple[Result, float]] = {}
        self._pausing = threading.Lock()

    def caller(self, context: Any, session: object) -> Caller:
        """`session` is what the framework knows. The user's own option comes first."""
        if (given := self._session(context)) is not None:
            session = given
        return Caller(
            self._source, None if session is None else str(session), tool_value(self._user(context))
        )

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

    def keep_approval(self, key: bytes, verdict: Result) -> None:
        with self._pausing:
            self._paused[key] = verdict, time.monotonic() + _PAUSE_SECONDS
            if len(self._paused) > _MOST_PAUSED_CALLS:
                del self._paused[next(iter(self._paused))]

    def take_approval(self, key: bytes) -> Result | None:
        with self._pausing:
            verdict, lapses_at = self._paused.pop(key, (None, 0))
        return verdict if time.monotonic() < lapses_at else None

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


class Caller:
    """Who makes one call. The call's events share its trace."""

    def __init__(self, source: str | None, session: str | None, user: Any) -> None:
        self.source, self.session, self.user = source, session, user
        self._trace_id = new_id()

    def event(self, name: str, data: dict[str, Any]) -> Event:
        data = copy_data(data if self.user is None else data | {"user": self.user})
        return Event(name, data, source=self.source, session=self.session, trace_id=self._trace_id)


def no_verdict(event: Event, error: Exception) -> Result:
    return result_of(event, "invalid", reason=describe(error))


def _getter(option: str, given: Any) -> Callable[[Any], Any]:
    """A value, a function of nothing or a function of the framework's context, as the last of these."""
    if not callable(given):
        return lambda context: given
    if inspect.iscoroutinefunction(given):
        raise ConfigError(f"{option} cannot be async. Give a value or a plain function.")
    try:
        inspect.signature(given).bind()
    except TypeError:
        return lambda context: given(context)
    except ValueError:  # written in C with no signature, such as ContextVar.get
        pass
    return lambda context: given()
