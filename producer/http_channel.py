"""Carries any number of asks from one event loop to a gateway, on few connections.

What a turn of the loop asked goes out as one request. After any trouble, the open asks are simply sent
again: the bus knows an event by its id, and answers with its verdict once there is one.
"""

from __future__ import annotations

import asyncio
import math
from collections import deque
from time import monotonic

from hookbus.errors import HookbusError, UnavailableError
from hookbus.producer.http_asks import Ask, Reply
from hookbus.producer.http_endpoint import Endpoint
from hookbus.producer.http_line import CutOffError, Line, Waiter
from hookbus.producer.transport import RefusedError

_ASKS_AT_ONCE, _BYTES_AT_ONCE = 512, 512 << 10
_FREE_LINES, _IDLE_LINES = 4, 8
# Beyond the free lines, asks gather before another is opened: longer the more of them wait already.
# So the lines grow with the logarithm of the waiting asks, and a few slow verdicts delay no other.
_GATHER_FOR_EACH, _LONGEST_GATHER = 0.0005, 0.25
_LONGEST_PAUSE = 0.25
_OUTAGE_TO_WAIT_OUT = 30.0  # a restart or a new release; in a longer outage, calls fail at once


class HttpChannel:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint, self._loop = endpoint, asyncio.get_running_loop()
        self._waiters: set[Waiter] = set()
        self._queue: deque[Waiter] = deque()
        self._idle: list[Line] = []
        self._busy: set[Line] = set()
        self._flush_is_due = False
        self._gathering: asyncio.TimerHandle | None = None
        self._outage_began, self._pause = math.inf, 0.0

    async def ask(self, ask: Ask) -> Reply:
        waiter = Waiter(ask, self._loop.create_future(), _ASKS_AT_ONCE)
        timer = self._loop.call_later(ask.deadline - monotonic(), waiter.give_up, self._endpoint)
        self._waiters.add(waiter)
        self._enqueue([waiter])
        try:
            outcome = await waiter.ended
        finally:
            timer.cancel()
            self._waiters.discard(waiter)
        if isinstance(outcome, HookbusError):
            raise outcome.with_traceback(None)  # many asks may share it
        return outcome

    def close(self) -> None:
        for line in (*self._idle, *self._busy):
            line.close()
        self._idle, self._busy = [], set()
        for waiter in self._waiters:
            waiter.end(RefusedError("The producer was closed before the gateway had answered."))

    def _enqueue(self, waiters: list[Waiter]) -> None:
        self._queue.extend(waiters)
        if self._queue and not self._flush_is_due:
            self._flush_is_due = True
            self._loop.call_soon(self._flush)

    def _flush(self, *, has_gathered: bool = False) -> None:
        self._flush_is_due = False
        while self._queue and (self._idle or has_gathered or len(self._busy) < _FREE_LINES):
            if portion := self._next_portion():
                line = self._idle.pop() if self._idle else Line(self._endpoint, self._freed)
                self._busy.add(line)
                line.send(portion)
        if self._queue and not self._gathering:
            left = self._queue[0].ask.deadline - monotonic()
            seconds = min(len(self._waiters) * _GATHER_FOR_EACH, _LONGEST_GATHER, left / 10)
            self._gathering = self._loop.call_later(seconds, self._gathered)
        elif self._gathering and not self._queue:
            self._gathering.cancel()
            self._gathering = None

    def _gathered(self) -> None:
        self._gathering = None
        self._flush(has_gathered=True)

    def _next_portion(self) -> list[Waiter]:
        portion: list[Waiter] = []
        size, most = 0, _ASKS_AT_ONCE
        while self._queue:
            if not (waiter := self._queue[0]).ended.done():
                size, most = size + waiter.ask.size, min(most, waiter.company)
                if portion and (size > _BYTES_AT_ONCE or len(portion) >= most):
                    break
                portion.append(waiter)
            self._queue.popleft()
        return portion

    def _freed(self, line: Line, sent: list[Waiter], stopped_by: Reply | HookbusError | None) -> None:
        self._busy.discard(line)
        if line.is_open and len(self._idle) < _IDLE_LINES:
            self._idle.append(line)
        else:
            line.close()
            self._idle = [each for each in self._idle if each is not line]
        unanswered = [waiter for waiter in sent if not waiter.ended.done()]
        is_too_large = isinstance(stopped_by, Reply) and stopped_by.code == 413
        if len(sent) > 1 and (is_too_large or isinstance(stopped_by, CutOffError)):
            for waiter in unanswered:
                waiter.company = len(sent) // 2
            self._enqueue(unanswered)
        elif isinstance(stopped_by, Reply):
            self._after_refusal(unanswered, stopped_by)
        elif stopped_by:
            self._after_trouble(unanswered, stopped_by)
        elif unanswered:  # the gateway is stopping
            self._send_later(unanswered)
        elif sent:
            self._outage_began, self._pause = math.inf, 0.0
        self._enqueue([])  # those that gather may have a line now

    def _after_refusal(self, waiters: list[Waiter], refusal: Reply) -> None:
        if refusal.is_outage:
            return self._after_trouble(waiters, refusal.error())
        for waiter in waiters:
            waiter.end(refusal)
        return None

    def _after_trouble(self, waiters: list[Waiter], error: HookbusError) -> None:
        """Asks end here only if waiting could not help them."""
        self._outage_began = min(self._outage_began, monotonic())
        is_brief = self._endpoint.was_reached and monotonic() - self._outage_began < _OUTAGE_TO_WAIT_OUT
        may_pass = is_brief and isinstance(error, (UnavailableError, CutOffError))
        for waiter in waiters:
            waiter.trouble = error
            if not may_pass:
                waiter.end(error)
        self._send_later(waiters)

    def _send_later(self, waiters: list[Waiter]) -> None:
        self._loop.call_later(self._pause, self._enqueue, waiters)
        self._pause = min(self._pause * 2 + 0.005, _LONGEST_PAUSE)
