"""A producer's transport through a gateway.

A request's body is the msgpack map `{"v": 1, "asks": [[KIND, SECONDS, …], …]}`:

    publish  header, data   the token's source and labels, and the verdict as the bus packed it
    emit     header, data   nil, once the bus has the event
    result   id, source     a result's fields, or nil if there is none within SECONDS
    review   review id      what the decision changes in the result, or nil if there is none within SECONDS
    limits                  the bus's limits

The response is a run of msgpack values: `[INDEX, STATUS CODE, ANSWER]` for each ask as it is ready, and
nil as a heartbeat. An ask that is left unanswered may be sent again, since the bus knows events by id.
"""

from __future__ import annotations

import json
import os
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import fields
from time import monotonic
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import parse_qsl, quote, urlsplit

from msgpack import Unpacker, UnpackException, unpackb

from hookbus.bus.limits import Limits
from hookbus.bus.message import Message
from hookbus.bus.values import OverLimitError, pack
from hookbus.bus.verdicts import Verdict, result_from
from hookbus.chain.result import Result
from hookbus.errors import (
    AccessError,
    ConfigError,
    ExpiredError,
    HookbusError,
    InvalidEventError,
    RefusedError,
    SetupError,
    UnavailableError,
)
from hookbus.network.http import IDLE_SECONDS, HttpConnection, ResponseParser, Server, TlsError, is_one_word
from hookbus.network.sockets import serves_redis, serves_tls
from hookbus.producer.pending import BLOCKING_CONNECTIONS, Multiplexer, PendingCall, Transport

if TYPE_CHECKING:
    from asyncio import Task, TimerHandle

EXCHANGE_PATH = "/api/hook/exchange"
HEARTBEAT = b"\xc0"

_MSGPACK = "application/msgpack"
_READ_TIMEOUT = 3.0  # seconds without a byte; a gateway sends a heartbeat twice a second
_SMALL_BYTES = 65_536  # any gateway or proxy takes a request of this size
_LARGEST_ANSWER, _LARGEST_REFUSAL = 1 << 30, 1 << 16
_ASKS_AT_ONCE, _BYTES_AT_ONCE = 512, 512 << 10
_FREE_CONNECTIONS, _IDLE_CONNECTIONS = 4, 8
# Beyond the free connections, asks gather before another is opened: longer the more of them wait already.
# So connections grow with the logarithm of the waiting asks, and a few slow verdicts delay no other.
_GATHER_FOR_EACH, _LONGEST_GATHER = 0.0005, 0.25
_ROUND_SECONDS = 5.0  # long waits are asked anew at the same moments, so that they come to share a request
_ERRORS: dict[int, type[HookbusError]] = {
    **dict.fromkeys((401, 403), AccessError),
    **dict.fromkeys((408, 502, 503, 504), UnavailableError),
    400: InvalidEventError,
    413: OverLimitError,
}
_URL_FORM = "Write the gateway's URL as https://HOST:PORT, and give the token apart from it."
_NO_RESULT = "The gateway's answer is no result. Check the URL, and the versions on both sides."


def gateway_at(url: str, token: str | None) -> tuple[Server, dict[str, str]]:
    """The server that a gateway's URL names, and the header for the token, which may be HOOKBUS_TOKEN."""
    try:
        parts = urlsplit(url)
        options, authority = dict(parse_qsl(parts.query)), parts.netloc.encode("idna").decode()
        server = Server(f"{parts.scheme}://{authority}{quote(parts.path, '/%')}", options.get("ssl_ca_certs"))
        if options.get("ssl_ca_certs"):
            server.tls  # noqa: B018  (a file that cannot be read is an error at once)
    except SetupError as error:
        raise ConfigError(f"{error} Check the URL's ssl_ca_certs.") from None
    except ValueError:
        raise ConfigError(_URL_FORM) from None
    if options.keys() - ({"ssl_ca_certs"} if parts.scheme == "https" else set()):
        raise ConfigError("A gateway's URL takes one option, ssl_ca_certs, and only with https.")
    token = (os.environ.get("HOOKBUS_TOKEN", "") if token is None else token).strip()
    if not is_one_word(token):
        raise ConfigError("The token is malformed. Give it just as `hookbus token create` printed it.")
    return server, {"Authorization": f"Bearer {token}"} if token else {}


def connection_error(error: BaseException, server: Server) -> HookbusError:
    """Our error for a request that failed. A mistake in the set-up is no outage, so it never fails open."""
    error, way = server.explain(error), f"{server.url} through {server.proxy}" if server.proxy else server.url
    if isinstance(error, TlsError):
        return AccessError(
            f"{error} Check that the gateway serves TLS; for a private authority, set SSL_CERT_FILE or add "
            "?ssl_ca_certs=FILE to the URL."
        )
    if isinstance(error, HookbusError):
        return error
    if isinstance(error, TimeoutError):
        return UnavailableError(f"The gateway at {way} did not answer in time. Check it and its Redis.")
    if isinstance(error, OSError):
        cause = error.strerror or str(error) or "it closed the connection"
        return UnavailableError(
            f"Cannot reach the gateway at {way}: {cause}. Check that it runs, and the URL."
        )
    return RefusedError(f"What answers at {way} is no hookbus gateway. Check the URL.")


class _Ask(PendingCall):
    """Asks with one key are sent one after another. Only events that share an order key have one key."""

    __slots__ = ("arguments", "company", "is_held", "kind", "size")

    def __init__(
        self, kind: str, arguments: tuple[Any, ...], deadline: float, until: float = 0, key: Hashable = None
    ) -> None:
        super().__init__(key or object(), deadline, until)
        self.kind, self.arguments = kind, arguments
        self.size = sum(map(len, filter(None, arguments))) + 32
        self.is_held = False  # behind another with its key
        self.company = _ASKS_AT_ONCE  # the most asks that a request with this one in it may have

    @classmethod
    def of(cls, kind: str, message: Message, deadline: float) -> _Ask:
        return cls(kind, (message.packed_header, message.data), deadline, key=message.header.get("order_key"))

    def seconds(self, now: float) -> float:
        """How long the gateway may take."""
        if self.wait_until:
            return max(min((now // _ROUND_SECONDS + 1) * _ROUND_SECONDS, self.wait_until) - now, 0.0)
        left = self.deadline - now
        return max(left - min(left / 10, 0.1), 0.001)  # the rest is for the way there and back


class _Answer(NamedTuple):
    code: int
    content: Any

    def error(self) -> HookbusError:
        return _ERRORS.get(self.code, RefusedError)(self.content["error"])

    def value(self) -> Any:
        if self.code == 504:  # a proxy's 504 is an outage, and never gets here
            raise ExpiredError(self.content["error"])
        if self.code != 200:
            raise self.error()
        return self.content


class GatewayTransport(Transport):
    def __init__(self, url: str, source: str | None, token: str | None) -> None:
        super().__init__()
        self.server, self.headers = gateway_at(url, token)
        self.headers |= {"Content-Type": _MSGPACK, "Accept": _MSGPACK, "Accept-Encoding": "identity"}
        self.has_answered, self._source, self._limits = False, source, Limits()

    @property
    def limits(self) -> Limits:
        return self._limits

    @property
    def was_reached(self) -> bool:
        return self.has_answered

    def timed_out(self) -> HookbusError:
        return connection_error(TimeoutError(), self.server)

    def expired(self) -> HookbusError:
        url = self.server.url
        return ExpiredError(f"No verdict came in time from the gateway at {url}. See `hookbus status`.")

    def try_publish(self, message: Message, deadline: float) -> Result | None:
        answer = self._try(_Ask.of("publish", message, deadline))
        return answer and _result(message, answer)

    def try_emit(self, message: Message, deadline: float) -> bool:
        if answer := self._try(_Ask.of("emit", message, deadline)):
            answer.value()
        return answer is not None

    async def publish(self, message: Message, deadline: float) -> Result:
        return _result(message, await self._ask(_Ask.of("publish", message, deadline)))

    async def emit(self, message: Message, deadline: float) -> None:
        (await self._ask(_Ask.of("emit", message, deadline))).value()

    async def result(self, source: str | None, event_id: str, until: float, deadline: float) -> Result | None:
        arguments = (event_id, None if source == self._source else source)  # the token says whose we are
        found = (await self._ask(_Ask("result", arguments, deadline, until))).value()
        try:
            return None if found is None else Result.from_dict(found)
        except (TypeError, ValueError, AttributeError):
            raise RefusedError(_NO_RESULT) from None

    async def decision(self, review_id: str, until: float) -> Verdict:
        with suppress(HookbusError):
            return dict((await self._ask(_Ask("review", (review_id,), until, until))).value() or {})
        return {}

    async def reload_limits(self, deadline: float) -> None:
        told = (await self._ask(_Ask("limits", (), deadline))).value()
        self._limits = Limits(**{each.name: told[each.name] for each in fields(Limits) if each.name in told})

    async def _ask(self, ask: _Ask) -> _Answer:
        try:
            answer: _Answer = await self._multiplexer(self, _GatewayMultiplexer).ask(ask)
        except UnavailableError:
            server, soon = self.server, min(ask.deadline, monotonic() + 0.5)
            if server.scheme == "http" and not (self.has_answered or server.proxy):
                await self.in_thread(lambda: _refuse_other_protocols(server, soon))
            raise
        return answer

    def _try(self, ask: _Ask) -> _Answer | None:
        """None after trouble, while there is time left to try again."""
        if ask.size > _SMALL_BYTES:
            return None  # a refusal may come while it is still being sent, which only a multiplexer reads
        if (free := self._blocking.get(key := (os.getpid(), 0))) is None:
            connections = [HttpConnection(self.server, _READ_TIMEOUT) for _ in range(BLOCKING_CONNECTIONS)]
            free = self._blocking.setdefault(key, connections)
        try:
            connection: HttpConnection = free.pop()
        except IndexError:
            return None
        try:
            request = "POST", EXCHANGE_PATH, self.headers, _pack([ask]), ask.deadline, _LARGEST_ANSWER
            status, body = connection.request(*request)
            assert connection.response
            if status != 200:
                refusal = _refusal(connection.response, body, self.server)
                return None if _ERRORS.get(refusal.code) is UnavailableError else refusal
            body = body.lstrip(HEARTBEAT)
            answers = _read_answers(connection.response, [unpackb(body)] if body else [])
            self.has_answered = True
            return answers[0][1] if answers else None
        except (OSError, ValueError, SetupError):
            if monotonic() < ask.deadline:
                return None
            was_taken = connection.response and connection.response.status == 200
            raise self.expired() if was_taken and ask.kind == "publish" else self.timed_out() from None
        finally:
            free.append(connection)


class _GatewayMultiplexer(Multiplexer):
    """Sends what a turn of the loop has asked as one request, and uses few connections."""

    def __init__(self, transport: GatewayTransport) -> None:
        super().__init__(transport, _ASKS_AT_ONCE)
        self._gateway = transport
        self._queue: deque[_Ask] = deque()  # those that wait for a connection
        self._idle: list[_Exchange] = []
        self._busy: set[_Exchange] = set()
        self._gathering: TimerHandle | None = None

    async def ask(self, call: PendingCall) -> Any:
        try:
            return await super().ask(call)
        finally:
            if (behind := self._calls.get(call.key)) and behind[0].is_held:
                self._send_now(behind[0])

    def close(self) -> None:
        super().close()
        for exchange in (*self._idle, *self._busy):
            exchange.close()
        self._idle, self._busy = [], set()

    def _send(self, calls: list[_Ask]) -> None:
        for ask in calls:
            ask.is_held = ask is not self._calls[ask.key][0]  # requests can overtake each other
            if not ask.is_held:
                self._queue.append(ask)
        self._dispatch()

    def _dispatch(self, has_gathered: bool = False) -> None:
        while self._queue and (self._idle or has_gathered or len(self._busy) < _FREE_CONNECTIONS):
            if batch := self._next_batch():
                self._busy.add(
                    exchange := self._idle.pop() if self._idle else _Exchange(self._gateway, self._finished)
                )
                exchange.send(batch)
        if self._gathering and not self._queue:
            self._gathering.cancel()
            self._gathering = None
        elif self._queue and not self._gathering:
            left = self._queue[0].deadline - monotonic()
            seconds = min(len(self._calls) * _GATHER_FOR_EACH, _LONGEST_GATHER, left / 10)
            self._gathering = self._loop.call_later(seconds, self._dispatch, True)

    def _next_batch(self) -> list[_Ask]:
        batch: list[_Ask] = []
        size, most = 0, _ASKS_AT_ONCE
        while self._queue:
            if not (ask := self._queue[0]).ended.done():
                size, most = size + ask.size, min(most, ask.company)
                if batch and (size > _BYTES_AT_ONCE or len(batch) >= most):
                    break
                batch.append(ask)
            self._queue.popleft()
        return batch

    def _finished(
        self, exchange: _Exchange, sent: list[_Ask], trouble: _Answer | HookbusError | None
    ) -> None:
        self._busy.discard(exchange)
        if exchange.is_open and len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append(exchange)
        else:
            exchange.close()
            self._idle = [each for each in self._idle if each is not exchange]
        asks = [ask for ask in sent if not ask.ended.done()]
        error = trouble.error() if isinstance(trouble, _Answer) else trouble
        if len(sent) > 1 and isinstance(error, (OverLimitError, _CutOffError)):
            for ask in asks:
                ask.company = len(sent) // 2
                self._send_now(ask)
        elif isinstance(trouble, _Answer) and not isinstance(error, UnavailableError):
            for ask in asks:
                ask.end(trouble)
        elif error:
            self._retry(asks, error)
        elif sent:
            self._end_outage()
            self._send_later(
                asks
            )  # they look for something that is not there yet, or the gateway is stopping
        self._dispatch()


class _CutOffError(RefusedError):
    """Something on the way may have dropped a request for its size."""


class _Exchange:
    """One connection on an event loop. It carries one request at a time, of any number of asks."""

    def __init__(
        self,
        gateway: GatewayTransport,
        on_finished: Callable[[_Exchange, list[_Ask], _Answer | HookbusError | None], None],
    ) -> None:
        from hookbus.producer.connection import AsyncConnection

        self._gateway, self._server, self._on_finished = gateway, gateway.server, on_finished
        self._connection = AsyncConnection(self, (self._server.host, self._server.port))
        self._connecting: Task[None] | None = None
        self._asks: list[_Ask] = []

    @property
    def is_open(self) -> bool:
        return self._connection.is_open

    def send(self, asks: list[_Ask]) -> None:
        self._asks, self._response, self._refusal = asks, ResponseParser(), b""
        self._unpacker = Unpacker(max_buffer_size=_LARGEST_ANSWER, read_size=4096)
        if self.is_open:
            request = self._server.request("POST", EXCHANGE_PATH, self._gateway.headers, _pack(asks))
            self._connection.write(request, was_idle=True)
        else:
            self._connecting = asks[0].ended.get_loop().create_task(self._connect())

    def close(self) -> None:
        if self._connecting:
            self._connecting.cancel()
        self._connection.close()

    def received(self, data: memoryview | bytes) -> None:
        if not self._asks:  # such as a proxy's word that it is closing an idle connection
            return self._break(None)
        response, had_status = self._response, self._response.status
        try:
            body = response.feed(bytes(data))
            self._server.check(response.status)
            if response.status == 200:
                self._take(body, is_first=not had_status)
            else:
                self._refusal = (self._refusal + body)[:_LARGEST_REFUSAL]
        except (OSError, ValueError, IndexError, SetupError, UnpackException) as error:
            return self._break(error)
        if response.is_complete:
            if self._connection.unsent or not (
                response.leaves_connection_usable and self._server.keeps_connections
            ):
                self.close()
            self._finish(None if response.status == 200 else _refusal(response, self._refusal, self._server))
        return None

    def lost(self, error: Exception | None) -> None:
        self._break(error) if error and not self._response.is_refusal else self.received(b"")

    def check(self, quiet: float) -> None:
        if self._asks and quiet > _READ_TIMEOUT:
            self._break(TimeoutError())
        elif all(ask.ended.done() for ask in self._asks) if self._asks else quiet > IDLE_SECONDS:
            self._break(None)  # its callers have all left, or nobody has closed the producer

    async def _connect(self) -> None:
        server, deadline = self._server, monotonic() + 2 * _READ_TIMEOUT
        try:
            tls, socket = await self._gateway.in_thread(
                lambda: (server.tls, server.connect(deadline, _READ_TIMEOUT))
            )
            await self._connection.open(socket, tls, _READ_TIMEOUT)
        except (OSError, ValueError, SetupError) as error:
            self._connecting = None
            return self._break(connection_error(error, server))
        self._connecting = None
        return self.send(self._asks)

    def _take(self, body: bytes, *, is_first: bool) -> None:
        if is_first:
            self._gateway.has_answered, expired = True, self._gateway.expired()
            for ask in self._asks:
                ask.error = expired if ask.kind == "publish" else None
        self._unpacker.feed(body)
        for index, answer in _read_answers(self._response, self._unpacker):
            ask, is_nothing_yet = self._asks[index], answer == (200, None) or answer.code == 503
            if not (is_nothing_yet and monotonic() < ask.wait_until):
                ask.end(answer)

    def _break(self, error: Exception | None) -> None:
        self.close()
        size = sum(ask.size for ask in self._asks)
        if isinstance(error, ConnectionError) and size > _SMALL_BYTES and not self._response.status:
            # Were this an outage, making an event large would be a way past a producer that fails open.
            error = _CutOffError(
                f"The connection to {self._server.url} was cut during a request of {size:,} bytes. "
                "Send less, or raise the body limit of any proxy on the way."
            )
        self._finish(connection_error(error, self._server) if error and self._asks else None)

    def _finish(self, trouble: _Answer | HookbusError | None) -> None:
        asks, self._asks = self._asks, []
        self._on_finished(self, asks, trouble)


def _refuse_other_protocols(server: Server, deadline: float) -> None:
    """Such a server hangs up, which would pass for an outage and fail open for ever."""
    node = server.host, server.port
    if serves_redis(node, (monotonic() + deadline) / 2):  # a handshake gets no answer from Redis
        raise SetupError(f"{server.url} is Redis's own port. Write redis://, or give the gateway's port.")
    if serves_tls(node, deadline):
        raise SetupError(f"The gateway at {server.url} speaks TLS, so the URL needs https.")


def _pack(asks: Iterable[_Ask]) -> bytes:
    now = monotonic()
    return pack({"v": 1, "asks": [(ask.kind, ask.seconds(now), *ask.arguments) for ask in asks]})


def _read_answers(response: ResponseParser, values: Iterable[Any]) -> list[tuple[int, _Answer]]:
    """Each with its ask's index. Raises ValueError for what no gateway would send."""
    if not response.headers.get(b"content-type", b"").startswith(_MSGPACK.encode()):
        raise ValueError
    answers = []
    for value in values:
        match value:
            case [int(index), 200 as code, content] | [int(index), int(code), {"error": str()} as content]:
                answers.append((index, _Answer(code, content)))
            case _ if value is not None:
                raise ValueError
    return answers


def _refusal(response: ResponseParser, body: bytes, server: Server) -> _Answer:
    """For a response that is no 200. It stands for every ask, and may be a proxy's."""
    code = 403 if response.status == 400 else response.status  # no fault of any one event
    with suppress(ValueError, TypeError, KeyError, RecursionError):
        is_msgpack = response.headers.get(b"content-type") == _MSGPACK.encode()
        content = unpackb(body) if is_msgpack else json.loads(body)
        if code != 404 and content["success"] is False:
            return _Answer(code, content | {"error": str(content["error"])})
    remedy = "Check the URL, and any proxy on the way."
    return _Answer(code, {"error": f"{server.url} answered with status {response.status}. {remedy}"})


def _result(message: Message, answer: _Answer) -> Result:
    if answer.code == 429:
        error, retry_after = answer.content["error"], answer.content.get("retry_after")
        refused = {"status": "invalid", "reason": error, "error": error, "retry_after": retry_after}
        return result_from(message.header, message.data, refused)
    content = answer.value()
    try:
        source, labels, verdict = content
        header = message.header | {"source": source, "labels": labels}
        return result_from(header, message.data, unpackb(verdict))
    except (TypeError, ValueError, LookupError, AttributeError):
        raise RefusedError(_NO_RESULT) from None
