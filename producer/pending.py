"""Calls that wait for an answer: their deadlines, and sending them again after trouble.

The bus knows an event by its id, and answers a repeat with the first one's verdict. So there is one
remedy for a broken connection, a restart or a failover: send the open calls again. `Multiplexer` does
that for Redis and for a gateway. Plain code first tries once on its own thread, which is twice as quick,
and leaves any trouble to a multiplexer on a background loop.

Every time here is on `time.monotonic`. asyncio is slow to import, so it is imported where it is used.
"""

from __future__ import annotations

import math
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

from hookbus.bus.errors import FullError
from hookbus.errors import HookbusError, RefusedError, SetupError, UnavailableError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop, Future, TimerHandle
    from concurrent.futures import Executor

    from hookbus.bus.limits import Limits
    from hookbus.bus.message import Message
    from hookbus.bus.verdicts import Verdict
    from hookbus.chain.result import Result

BLOCKING_CONNECTIONS = 4  # further threads share a multiplexer

_FIRST_PAUSE, _LONGEST_PAUSE = 1 / 256, 1 / 4
_OUTAGE_TO_WAIT_OUT = 30.0  # a restart or a failover; in a longer outage, calls fail at once
_EARLY_FOR_EACH = 2e-6  # with many calls open, near deadlines are taken together, to save passes over them
_NOW = 0.0

Value = TypeVar("Value")


class PendingCall:
    """One request, from its first sending to its answer or its deadline."""

    __slots__ = ("deadline", "due", "ended", "error", "key", "pause", "wait_until")

    ended: Future[Any]

    def __init__(self, key: Hashable, deadline: float, wait_until: float = 0.0) -> None:
        self.key, self.deadline = key, deadline
        self.wait_until = wait_until  # a call that looks for something asks again until then
        self.error: HookbusError | None = None  # what has stood in its way lately
        self.due: float | None = None  # when it is to be sent; None while it is under way
        self.pause = _FIRST_PAUSE

    def end(self, answer: Any) -> None:
        """An answer that is a `HookbusError` is raised in the caller."""
        if not self.ended.done():
            self.ended.set_result(answer)

    def why_late(self) -> HookbusError | None:
        """What the caller is told if the deadline comes now. None if nothing has answered."""
        return self.error


class Multiplexer(ABC):
    """Carries any number of calls from one event loop to one place. A subclass knows the protocol."""

    def __init__(self, transport: Transport, batch_size: int) -> None:
        from asyncio import get_running_loop

        self._transport, self._batch_size, self._loop = transport, batch_size, get_running_loop()
        self._calls: dict[Hashable, list[Any]] = {}  # by key
        self._due: dict[float, list[PendingCall]] = {}
        self._alarm: TimerHandle | None = None  # one for all: a timer each is much of what a call costs
        self._alarm_at = self._outage_began = math.inf

    async def ask(self, call: PendingCall) -> Any:
        call.ended = self._loop.create_future()
        (alike := self._calls.setdefault(call.key, [])).append(call)
        if call.deadline < self._alarm_at:
            self._set_alarm(call.deadline)
        self._send_now(call)
        try:
            answer = await call.ended
        finally:
            alike.remove(call)
            if not alike:
                del self._calls[call.key]
        if isinstance(answer, HookbusError):
            raise answer.with_traceback(None)  # many calls may share it
        return answer

    def close(self) -> None:
        self._set_alarm(math.inf)
        for call in self._open_calls():
            call.end(RefusedError("The producer was closed before the bus had answered."))

    @abstractmethod
    def _send(self, calls: list[Any]) -> None:
        """Start on these. Each is then ended, or given to `_send_later` or `_retry`."""

    def _send_now(self, call: PendingCall) -> None:
        """With all others that this turn of the loop brings."""
        if call.due != _NOW:
            call.due = _NOW
            if not (batch := self._due.setdefault(_NOW, [])):
                self._loop.call_soon(self._flush, _NOW)
            batch.append(call)
            if len(batch) == self._batch_size:
                self._flush(_NOW)

    def _send_in_batches(self, calls: list[PendingCall]) -> None:
        for call in calls:
            call.due = None
        for start in range(0, len(calls), self._batch_size):
            self._send(calls[start : start + self._batch_size])

    def _send_later(self, calls: Iterable[PendingCall]) -> None:
        """Each pause is twice the last. Pauses end on a multiple of their length, so calls go together."""
        now = monotonic()
        for call in calls:
            if call.due is None and not call.ended.done():
                due = (now // call.pause + 1) * call.pause
                call.due = due = call.wait_until if now < call.wait_until < due else due
                call.pause = min(call.pause * 2, _LONGEST_PAUSE)
                if not (batch := self._due.setdefault(due, [])):
                    self._loop.call_later(due - now, self._flush, due)
                batch.append(call)

    def _retry(self, calls: list[Any], error: HookbusError) -> None:
        """Send the calls again if waiting may help, and else end them with the error."""
        now = monotonic()
        if calls:
            self._outage_began = min(self._outage_began, now)
        is_outage = isinstance(error, UnavailableError) and not isinstance(error, (FullError, SetupError))
        is_brief = self._transport.was_reached and now - self._outage_began < _OUTAGE_TO_WAIT_OUT
        for call in calls:
            call.error = error
            if not (is_outage and (is_brief or now < call.wait_until)):
                call.end(error)
        self._send_later(calls)

    def _end_outage(self) -> None:
        self._outage_began = math.inf

    def _open_calls(self) -> list[Any]:
        return [call for alike in self._calls.values() for call in alike if not call.ended.done()]

    def _flush(self, due: float) -> None:
        if batch := self._due.pop(due, None):
            self._send_in_batches([call for call in batch if call.due == due and not call.ended.done()])

    def _set_alarm(self, at: float) -> None:
        if self._alarm:
            self._alarm.cancel()
        self._alarm_at = at
        self._alarm = self._loop.call_later(at - monotonic(), self._end_overdue) if at < math.inf else None

    def _end_overdue(self) -> None:
        calls = self._open_calls()
        now = max(monotonic(), self._alarm_at) + len(calls) * _EARLY_FOR_EACH
        for call in calls:
            if call.deadline <= now:
                call.end(call.why_late() or self._transport.timed_out())
        self._set_alarm(min((call.deadline for call in calls if call.deadline > now), default=math.inf))


class Transport(ABC):
    """A producer's way to the bus. Safe across threads, loops and forks. Every method keeps its deadline.

    What goes wrong is raised. `ExpiredError` and `UnavailableError` become the statuses of those names,
    `InvalidEventError` reaches the caller, and any other `HookbusError` becomes `invalid`.
    """

    def __init__(self) -> None:
        # All are kept by process, as no connection or thread survives a fork.
        self._blocking: dict[tuple[int, int], list[Any]] = {}  # the connections that are free, by shard
        self._multiplexers: dict[tuple[int, AbstractEventLoop, Hashable], Multiplexer] = {}
        self._threads: dict[int, Executor] = {}

    @property
    @abstractmethod
    def limits(self) -> Limits:
        """The bus's limits, as last known."""

    @property
    @abstractmethod
    def was_reached(self) -> bool:
        """Before the first answer no outage is waited out, as the address is more likely wrong."""

    @abstractmethod
    def timed_out(self) -> HookbusError:
        """The error for a call that nothing answered."""

    @abstractmethod
    def try_publish(self, message: Message, deadline: float) -> Result | None:
        """One try, on the caller's own thread. None leaves the message to `publish`."""

    @abstractmethod
    def try_emit(self, message: Message, deadline: float) -> bool:
        """Likewise. False leaves the message to `emit`."""

    @abstractmethod
    async def publish(self, message: Message, deadline: float) -> Result: ...

    @abstractmethod
    async def emit(self, message: Message, deadline: float) -> None: ...

    @abstractmethod
    async def result(self, source: str | None, event_id: str, until: float, deadline: float) -> Result | None:
        """An event's record. None if there is still none at `until`."""

    @abstractmethod
    async def decision(self, review_id: str, until: float) -> Verdict:
        """What a review's end changes in a pending result. Nothing, and no error, if none comes in time."""

    @abstractmethod
    async def reload_limits(self, deadline: float) -> None: ...

    def in_thread(self, work: Callable[[], Value]) -> Future[Value]:
        """In threads of our own, so that an outage cannot use up the program's."""
        from asyncio import get_running_loop
        from concurrent.futures import ThreadPoolExecutor

        if (threads := self._threads.get(os.getpid())) is None:
            threads = self._threads[os.getpid()] = ThreadPoolExecutor(8, "hookbus-producer")
        return get_running_loop().run_in_executor(threads, work)

    def close(self) -> None:
        blocking, multiplexers, self._blocking, self._multiplexers = (
            self._blocking,
            self._multiplexers,
            {},
            {},
        )
        for connections in blocking.values():
            for connection in connections:
                connection.close()
        for (pid, loop, _), multiplexer in multiplexers.items():
            if pid == os.getpid():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(multiplexer.close)

    def _multiplexer(self, name: Hashable, make: Callable[[Any], Multiplexer]) -> Multiplexer:
        """The running loop's multiplexer of that name. `make` gets the name."""
        key = os.getpid(), sys.modules["asyncio"].get_running_loop(), name  # a running loop has imported it
        if (multiplexer := self._multiplexers.get(key)) is None:
            for stale in [each for each in list(self._multiplexers) if each[1].is_closed()]:
                self._multiplexers.pop(stale, None)
            multiplexer = self._multiplexers[key] = make(name)
        return multiplexer
