"""A producer's transport straight to Redis.

An event goes in through publish.lua. Its verdict comes back on a reply stream that belongs to the sender's
connection. `_BlockingConnection` does that for one caller at a time, and `_ShardMultiplexer` for many.
"""

from __future__ import annotations

import os
import sys
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any

import hiredis
from msgpack import unpackb

from hookbus.bus.address import Address, Node
from hookbus.bus.bus import Bus
from hookbus.bus.connection import (
    READ_TIMEOUT,
    REPLICAS_MS,
    Connection,
    ScriptCache,
    ServerClock,
    entries_of,
    open_socket,
    pack_commands,
)
from hookbus.bus.errors import FullError, outage, refusal, too_few_copies
from hookbus.bus.keys import EMITTED, WAITING, Shard, quoted
from hookbus.bus.limits import Limits
from hookbus.bus.message import ACCEPTED, LATE, PUBLISH, Message, message_arguments, refusal_for
from hookbus.bus.scripts import Argument, Command
from hookbus.bus.topology import greeting
from hookbus.bus.values import pack
from hookbus.bus.verdicts import DeduplicationRecord, Verdict, result_from, unanswered, with_verdict
from hookbus.chain.result import Result
from hookbus.errors import AccessError, ExpiredError, HookbusError, RefusedError, UnavailableError
from hookbus.network.sockets import Socket
from hookbus.producer.pending import BLOCKING_CONNECTIONS, Multiplexer, PendingCall, Transport

if TYPE_CHECKING:
    from asyncio import Future, Task

_BLOCK_MS = 1000  # short enough to tell a silent connection from a slow verdict
_REPLIES_LIFE = 25.0  # a reply stream that may have expired is read from its start again
_CALLS_AT_ONCE = 16  # Redis and a worker start on these while the loop packs the next
_BYTES_AT_ONCE = 1 << 20
_LOOKUPS_AT_ONCE = 500
_IDLE_SECONDS = 20.0  # so that a producer which nobody closes leaves nothing behind
_CONNECT_PAUSE = 0.02
_STOPPED = "The hooks stopped this event, and the replicas did not confirm that verdict."
_ID_REUSED = "This id was used for an event with other content a moment ago. Give each event its own id."


class RedisTransport(Transport):
    def __init__(self, bus: Bus, source: str | None) -> None:
        super().__init__()
        self._bus, self._source = bus, source

    @property
    def limits(self) -> Limits:
        return self._bus.known_limits

    @property
    def was_reached(self) -> bool:
        return bool(self._bus.known_shards)

    def timed_out(self) -> HookbusError:
        return outage(TimeoutError(), self._bus.address)

    def try_publish(self, message: Message, deadline: float) -> Result | None:
        result: Result | None = self._try(_BlockingConnection.publish, message, deadline)
        return result

    def try_emit(self, message: Message, deadline: float) -> bool:
        return bool(self._try(_BlockingConnection.emit, message, deadline))

    async def publish(self, message: Message, deadline: float) -> Result:
        verdict = await self.packed_verdict(message, deadline)
        return result_from(message.header, message.data, unpackb(verdict))

    async def emit(self, message: Message, deadline: float) -> None:
        await self.packed_verdict(message, deadline, EMITTED)

    async def packed_verdict(self, message: Message, deadline: float, lane: str = WAITING) -> bytes:
        """The verdict as the worker packed it, which a gateway passes on unread."""
        bus = self._bus
        if not bus.known_shards:
            await self.reload_limits(deadline)
        number = message.shard_number(len(bus.known_shards))
        call = _Delivery(message, lane, deadline)
        try:
            verdict: bytes = await self._multiplexer(number, self._shard_multiplexer).ask(call)
        except (ExpiredError, UnavailableError) as error:
            if call.unconfirmed and unpackb(call.unconfirmed)["status"] in ("blocked", "pending", "failed"):
                raise RefusedError(f"{_STOPPED} {error}") from None  # which never fails open
            raise
        return verdict

    async def result(self, source: str | None, event_id: str, until: float, deadline: float) -> Result | None:
        found: Result | None = await self._look(
            _find_results, PendingCall((source, event_id), deadline, until), 1
        )
        return found

    async def decision(self, review_id: str, until: float) -> Verdict:
        call = PendingCall(review_id, until, until)
        call.pause *= 16  # a person decides
        with suppress(HookbusError):
            return await self._look(_find_decisions, call) or {}
        return {}

    async def reload_limits(self, deadline: float) -> None:
        await self._look(_load, PendingCall(None, deadline), sys.maxsize)

    def close(self) -> None:
        super().close()
        self._bus.close()

    def _try(self, send: Callable[..., Any], message: Message, deadline: float) -> Any:
        bus = self._bus
        if bus.address.replicas:
            return None
        if not bus.known_shards:
            bus.load(deadline)
        number = message.shard_number(len(bus.known_shards))
        if (free := self._blocking.get(key := (os.getpid(), number))) is None:
            route, count = self._route(number), max(1, BLOCKING_CONNECTIONS // len(bus.known_shards))
            free = self._blocking.setdefault(key, [_BlockingConnection(route) for _ in range(count)])
        try:
            connection = free.pop()
        except IndexError:
            return None
        try:
            return send(connection, message, deadline)
        finally:
            free.append(connection)

    def _route(self, number: int) -> _Route:
        return _Route(self._bus, self._bus.known_shards[number], self._source)

    def _shard_multiplexer(self, number: int) -> Multiplexer:
        return _ShardMultiplexer(self, self._route(number))

    async def _look(self, find: Finder, call: PendingCall, batch_size: int = _LOOKUPS_AT_ONCE) -> Any:
        return await self._multiplexer(find, lambda _: _Lookups(self, self._bus, find, batch_size)).ask(call)


class _Route:
    """What a producer's connections to one shard have in common."""

    def __init__(self, bus: Bus, shard: Shard, source: str | None) -> None:
        self.bus, self.shard, self.source = bus, shard, source
        self.clock = ServerClock()

    def open(self, deadline: float) -> Connection:
        """A connection that is ready for publishing: the clock is known, and the shard has its limits."""
        connection, sent = self.bus.topology.open(self.shard, deadline), monotonic()
        connection.send(deadline, ("TIME",), ("HEXISTS", self.shard.meter, "limit:remember"))
        seconds, microseconds = connection.receive(deadline)
        self.clock.observe(int(seconds) * 1000 + int(microseconds) // 1000, sent, monotonic())
        if not connection.receive(deadline):
            try:
                self.bus.load(deadline)
                self.bus.share_limits(self.shard, deadline)
            except BaseException:
                connection.close()
                raise
        return connection


class _Replies:
    """One connection's reply stream, and how far it has been read."""

    def __init__(self, route: _Route) -> None:
        token = os.urandom(8).hex()
        self.name, self.key = f"{quoted(route.source)}:{token}", route.shard.reply(route.source, token)
        self.cursor = b"0"

    def read(self) -> Command:
        return ("XREAD", "BLOCK", _BLOCK_MS, "STREAMS", self.key, self.cursor)


class _BlockingConnection:
    """The usual case for plain code: one write sends the event and starts the wait for its verdict."""

    def __init__(self, route: _Route) -> None:
        self._route, self._replies = route, _Replies(route)
        self._connection: Connection | None = None
        self._last_used = 0.0

    def publish(self, message: Message, deadline: float) -> Result | None:
        route, replies, answer, was_served = self._route, self._replies, None, False
        connection, self._connection = self._connection, None  # put back only when nothing is left to read
        try:
            connection = connection or route.open(deadline)
            if (sent := monotonic()) - self._last_used > _REPLIES_LIFE:
                replies.cursor = b"0"
            self._last_used = sent
            arguments = (WAITING, replies.name, *message_arguments(message, route.clock.to_server(deadline)))
            publish = connection.scripts.call(PUBLISH, route.shard, arguments)
            connection.send(deadline, publish, replies.read())
            result = unanswered(message.header, message.data)  # while Redis and a worker are busy
            now, was_served, answer = connection.receive(deadline)
            route.clock.observe(now, sent, monotonic())
            while answer == ACCEPTED:
                for replies.cursor, fields in entries_of(connection.receive(deadline)):
                    if message.fingerprint in fields:  # maybe beside the late verdict of an earlier call
                        self._connection = connection
                        return with_verdict(result, unpackb(fields[fields.index(message.fingerprint) + 1]))
                connection.send(deadline, replies.read())
            connection.close()
        except HookbusError as error:
            if monotonic() >= deadline:
                raise _expired(was_served) if answer == ACCEPTED else error from None
        self._replies = _Replies(route)
        return None

    def emit(self, message: Message, deadline: float) -> bool:
        connection, self._connection = self._connection, None
        try:
            connection = connection or self._route.open(deadline)
            arguments = (EMITTED, "", *message_arguments(message, 0))
            connection.send(deadline, connection.scripts.call(PUBLISH, self._route.shard, arguments))
            _, _, answer = connection.receive(deadline)
        except HookbusError:
            if monotonic() >= deadline:
                raise
            return False
        self._connection = connection
        return bool(answer == ACCEPTED)

    def close(self) -> None:
        if connection := self._connection:
            self._connection = None
            connection.close()


class _Delivery(PendingCall):
    __slots__ = ("is_accepted", "lane", "message", "unconfirmed", "was_served")

    def __init__(self, message: Message, lane: str, deadline: float) -> None:
        super().__init__(message.fingerprint, deadline)
        self.message, self.lane = message, lane
        self.is_accepted = self.was_served = False
        self.unconfirmed = b""  # a verdict that the replicas may not have yet

    def accept(self, was_served: bool) -> None:
        self.is_accepted, self.was_served, self.error = True, was_served, None
        if self.lane == EMITTED:
            self.end(b"")

    def why_late(self) -> HookbusError | None:
        return self.error or (_expired(self.was_served) if self.is_accepted else None)


class _ShardMultiplexer(Multiplexer):
    """Uses two connections: one sends events, a few in each script call, and one waits for verdicts."""

    def __init__(self, transport: Transport, route: _Route) -> None:
        super().__init__(transport, _CALLS_AT_ONCE)
        self._route, self._address, self._replies = route, route.bus.address, _Replies(route)
        self._pipelines: list[_Pipeline] = []  # the writer and the reader
        self._connecting: Task[None] | None = None
        self._is_reading = False

    def close(self) -> None:
        super().close()
        if self._connecting:
            self._connecting.cancel()
        self._disconnect()

    def _send(self, calls: list[_Delivery]) -> None:
        if not self._pipelines:
            self._connecting = self._connecting or self._loop.create_task(self._connect())
            return
        writer, to_server, replicas = self._pipelines[0], self._route.clock.to_server, self._address.replicas
        for batch in _batches(calls):
            lane = batch[0].lane
            arguments: list[Argument] = [lane, self._replies.name]
            for call in batch:
                deadline_ms = to_server(call.deadline) if lane == WAITING else 0
                arguments += message_arguments(call.message, deadline_ms)
            commands = [writer.scripts.call(PUBLISH, self._route.shard, arguments)]
            if replicas:
                commands.append(("WAIT", replicas, REPLICAS_MS))
            writer.send(commands, partial(self._published, batch, monotonic()))
            if lane == WAITING and not self._is_reading:
                self._read_verdicts()

    def _read_verdicts(self) -> None:
        self._is_reading = True
        self._pipelines[1].send([self._replies.read()], self._got_verdicts)

    def _published(self, calls: list[_Delivery], sent: float, reply: Any, copies: Any = 0) -> None:
        if isinstance(reply, FullError):  # workers still finish what was accepted
            self._send_later([call for call in calls if call.is_accepted])
            return self._retry([call for call in calls if not call.is_accepted], reply)
        if isinstance(error := reply, HookbusError) or isinstance(error := copies, HookbusError):
            return self._broken(error, calls)
        now, was_served, *answers = reply
        if copies < self._address.replicas:
            for call, answer in zip(calls, answers, strict=True):
                if isinstance(answer, bytes):
                    call.unconfirmed = DeduplicationRecord.read(answer).verdict or call.unconfirmed
            return self._broken(too_few_copies(copies, self._address), calls)
        self._end_outage()
        self._route.clock.observe(now, sent, monotonic())
        for call, answer in zip(calls, answers, strict=True):
            if answer == ACCEPTED:
                call.accept(was_served)
            elif isinstance(answer, bytes):
                self._known(call, DeduplicationRecord.read(answer), was_served)
            elif answer == LATE:  # by our idea of the server's clock, which is now mended
                self._send_later([call])
            else:
                call.end(refusal_for(answer))
        return None

    def _known(self, call: _Delivery, record: DeduplicationRecord, was_served: bool) -> None:
        if record.fingerprint != call.key:
            call.end(RefusedError(_ID_REUSED))
        elif record.verdict:
            call.end(record.verdict)
        else:  # the verdict goes to the stream of whoever sent the event first, so this call must ask again
            call.accept(was_served)
            self._send_later([call])

    def _got_verdicts(self, reply: Any) -> None:
        if isinstance(reply, HookbusError):
            return self._broken(reply)
        for self._replies.cursor, fields in entries_of(reply):
            for fingerprint, verdict in zip(fields[::2], fields[1::2], strict=True):
                for call in self._calls.get(fingerprint, ()):
                    if self._address.replicas:  # asked for again, it comes once the replicas have it too
                        call.unconfirmed = verdict
                        self._send_now(call)
                    else:
                        call.end(verdict)
        self._is_reading = False
        # A read for later calls can wait for them. Sent now, it would hold up those that have just ended.
        is_awaited = any(not call.ended.done() for alike in self._calls.values() for call in alike)
        return self._read_verdicts() if is_awaited else None

    def _broken(self, error: HookbusError, refused: list[_Delivery] | None = None) -> None:
        """Start afresh. An error that answers a script call is about its own calls only."""
        self._disconnect()
        self._retry(refused or self._open_calls(), error)
        self._send_later(self._open_calls())

    def _disconnect(self) -> None:
        pipelines, self._pipelines, self._is_reading = self._pipelines, [], False
        for pipeline in pipelines:
            pipeline.connection.close()

    def _disconnect_if_idle(self) -> None:
        if not self._calls:
            self._disconnect()

    async def _connect(self) -> None:
        from asyncio import sleep

        try:
            self._pipelines, self._replies = await self._open_pipelines(), _Replies(self._route)
        except HookbusError as error:
            self._retry(self._open_calls(), error)
            await sleep(_CONNECT_PAUSE)  # however many calls come meanwhile
        self._connecting = None
        # All go at once and in their first order, which those with an order key rely on.
        self._send_in_batches([call for call in self._open_calls() if self._pipelines or call.due is None])

    async def _open_pipelines(self) -> list[_Pipeline]:
        pipelines: list[_Pipeline] = []
        try:
            node, hello, sockets = await self._transport.in_thread(self._open_sockets)
            for socket in sockets:
                pipelines.append(_Pipeline(self._address, node, self._broken, self._disconnect_if_idle))
                await pipelines[-1].open(socket, hello)
            if not all(pipeline.connection.is_open for pipeline in pipelines):
                raise ConnectionError("it closed the connection")
        except BaseException as error:
            for pipeline in pipelines:
                pipeline.connection.close()
            raise outage(error, self._address) if isinstance(error, OSError) else error from None
        for pipeline in pipelines:
            self._route.bus.topology.watch(pipeline.connection)
        return pipelines

    def _open_sockets(self) -> tuple[Node | None, list[Command], list[Socket]]:
        """The steps that block: finding the server, and fetching a password that rotates."""
        address, deadline = self._address, monotonic() + 2 * READ_TIMEOUT
        with closing(self._route.open(deadline)) as probe:
            node = probe.node
        return node, greeting(address), [open_socket(address, node, deadline) for _ in range(2)]


class _Pipeline:
    """Commands go out without waiting for earlier replies. An error reply comes as a `HookbusError`."""

    def __init__(
        self,
        address: Address,
        node: Node | None,
        on_broken: Callable[[HookbusError], None],
        on_idle: Callable[[], None],
    ) -> None:
        from hookbus.producer.connection import AsyncConnection

        self.connection, self.scripts = AsyncConnection(self, node), ScriptCache()
        self._on_broken, self._on_idle = on_broken, on_idle
        self._address, self._parser = address, hiredis.Reader()
        self._expected: deque[tuple[int, Callable[..., None]]] = deque()  # how many replies, and for whom
        self._replies: list[Any] = []

    async def open(self, socket: Socket, hello: list[Command]) -> None:
        await self.connection.open(socket, self._address.tls, READ_TIMEOUT)
        self.send(hello, self._greeted)

    def send(self, commands: list[Command], on_replies: Callable[..., None]) -> None:
        self.connection.write(pack_commands(*commands), was_idle=not self._expected)
        self._expected.append((len(commands), on_replies))

    def received(self, data: memoryview) -> None:
        self._parser.feed(data)  # type: ignore[arg-type]
        while self.connection.is_open and (reply := self._parser.gets()) is not False:
            is_error = type(reply) is hiredis.ReplyError
            self._replies.append(refusal(str(reply), self._address) if is_error else reply)
            if len(self._replies) == self._expected[0][0]:
                replies, self._replies = self._replies, []
                self._expected.popleft()[1](*replies)

    def lost(self, error: Exception | None) -> None:
        self._break(outage(error or ConnectionError("it closed the connection"), self._address))

    def check(self, quiet: float) -> None:
        if self._expected and quiet > READ_TIMEOUT:
            self.lost(TimeoutError())
        elif quiet > _IDLE_SECONDS:
            self._on_idle()

    def _greeted(self, *replies: Any) -> None:
        if error := next((reply for reply in replies if isinstance(reply, HookbusError)), None):
            self._break(error)

    def _break(self, error: HookbusError) -> None:
        self.connection.close()
        self._on_broken(error)


def _batches(calls: list[_Delivery]) -> list[list[_Delivery]]:
    """Runs of one lane and of bounded size. The calls keep their order."""
    batches: list[list[_Delivery]] = []
    lane, size = "", 0
    for call in calls:
        if call.lane != lane or size >= _BYTES_AT_ONCE:
            batches.append([])
            lane, size = call.lane, 0
        batches[-1].append(call)
        size += len(call.message.data)
    return batches


def _expired(was_served: bool) -> ExpiredError:
    why = "the workers are busy or stuck. See `hookbus status`."
    if not was_served:
        why = "no worker is running. Start one with `hookbus worker HOOKS`."
    return ExpiredError(f"No verdict came in time: {why}")


# What is not an event is looked up in a thread. A finder takes the calls' keys, and gives what it found.
Finder = Callable[[Bus, list[Any], float], Mapping[Any, Any]]


class _Lookups(Multiplexer):
    """Asks again until there is something to find. One command serves all who wait for a review."""

    def __init__(self, transport: Transport, bus: Bus, find: Finder, batch_size: int) -> None:
        super().__init__(transport, batch_size)
        self._bus, self._find = bus, find

    def _send(self, calls: list[PendingCall]) -> None:
        keys, deadline = [*{call.key for call in calls}], max(call.deadline for call in calls)
        finding = self._transport.in_thread(partial(self._find, self._bus, keys, deadline))
        finding.add_done_callback(partial(self._found, calls))

    def _found(self, calls: list[PendingCall], finding: Future[Mapping[Any, Any]]) -> None:
        try:
            found = finding.result()
        except HookbusError as error:
            return self._retry(calls, error)
        self._end_outage()
        for call in calls:
            call.error = None
            if call.key in found or monotonic() >= call.wait_until:
                call.end(found.get(call.key))
        return self._send_later(calls)


def _load(bus: Bus, keys: list[None], deadline: float) -> dict[None, None]:
    bus.load(deadline)
    return {}


def _find_decisions(bus: Bus, review_ids: list[str], deadline: float) -> dict[str, Verdict]:
    from hookbus.bus.reviews import ended_reviews  # it brings in masking, which most producers never need

    return {each: review.verdict() for each, review in ended_reviews(bus, review_ids, deadline).items()}


def _find_results(bus: Bus, keys: list[tuple[str | None, str]], deadline: float) -> dict[Any, Result]:
    from hookbus.bus.records import read_record

    [(source, event_id)] = keys
    if not bus.known_shards:
        bus.load(deadline)
    # An event with an order key is on that key's shard, which its id does not tell.
    for shard in dict.fromkeys([bus.shard_for(source, event_id), *bus.shards]):
        if stored := bus.call(shard, "GET", shard.dedup_record(source, event_id), deadline=deadline):
            break
    if not (known := DeduplicationRecord.read(stored or b"")).verdict:
        return {}
    try:
        entries = bus.call(shard, "XRANGE", shard.results, *[known.result_entry] * 2, deadline=deadline)
    except AccessError:
        entries = []
    if entries:
        result = read_record(shard, *entries[0])
    else:  # trimmed already, or this Redis user may not read the results: the verdict is all there is
        result = result_from({"id": event_id, "name": "", "source": source}, pack({}), unpackb(known.verdict))
        result.data, result.truncated = {}, True
    if result.review_id and result.status == "pending":
        for decision in _find_decisions(bus, [result.review_id], deadline).values():
            result = replace(result, **decision)
    return {(source, event_id): result}
