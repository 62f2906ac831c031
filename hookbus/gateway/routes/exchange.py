"""The route that `Producer` uses: many asks in one request, each answered as soon as it can be.

So a thousand waiting tasks need few connections, and a slow verdict holds up no other.
producer/gateway.py has the format.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import asdict
from time import monotonic
from typing import Any, Literal

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hookbus.bus.message import WIRE_VERSION, Message, read_header
from hookbus.bus.reviews import find_review
from hookbus.bus.values import OverLimitError, pack, unpack_data
from hookbus.errors import HookbusError
from hookbus.gateway.bodies import DEEPEST
from hookbus.gateway.responses import MSGPACK, HttpError, as_http_error, error_body
from hookbus.gateway.routes.publishing import admit_batch, find_result
from hookbus.gateway.routing import HttpCall, Routes
from hookbus.gateway.shapes import Body
from hookbus.producer.gateway import EXCHANGE_PATH, HEARTBEAT
from hookbus.producer.producer import LONGEST_WAIT

routes = Routes("Publishing")

_FIRST_BEAT_SECONDS, _BEAT_SECONDS = 0.05, 0.5
_HEADERS = [
    (b"content-type", MSGPACK.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # nginx would hold the answers back until the last
]


class Asks(Body):
    v: Literal[1]
    asks: list[Any]


@routes.add("POST", EXCHANGE_PATH, "publisher", body=Asks, blocks=True)
async def exchange(call: HttpCall, body: Asks) -> Response:
    admit_batch(call, len(body.asks))
    return ExchangeResponse(call, body.asks)


class ExchangeResponse(Response):
    """One plain response if all are ready at once. Else a stream, with heartbeats while nothing is."""

    def __init__(self, call: HttpCall, asks: list[Any]) -> None:
        self._call, self._asks, self._unanswered = call, asks, len(asks)
        self._events_in_hand = 0
        self._ready: list[bytes] = []
        self._has_news = asyncio.Event()
        self._streaming: asyncio.Task[None] | None = None
        self._cut_off = asyncio.timeout(None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self._send = send
        timer = asyncio.get_running_loop().call_later(_FIRST_BEAT_SECONDS, self._wake_stream)
        try:
            with suppress(TimeoutError, asyncio.CancelledError):  # cut off by the stream, or by the server
                async with self._cut_off:
                    work = [self._answer(index, ask) for index, ask in enumerate(self._asks)]
                    await (work[0] if len(work) == 1 else asyncio.gather(*work))  # a lone ask needs no task
        finally:
            timer.cancel()
            self._unanswered = 0
            self._has_news.set()
        if self._streaming:
            await self._streaming
        rest = self._take_ready()
        if not self._streaming:
            await self._start([(b"content-length", b"%d" % len(rest))])
        await send({"type": "http.response.body", "body": rest})

    async def _answer(self, index: int, ask: Any) -> None:
        is_event = isinstance(ask, list) and ask[:1] in (["publish"], ["emit"])
        self._events_in_hand += is_event
        try:
            answer = [index, 200, await _result_of(self._call, ask)]
        except Exception as error:
            refusal = as_http_error(error, self._call.bus)
            answer = [index, refusal.code, error_body(refusal, blocks=False)]
        self._ready.append(pack(answer))
        self._unanswered -= 1
        self._events_in_hand -= is_event
        if self._unanswered > 0:
            self._wake_stream()

    def _wake_stream(self) -> None:
        self._streaming = self._streaming or asyncio.create_task(self._stream())
        self._has_news.set()

    async def _stream(self) -> None:
        await self._start([])
        check_at = monotonic() + _BEAT_SECONDS
        while self._unanswered > 0:
            self._has_news.clear()
            chunk = self._take_ready() or HEARTBEAT
            await self._send({"type": "http.response.body", "body": chunk, "more_body": True})
            with suppress(TimeoutError):
                async with asyncio.timeout(_BEAT_SECONDS):
                    await self._has_news.wait()
            if self._unanswered > 0 and monotonic() > check_at:
                if await self._should_stop() and self._unanswered > 0:
                    return self._cut_off.reschedule(0)
                check_at = monotonic() + _BEAT_SECONDS / 2
        return None

    async def _start(self, headers: list[tuple[bytes, bytes]]) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS + headers})

    def _take_ready(self) -> bytes:
        ready, self._ready = self._ready, []
        return b"".join(ready)

    async def _should_stop(self) -> bool:
        """The producer sends again what was left open: to another gateway, or to be told of its token."""
        if self._call.services.is_stopping and self._events_in_hand:  # it finishes those first
            return await self._call.request.is_disconnected()
        try:
            return await self._call.should_stop_waiting()
        except HookbusError:
            return True


async def _result_of(call: HttpCall, ask: Any) -> Any:
    transport, token = call.services.transport, call.token
    match ask:
        case [_, float(seconds), *_] if not 0 <= seconds <= LONGEST_WAIT:
            raise HttpError(400, "An ask's time is from 0 seconds to 30 days.")
        case ["publish", float(seconds), bytes(header), bytes(data)]:
            deadline = monotonic() + seconds
            verdict = await transport.packed_verdict(await _repack(call, header, data), deadline)
            return token.name, token.labels, verdict
        case ["emit", float(seconds), bytes(header), bytes(data)]:
            deadline = monotonic() + seconds
            return await transport.emit(await _repack(call, header, data), deadline)
        case ["result", float(seconds), str(event_id), str() | None as source]:
            found = await find_result(call, event_id, source, seconds)
            return found and found.to_dict()
        case ["review", float(seconds), str(review_id)]:
            return await _await_decision(call, review_id, monotonic() + seconds)
        case ["limits", float()]:
            await asyncio.to_thread(call.bus.load)
            return asdict(call.bus.limits)
    raise HttpError(400, "The gateway does not know this ask. Upgrade it to the producer's version.")


async def _repack(call: HttpCall, packed_header: bytes, packed_data: bytes) -> Message:
    """Nothing of the caller's packing is trusted, and the source and labels become the token's."""
    header = read_header({b"v": WIRE_VERSION, b"event": packed_header})
    header["source"] = call.token.name
    header.pop("labels", None)
    if call.token.labels:
        header["labels"] = call.token.labels
    data = unpack_data(packed_data, DEEPEST)
    try:
        return Message(header, data, call.bus.known_limits)
    except OverLimitError:
        await asyncio.to_thread(call.bus.load)  # the limits may have been raised
        return Message(header, data, call.bus.known_limits)


async def _await_decision(call: HttpCall, review_id: str, until: float) -> dict[str, Any] | None:
    """What the agent may know of its review, once that is decided. None if the time is up first."""
    review = await asyncio.to_thread(find_review, call.bus, review_id, whole=False)
    if review is None or review.call is None or review.call.source != call.token.name:
        raise HttpError(404, "You have no review with that id.")
    verdict = review.verdict()
    if review.state == "pending":
        verdict = await call.services.transport.decision(review_id, until)
    if call.headers.get("user-agent") == "hookbus":  # 0.1 fails on a field that it does not know
        return {name: value for name, value in verdict.items() if name != "decided_by"} or None
    return verdict or None
