"""Carries any number of calls from one event loop to one shard, on two connections.

What a turn of the loop published goes out in a few script calls. After any trouble, every open call is
simply sent again: the bus knows an event by its id, and answers with its verdict once there is one.
"""

from __future__ import annotations

import asyncio
import math
from collections.abc import Iterator
from concurrent.futures import Executor
from functools import partial
from time import monotonic
from typing import Any

from hookbus.bus.address import Node
from hookbus.bus.errors import FullError, too_few_copies
from hookbus.bus.keys import LANES, WAITING
from hookbus.bus.link import PATIENCE, REPLICAS_MS, entries_of
from hookbus.bus.message import Message
from hookbus.bus.publishing import ACCEPTED, LATE, PUBLISH, message_arguments, refusal_for
from hookbus.bus.scripts import Argument
from hookbus.bus.verdicts import Marker
from hookbus.errors import HookbusError, UnavailableError
from hookbus.producer.alarm import Alarm
from hookbus.producer.call import Call
from hookbus.producer.connection import Connection
from hookbus.producer.route import Replies, Route
from hookbus.producer.transport import RefusedError

_CALLS_AT_ONCE = 16  # Redis and a worker start on these while the loop packs the next
_BYTES_AT_ONCE = 1 << 20
_LONGEST_PAUSE = 0.25
_OUTAGE_TO_WAIT_OUT = 30.0  # a restart or a failover; in a longer outage, calls fail at once
_IDLE_SECONDS = 20.0
_ID_REUSED = "This id was used for an event with other content a moment ago. Give each event its own id."


class Channel:
    def __init__(self, route: Route, executor: Executor) -> None:
        self._route, self._executor, self._address = route, executor, route.bus.address
        self._loop = asyncio.get_running_loop()
        self._calls: dict[bytes, list[Call]] = {}  # by fingerprint
        self._queue: list[Call] = []
        self._writer: Connection | None = None
        self._reader: Connection | None = None
        self._replies, self._is_reading = Replies(route), False
        self._connecting: asyncio.Task[None] | None = None
        self._alarm = Alarm(self._loop, self._give_up_overdue)
        self._outage_began, self._pause, self._last_used = math.inf, 0.0, 0.0

    async def deliver(self, message: Message, lane: str, deadline: float) -> bytes:
        """The packed verdict; or, for an emitted event, nothing once it is accepted."""
        call = Call(message, lane, deadline, self._loop.create_future())
        twins = self._calls.setdefault(message.fingerprint, [])
        twins.append(call)
        self._last_used = monotonic()
        self._alarm.set_by(deadline)
        self._enqueue(call)
        try:
            outcome = await call.ended
        finally:
            twins.remove(call)
            if not twins:
                del self._calls[message.fingerprint]
        if isinstance(outcome, HookbusError):
            raise outcome.with_traceback(None)  # many calls may share it
        return outcome

    def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
            self._connecting = None
        self._disconnect()
        self._alarm.cancel()
        for call in self._open_calls():
            call.end(RefusedError("The producer was closed before the bus had answered."))

    def _open_calls(self) -> list[Call]:
        return [call for twins in self._calls.values() for call in twins if not call.ended.done()]

    def _give_up_overdue(self, now: float) -> None:
        for call in self._open_calls():
            call.give_up(self._address) if call.deadline <= now else self._alarm.set_by(call.deadline)

    def _enqueue(self, call: Call) -> None:
        if not self._writer:
            self._connecting = self._connecting or self._loop.create_task(self._connect())
        elif not call.is_queued:
            if not self._queue:
                self._loop.call_soon(self._flush)
            call.is_queued = True
            self._queue.append(call)
            if len(self._queue) == _CALLS_AT_ONCE:
                self._flush()

    def _flush(self) -> None:
        queue, self._queue = self._queue, []
        for call in queue:
            call.is_queued = False
        for lane in LANES:
            unended = [call for call in queue if call.lane == lane and not call.ended.done()]
            for calls in _in_portions(unended):
                self._send(lane, calls)

    def _send(self, lane: str, calls: list[Call]) -> None:
        if not (writer := self._writer):
            return
        to_server = self._route.clock.to_server
        arguments: list[Argument] = [lane, self._replies.name]
        for call in calls:
            arguments += message_arguments(call.message, to_server(call.deadline) if lane == WAITING else 0)
        command = writer.scripts.call(PUBLISH, self._route.shard, arguments)
        answered = partial(self._answered, calls, monotonic())
        if self._address.replicas:
            held: list[Any] = []
            writer.send(command, held.append)
            writer.send(
                ("WAIT", self._address.replicas, REPLICAS_MS), lambda n: answered(self._if_copied(n, *held))
            )
        else:
            writer.send(command, answered)
        if lane == WAITING and not self._is_reading:
            self._read()

    def _if_copied(self, copies: Any, reply: Any) -> Any:
        if isinstance(reply, HookbusError) or isinstance(copies, HookbusError):
            return reply if isinstance(reply, HookbusError) else copies
        return reply if copies >= self._address.replicas else too_few_copies(copies, self._address)

    def _answered(self, calls: list[Call], sent: float, reply: Any) -> None:
        if isinstance(reply, FullError):  # workers still finish what was accepted
            for call in calls:
                self._ask_again(call) if call.is_accepted else call.end(reply)
            return None
        if isinstance(reply, HookbusError):
            return self._broken(reply, calls)
        self._outage_began, self._pause = math.inf, 0.0
        now, was_served, *answers = reply
        self._route.clock.observe(now, sent, monotonic())
        for call, answer in zip(calls, answers, strict=True):
            if answer == ACCEPTED:
                call.accept(was_served)
            elif isinstance(answer, bytes):
                self._known(call, Marker.read(answer), was_served)
            elif answer == LATE:  # by our idea of the server's clock, which is now mended
                self._ask_again(call)
            else:
                call.end(refusal_for(answer))
        return None

    def _known(self, call: Call, marker: Marker, was_served: bool) -> None:
        if marker.fingerprint != call.message.fingerprint:
            return call.end(RefusedError(_ID_REUSED))
        call.accept(was_served)
        # The verdict goes to the stream of whoever sent the event first, so this call has to ask for it.
        return call.answer(marker.verdict) if marker.verdict else self._ask_again(call)

    def _ask_again(self, call: Call) -> None:
        if not call.ended.done():
            call.pause = min(call.pause * 1.5, _LONGEST_PAUSE)
            self._loop.call_later(call.pause, self._enqueue, call)

    def _read(self) -> None:
        if self._reader:
            self._is_reading = True
            self._reader.send(self._replies.read(), self._got_replies)

    def _got_replies(self, reply: Any) -> None:
        if isinstance(reply, HookbusError):
            return self._broken(reply)
        self._is_reading = False
        for entry_id, fields in entries_of(reply):
            self._replies.cursor = entry_id
            for fingerprint, verdict in zip(fields[::2], fields[1::2], strict=True):
                for call in self._calls.get(fingerprint, ()):
                    # Asked for again, the verdict comes only once the replicas have it too.
                    self._enqueue(call) if self._address.replicas else call.answer(verdict)
        return self._read() if self._calls else None

    def _broken(self, error: HookbusError, refused: list[Call] | None = None) -> None:
        """Start afresh. Calls end here only if waiting could not help them."""
        self._outage_began = min(self._outage_began, monotonic())
        self._disconnect()
        may_pass = isinstance(error, UnavailableError) and not isinstance(error, FullError)
        if not may_pass or monotonic() - self._outage_began > _OUTAGE_TO_WAIT_OUT:
            for call in refused or self._open_calls():
                call.end(error)
        for call in self._open_calls():
            call.trouble = error
            self._enqueue(call)

    def _disconnect(self) -> None:
        for connection in filter(None, (self._writer, self._reader)):
            connection.close()
        self._writer = self._reader = None

    async def _connect(self) -> None:
        while not self._writer and self._open_calls():
            await asyncio.sleep(self._pause)
            self._pause = min(self._pause * 2 + 0.005, _LONGEST_PAUSE)
            try:
                self._writer, self._reader = await self._open_connections()
            except HookbusError as error:
                self._broken(error)
        self._connecting = None
        self._replies, self._is_reading = Replies(self._route), False
        for call in self._open_calls():
            self._enqueue(call)
        self._close_when_idle(self._writer)

    async def _open_connections(self) -> tuple[Connection, Connection]:
        node = await self._loop.run_in_executor(self._executor, self._find_node)
        pair = Connection(self._address, self._broken), Connection(self._address, self._broken)
        try:
            for connection in pair:
                await connection.open(node)
                self._route.bus.dialer.watch(connection)
            if not all(connection.is_open for connection in pair):
                raise UnavailableError(f"Redis at {self._address} closed the connection.")
        except BaseException:
            for connection in pair:
                connection.close()
            raise
        return pair

    def _find_node(self) -> Node | None:
        link = self._route.open(monotonic() + 2 * PATIENCE)
        link.close()
        return link.node

    def _close_when_idle(self, writer: Connection | None) -> None:
        """So that a producer which nobody closes leaves nothing behind."""
        if writer and writer is self._writer:
            if self._calls or monotonic() - self._last_used < _IDLE_SECONDS:
                self._loop.call_later(_IDLE_SECONDS / 4, self._close_when_idle, writer)
            else:
                self._disconnect()


def _in_portions(calls: list[Call]) -> Iterator[list[Call]]:
    start = size = 0
    for index, call in enumerate(calls, 1):
        size += len(call.message.data)
        if size >= _BYTES_AT_ONCE or index == len(calls):
            yield calls[start:index]
            start, size = index, 0
