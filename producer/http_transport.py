"""A producer's transport through a gateway."""

from __future__ import annotations

import os
from contextlib import suppress
from dataclasses import fields
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgpack import unpackb

from hookbus.bus.limits import Limits
from hookbus.bus.parcel import Parcel
from hookbus.bus.verdicts import Verdict, result_from
from hookbus.chain.errors import HookbusError, UnavailableError
from hookbus.chain.event import new_id
from hookbus.chain.result import Result
from hookbus.producer.http_asks import Ask, Reply
from hookbus.producer.http_endpoint import PATIENCE, SMALL_BYTES, Endpoint
from hookbus.producer.http_express import HttpExpress
from hookbus.producer.transport import ExpiredError, RefusedError

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

    from hookbus.producer.http_channel import HttpChannel

_EXPRESS_CONNECTIONS = 4  # further threads share a channel
_ROUND_SECONDS = 5.0  # long waits are asked anew at the same moments, so that they come to share a request
_PAUSE = 0.25
_NO_RESULT = "The gateway's answer is no result. Check the URL, and the versions on both sides."


class HttpTransport:
    """Picks an express connection or a loop's channel. Neither is ever used across a fork."""

    def __init__(self, url: str, source: str | None, token: str | None) -> None:
        self.limits = Limits()
        self._endpoint, self._source = Endpoint(url, token), source
        self._free: dict[int, list[HttpExpress]] = {}  # by process
        self._channels: dict[tuple[int, AbstractEventLoop], HttpChannel] = {}

    def reload_limits(self, deadline: float) -> None:
        express = HttpExpress(self._endpoint)
        try:
            if reply := express.ask(Ask("limits", deadline)):
                told = _content(reply)
                self.limits = Limits(
                    **{each.name: told[each.name] for each in fields(Limits) if each.name in told}
                )
        finally:
            express.close()

    def publish_now(self, parcel: Parcel, deadline: float, review_wait: float) -> Result | None:
        reply = None if review_wait else self._by_express(_about("publish", parcel, deadline))
        return None if reply is None else _verdict(parcel, reply)

    def emit_now(self, parcel: Parcel, deadline: float) -> bool:
        if reply := self._by_express(_about("emit", parcel, deadline)):
            _content(reply)
        return reply is not None

    async def publish(self, parcel: Parcel, deadline: float, review_wait: float) -> Result:
        """The wait for a review is here, so that losing the gateway meanwhile leaves the call pending."""
        timeout, last_moment = deadline - monotonic(), deadline + review_wait
        result = _verdict(parcel, await self._channel().ask(_about("publish", parcel, deadline)))
        until = min(monotonic() + review_wait, last_moment)
        while review_wait and result.status == "pending" and (review_id := result.review_id):
            decision = await self._await_decision(review_id, until)
            for name, value in decision.items():
                setattr(result, name, value)
            if decision.get("review") != "approved":
                break
            try:
                again = parcel.again(new_id(), self.limits)
                result = await self.publish(again, min(monotonic() + max(timeout, 1), last_moment), 0)
            except HookbusError:
                break  # still pending, so that failing open cannot spend an approval behind the bus's back
            if result.status == "expired":
                result.review_id, result.review = review_id, "approved"
        return result

    async def emit(self, parcel: Parcel, deadline: float) -> None:
        _content(await self._channel().ask(_about("emit", parcel, deadline)))

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        if event_id.encode(errors="replace").decode() != event_id:
            return None
        arguments = (event_id, None if source == self._source else source)  # the token says whose we are
        found = await self._look("result", arguments, monotonic() + wait, deadline + wait)
        return None if found is None else _read_result(found)

    def close(self) -> None:
        free, channels, self._free, self._channels = self._free, self._channels, {}, {}
        for express in (express for each in free.values() for express in each):
            express.close()
        for (pid, loop), channel in channels.items():
            if pid == os.getpid():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(channel.close)

    async def _await_decision(self, review_id: str, until: float) -> Verdict:
        """What the decision changes in the pending result. Nothing, if there is none in time."""
        try:
            return dict(await self._look("review", (review_id,), until, until) or {})
        except HookbusError:
            return {}

    async def _look(self, kind: str, arguments: tuple[Any, ...], until: float, deadline: float) -> Any:
        """Ask until there is an answer or the time is up. An outage is waited out."""
        from asyncio import sleep

        while True:
            round_ends = min((monotonic() // _ROUND_SECONDS + 1) * _ROUND_SECONDS, until)
            answer_by = deadline if round_ends == until else min(round_ends + 2 * PATIENCE, deadline)
            try:
                found = _content(await self._channel().ask(Ask(kind, answer_by, arguments, round_ends)))
            except UnavailableError:
                if monotonic() + _PAUSE >= until:
                    raise
                await sleep(_PAUSE)
            else:
                if found is not None or round_ends == until:
                    return found

    def _by_express(self, ask: Ask) -> Reply | None:
        if (
            ask.size > SMALL_BYTES
        ):  # a refusal may come while it is still being sent, which a channel can read
            return None
        if (free := self._free.get(pid := os.getpid())) is None:
            free = self._free.setdefault(
                pid, [HttpExpress(self._endpoint) for _ in range(_EXPRESS_CONNECTIONS)]
            )
        try:
            express = free.pop()
        except IndexError:
            return None
        try:
            return express.ask(ask)
        finally:
            free.append(express)

    def _channel(self) -> HttpChannel:
        import asyncio  # slow to import, and already loaded for whoever gets here

        key = os.getpid(), asyncio.get_running_loop()
        if (channel := self._channels.get(key)) is None:
            from hookbus.producer.http_channel import HttpChannel

            for stale in [each for each in list(self._channels) if each[1].is_closed()]:
                self._channels.pop(stale, None)
            channel = self._channels[key] = HttpChannel(self._endpoint)
        return channel


def _about(kind: str, parcel: Parcel, deadline: float) -> Ask:
    return Ask(kind, deadline, (parcel.packed_header, parcel.data))


def _content(reply: Reply) -> Any:
    if reply.code == 504:  # a proxy's 504 counts as an outage, and never gets here
        raise ExpiredError(reply.content["error"])
    if reply.code != 200:
        raise reply.error()
    return reply.content


def _verdict(parcel: Parcel, reply: Reply) -> Result:
    if reply.code == 429:
        error, retry_after = reply.content["error"], reply.content.get("retry_after")
        refused = {"status": "invalid", "reason": error, "error": error, "retry_after": retry_after}
        return result_from(parcel.header, parcel.data, refused)
    content = _content(reply)
    try:
        source, labels, verdict = content
        return result_from(
            parcel.header | {"source": source, "labels": labels}, parcel.data, unpackb(verdict)
        )
    except (TypeError, ValueError, LookupError, AttributeError):
        raise RefusedError(_NO_RESULT) from None


def _read_result(content: Any) -> Result:
    try:
        return Result.from_dict(content)
    except (TypeError, ValueError, AttributeError):
        raise RefusedError(_NO_RESULT) from None
