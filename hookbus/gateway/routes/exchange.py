"""The route that `Producer` uses: many asks in one request, each answered as soon as it can be.

So a thousand waiting tasks need few connections, and a slow verdict holds up no other.
producer/http_asks.py has the format.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from dataclasses import asdict
from time import monotonic
from typing import Any, Literal

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hookbus.bus.reviews import find_review, review_state
from hookbus.bus.values import pack
from hookbus.chain.errors import HookbusError, UnavailableError
from hookbus.gateway.answers import MSGPACK, Refusal, refusal_body
from hookbus.gateway.routes.publishing import admit_batch, find_result
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Body
from hookbus.producer.base import LONGEST_WAIT
from hookbus.producer.http_asks import EXCHANGE_PATH, HEARTBEAT

routes = Routes("Publishing")

_FIRST_BEAT_SECONDS, _BEAT_SECONDS = 0.05, 0.5
_LONGEST_PAUSE = 0.25
_HEADERS = [
    (b"content-type", MSGPACK.encode()),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),  # nginx would hold the answers back until the last
]


class Asks(Body):
    v: Literal[1]
    asks: list[Any]


@routes.add("POST", EXCHANGE_PATH, "publisher", body=Asks, blocks=True)
async def exchange(call: Call, body: Asks) -> Response:
    admit_batch(call, len(body.asks))
    return Answers(call, body.asks)


class Answers(Response):
    """One plain response if all are ready at once. Else a stream, with heartbeats while nothing is."""

    def __init__(self, call: Call, asks: list[Any]) -> None:
        self._call, self._asks = call, asks
        self._ready: list[bytes] = []
        self._open = len(asks)
        self._news = asyncio.Event()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        loop = asyncio.get_running_loop()
        tasks = [loop.create_task(self._answer(index, ask)) for index, ask in enumerate(self._asks)]
        try:
            chunk = await self._next_chunk(_FIRST_BEAT_SECONDS)
            length = [] if self._open else [(b"content-length", b"%d" % len(chunk))]
            await send({"type": "http.response.start", "status": 200, "headers": _HEADERS + length})
            check_at = monotonic() + _BEAT_SECONDS
            while self._open:
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
                chunk = await self._next_chunk(_BEAT_SECONDS)
                if self._open and monotonic() > check_at:
                    if await self._should_stop():
                        break
                    check_at = monotonic() + _BEAT_SECONDS / 2
            await send({"type": "http.response.body", "body": chunk + b"".join(self._ready)})
        finally:
            for task in tasks:
                task.cancel()

    async def _next_chunk(self, seconds: float) -> bytes:
        if self._open and not self._ready:
            self._news.clear()
            timer = asyncio.get_running_loop().call_later(seconds, self._news.set)
            await self._news.wait()
            timer.cancel()
        ready, self._ready = self._ready, []
        return b"".join(ready) or HEARTBEAT

    async def _should_stop(self) -> bool:
        """The producer sends again what was left open: to another gateway, or to be told of its token."""
        try:
            return await self._call.should_stop_waiting()
        except HookbusError:
            return True

    async def _answer(self, index: int, ask: Any) -> None:
        try:
            answer = [index, 200, await _carry_out(self._call, ask)]
        except Exception as error:
            refusal = self._call.gateway.refusal_for(error)
            answer = [index, refusal.code, refusal_body(refusal, blocks=False)]
        self._ready.append(pack(answer))
        self._open -= 1
        self._news.set()


async def _carry_out(call: Call, ask: Any) -> Any:
    relay, token = call.gateway.relay, call.token
    match ask:
        case [_, float(seconds), *_] if not 0 <= seconds <= LONGEST_WAIT:
            raise Refusal(400, "An ask's time is from 0 seconds to 30 days.")
        case ["publish", float(seconds), bytes(header), bytes(data)]:
            deadline = monotonic() + seconds
            verdict = await relay.packed_verdict(await relay.repack(header, data, token), deadline)
            return token.name, token.labels, verdict
        case ["emit", float(seconds), bytes(header), bytes(data)]:
            deadline = monotonic() + seconds
            return await relay.emit(await relay.repack(header, data, token), deadline)
        case ["result", float(seconds), str(event_id), str() | None as source]:
            found = await find_result(call, event_id, source, seconds)
            return found and found.to_dict()
        case ["review", float(seconds), str(review_id)]:
            return await _await_decision(call, review_id, monotonic() + seconds)
        case ["limits", float()]:
            await asyncio.to_thread(call.bus.load)
            return asdict(call.bus.limits)
    raise Refusal(400, "The gateway does not know this ask. Upgrade it to the producer's version.")


async def _await_decision(call: Call, review_id: str, until: float) -> dict[str, Any] | None:
    """What the agent may know of its review, once that is decided. None if the time is up first."""
    review = await asyncio.to_thread(find_review, call.bus, review_id, whole=False)
    if review is None or review.call is None or review.call.source != call.token.name:
        raise Refusal(404, "You have no review with that id.")
    pause = 0.02
    while review.state == "pending" and monotonic() < until:
        pause = min(pause * 1.5, _LONGEST_PAUSE)
        await asyncio.sleep(min(pause, until - monotonic()))
        with suppress(UnavailableError):
            review = await asyncio.to_thread(review_state, call.bus, review_id) or review
    return None if review.state == "pending" else review.verdict()
