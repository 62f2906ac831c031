"""A producer's transport through a gateway."""

from __future__ import annotations

from dataclasses import fields
from time import monotonic
from typing import TYPE_CHECKING, Any

from msgpack import unpackb

from hookbus.bus.limits import Limits
from hookbus.bus.message import Message
from hookbus.bus.verdicts import Verdict, result_from
from hookbus.chain.result import Result
from hookbus.errors import HookbusError, UnavailableError
from hookbus.producer.http_asks import Ask, Reply
from hookbus.producer.http_endpoint import PATIENCE, SMALL_BYTES, Endpoint
from hookbus.producer.http_express import HttpExpress
from hookbus.producer.pools import EXPRESS_CONNECTIONS, ExpressPool, PerLoop
from hookbus.producer.transport import ExpiredError, RefusedError

if TYPE_CHECKING:
    from hookbus.producer.http_channel import HttpChannel

_ROUND_SECONDS = 5.0  # long waits are asked anew at the same moments, so that they come to share a request
_PAUSE = 0.25
_NO_RESULT = "The gateway's answer is no result. Check the URL, and the versions on both sides."


class HttpTransport:
    """Picks an express connection or a loop's channel."""

    def __init__(self, url: str, source: str | None, token: str | None) -> None:
        self.limits = Limits()
        self._endpoint, self._source = Endpoint(url, token), source
        self._expresses = ExpressPool(self._new_expresses)
        self._channels = PerLoop(self._new_channel)

    def reload_limits(self, deadline: float) -> None:
        express = HttpExpress(self._endpoint)
        try:
            if reply := express.ask(Ask("limits", deadline)):
                told = _content(reply)
                known = (each.name for each in fields(Limits))
                self.limits = Limits(**{name: told[name] for name in known if name in told})
        finally:
            express.close()

    def publish_now(self, message: Message, deadline: float) -> Result | None:
        reply = self._by_express(_about("publish", message, deadline))
        return None if reply is None else _verdict(message, reply)

    def emit_now(self, message: Message, deadline: float) -> bool:
        if reply := self._by_express(_about("emit", message, deadline)):
            _content(reply)
        return reply is not None

    async def publish(self, message: Message, deadline: float) -> Result:
        return _verdict(message, await self._channels.current().ask(_about("publish", message, deadline)))

    async def emit(self, message: Message, deadline: float) -> None:
        _content(await self._channels.current().ask(_about("emit", message, deadline)))

    async def decision(self, review_id: str, until: float) -> Verdict:
        try:
            return dict(await self._look("review", (review_id,), until, until) or {})
        except HookbusError:
            return {}

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        if event_id.encode(errors="replace").decode() != event_id:
            return None
        arguments = (event_id, None if source == self._source else source)  # the token says whose we are
        found = await self._look("result", arguments, monotonic() + wait, deadline + wait)
        return None if found is None else _read_result(found)

    def close(self) -> None:
        self._expresses.close()
        self._channels.close()

    async def _look(self, kind: str, arguments: tuple[Any, ...], until: float, deadline: float) -> Any:
        """Ask until there is an answer or the time is up. An outage is waited out."""
        from asyncio import sleep

        while True:
            round_ends = min((monotonic() // _ROUND_SECONDS + 1) * _ROUND_SECONDS, until)
            answer_by = deadline if round_ends == until else min(round_ends + 2 * PATIENCE, deadline)
            ask = Ask(kind, answer_by, arguments, round_ends)
            try:
                found = _content(await self._channels.current().ask(ask))
            except UnavailableError:
                if monotonic() + _PAUSE >= until:
                    raise
                await sleep(_PAUSE)
            else:
                if found is not None or round_ends == until:
                    return found

    def _by_express(self, ask: Ask) -> Reply | None:
        if ask.size > SMALL_BYTES:
            return None  # a refusal may come while it is still being sent, which only a channel can read
        return self._expresses.lend(0, HttpExpress.ask, ask)

    def _new_expresses(self, shard: int) -> list[HttpExpress]:
        return [HttpExpress(self._endpoint) for _ in range(EXPRESS_CONNECTIONS)]

    def _new_channel(self) -> HttpChannel:
        from hookbus.producer.http_channel import HttpChannel  # it brings in asyncio, which is slow to import

        return HttpChannel(self._endpoint)


def _about(kind: str, message: Message, deadline: float) -> Ask:
    return Ask(kind, deadline, (message.packed_header, message.data))


def _content(reply: Reply) -> Any:
    if reply.code == 504:  # a proxy's 504 counts as an outage, and never gets here
        raise ExpiredError(reply.content["error"])
    if reply.code != 200:
        raise reply.error()
    return reply.content


def _verdict(message: Message, reply: Reply) -> Result:
    if reply.code == 429:
        error, retry_after = reply.content["error"], reply.content.get("retry_after")
        refused = {"status": "invalid", "reason": error, "error": error, "retry_after": retry_after}
        return result_from(message.header, message.data, refused)
    content = _content(reply)
    try:
        source, labels, verdict = content
        header = message.header | {"source": source, "labels": labels}
        return result_from(header, message.data, unpackb(verdict))
    except (TypeError, ValueError, LookupError, AttributeError):
        raise RefusedError(_NO_RESULT) from None


def _read_result(content: Any) -> Result:
    try:
        return Result.from_dict(content)
    except (TypeError, ValueError, AttributeError):
        raise RefusedError(_NO_RESULT) from None
