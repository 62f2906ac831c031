"""`Producer` and `AsyncProducer`: they pack an event, hand it to a transport, and always give a result."""

from __future__ import annotations

import math
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from time import monotonic
from typing import TYPE_CHECKING, Any, Self, TypeVar

from hookbus.bus.address import Password, default_url, is_gateway
from hookbus.bus.limits import Limits
from hookbus.bus.message import Message, check_header, header_of
from hookbus.bus.values import OverLimitError, restore_decimals, whole_text
from hookbus.bus.verdicts import Verdict, result_from
from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result, Status, result_of
from hookbus.errors import (
    ConfigError,
    ExpiredError,
    HookbusError,
    InvalidEventError,
    SetupError,
    UnavailableError,
)
from hookbus.producer.pending import Transport

if TYPE_CHECKING:
    import threading

LONGEST_WAIT = 30 * 86_400
_BATCH_IN_FLIGHT = 1024

Value = TypeVar("Value")


class BaseProducer:
    """All but the usual case is written once, as async code. `Producer` runs it on a background loop."""

    def __init__(
        self,
        url: str | None = None,
        *,
        source: str | None = None,
        labels: Mapping[str, str] | None = None,
        timeout: float = 5.0,
        fail_open: bool = False,
        namespace: str | None = None,
        token: str | None = None,
        password: Password | None = None,
    ) -> None:
        if not isinstance(fail_open, bool):  # the text "false" must not open anything
            raise ConfigError(f"fail_open must be True or False, not {fail_open!r}.")
        own = header_of(Event("check", source=source, labels=labels), None, {})  # type: ignore[arg-type]
        check_header(own)
        self.source: str | None = own.get("source")
        self.labels: dict[str, str] = own.get("labels", {})
        self.timeout = _seconds("timeout", timeout, above_zero=True)
        self.fail_open = fail_open
        self._transport = _open_transport(default_url(url), self.source, namespace, token, password)

    def _deadline(self, timeout: float | None) -> float:
        timeout = self.timeout if timeout is None else _seconds("timeout", timeout, above_zero=True)
        return monotonic() + timeout - min(timeout / 50, 0.02)  # the rest is for waking up and returning

    def _pack(self, event: Event, deadline: float) -> Message | Coroutine[Any, Any, Message]:
        """An event that is past a limit is refused only once the bus has confirmed its limits."""
        if not isinstance(event, Event):
            raise InvalidEventError(f'Publish an Event, such as Event("agent_start"), not {event!r:.80}.')
        event.begin_sending()
        limits = self._transport.limits
        try:
            return Message(header_of(event, self.source, self.labels), event.data, limits, deadline)
        except OverLimitError as error:
            return self._pack_if_raised(event, limits, deadline, error)

    async def _pack_if_raised(self, event: Event, old: Limits, deadline: float, error: Exception) -> Message:
        with suppress(HookbusError):
            await self._transport.reload_limits(min(deadline, monotonic() + 1))
        if (limits := self._transport.limits) == old:
            raise error
        return Message(header_of(event, self.source, self.labels), event.data, limits, deadline)

    async def _publish(self, event: Event, deadline: float, review_wait: float) -> Result:
        if not isinstance(message := self._pack(event, deadline), Message):
            message = await message
        result = await self._deliver(message, deadline)
        if review_wait and result.status == "pending":
            result = await self._wait_for_review(result, message, deadline, review_wait)
        return self._apply_verdict(event, message, result)

    async def _deliver(self, message: Message, deadline: float) -> Result:
        try:
            return await self._transport.publish(message, deadline)
        except HookbusError as error:
            return _without_verdict(message, error)

    async def _wait_for_review(
        self,
        result: Result,
        message: Message,
        deadline: float,
        wait: float,
        cancelled: threading.Event | None = None,
    ) -> Result:
        """The wait is here and not in a gateway, so that losing the gateway leaves the call pending."""
        transport, timeout = self._transport, max(deadline - monotonic(), 1)
        until = min(monotonic(), deadline) + wait

        async def publish_again() -> Result | None:
            if not (cancelled and cancelled.is_set()):
                with suppress(HookbusError):
                    again = message.again(new_id(), transport.limits)
                    return await transport.publish(again, min(monotonic() + timeout, deadline + wait))
            return None

        return await wait_for_review(result, lambda each: transport.decision(each, until), publish_again)

    def _apply_verdict(self, event: Event, message: Message, result: Result) -> Result:
        """Apply the user's choice for outages, and write the verdict onto the event."""
        if self.fail_open and result.status in ("expired", "unavailable"):
            result.blocked = result.review is not None or event.blocked
        if message.decimals:
            restore_decimals(result.data, message.decimals)
        event.take_verdict(result)
        return result

    async def _publish_batch(self, events: list[Event], deadline: float) -> list[Result]:
        from asyncio import gather

        results: dict[int, Result] = {}
        queue = enumerate(events)

        async def publish_some() -> None:
            for index, event in queue:
                try:
                    results[index] = await self._publish(event, deadline, 0)
                except InvalidEventError as error:
                    why, source = str(error), event.source or self.source
                    results[index] = result_of(event, "invalid", reason=why, error=why, source=source)
                    event.take_verdict(results[index])

        await gather(*(publish_some() for _ in range(min(len(events), _BATCH_IN_FLIGHT))))
        return [results[index] for index in range(len(events))]

    async def _result(self, id: str, wait: float, source: str | None) -> Result | None:
        until, deadline = monotonic() + _seconds("wait", wait), self._deadline(None) + wait
        return await self._transport.result(source or self.source, whole_text(str(id)), until, deadline)


class Producer(BaseProducer):
    """Publishes events on a bus. One serves many threads, reconnects by itself and survives a fork.

    `url` defaults to `HOOKBUS_URL`, then to the server that `hookbus up` runs. `source` and `labels` apply
    to events that have none of their own. With `fail_open`, an event is not blocked for lack of a verdict.
    `token` is for a gateway. `password` is for Redis; a function is called for each new connection.
    """

    def publish(
        self,
        event: Event,
        *,
        timeout: float | None = None,
        review_wait: float = 0,
        cancelled: threading.Event | None = None,
    ) -> Result:
        """The verdict, within `timeout + review_wait` seconds. It is also written onto the event.

        An outage gives a blocked result. Only an event that cannot be sent raises. If `cancelled` is set
        during a review, an approval is left unused for the next try, and the result stays pending.
        """
        deadline = self._deadline(timeout)
        review_wait = review_wait and _seconds("review_wait", review_wait)
        if not isinstance(message := self._pack(event, deadline), Message):
            message = _in_background(message)
        try:
            result = self._transport.try_publish(message, deadline)
        except HookbusError as error:
            result = _without_verdict(message, error)
        result = result or _in_background(self._deliver(message, deadline))
        if review_wait and result.status == "pending":
            result = _in_background(self._wait_for_review(result, message, deadline, review_wait, cancelled))
        return self._apply_verdict(event, message, result)

    def emit(self, event: Event) -> str:
        """Hand the event over without waiting for its verdict, and return its id.

        Raises a `HookbusError` unless the bus confirmed it. It is then safe to emit the event again.
        """
        if not isinstance(message := self._pack(event, deadline := self._deadline(None)), Message):
            message = _in_background(message)
        try:
            if not self._transport.try_emit(message, deadline):
                _in_background(self._transport.emit(message, deadline))
        except BaseException:
            event.keep_id_for_resend()
            raise
        return str(message.header["id"])

    def publish_batch(self, events: Iterable[Event], *, timeout: float | None = None) -> list[Result]:
        """The verdicts in the events' order, all within one timeout. A bad event costs only itself."""
        return _in_background(self._publish_batch(_as_batch(events), self._deadline(timeout)))

    def result(self, id: str, *, wait: float = 0, source: str | None = None) -> Result | None:
        """The masked record of one of this source's events, for two minutes after it ended.

        None if there is none within `wait` seconds. Raises a `HookbusError` if the bus cannot be asked.
        """
        return _in_background(self._result(id, wait, source))

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class AsyncProducer(BaseProducer):
    """`Producer`, awaited. Any number of tasks share two connections for each loop and shard."""

    async def publish(self, event: Event, *, timeout: float | None = None, review_wait: float = 0) -> Result:
        """The verdict, within `timeout + review_wait` seconds. It is also written onto the event."""
        review_wait = review_wait and _seconds("review_wait", review_wait)
        return await self._publish(event, self._deadline(timeout), review_wait)

    async def emit(self, event: Event) -> str:
        """Hand the event over without waiting for its verdict, and return its id."""
        if not isinstance(message := self._pack(event, deadline := self._deadline(None)), Message):
            message = await message
        try:
            await self._transport.emit(message, deadline)
        except BaseException:
            event.keep_id_for_resend()
            raise
        return str(message.header["id"])

    async def publish_batch(self, events: Iterable[Event], *, timeout: float | None = None) -> list[Result]:
        """The verdicts in the events' order, all within one timeout. A bad event costs only itself."""
        return await self._publish_batch(_as_batch(events), self._deadline(timeout))

    async def result(self, id: str, *, wait: float = 0, source: str | None = None) -> Result | None:
        """The masked record of one of this source's events, for two minutes after it ended."""
        return await self._result(id, wait, source)

    async def close(self) -> None:
        from asyncio import sleep

        self._transport.close()
        for _ in range(2):  # connections close over the next turns of the loop
            await sleep(0)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


async def wait_for_review(
    result: Result,
    await_decision: Callable[[str], Awaitable[Verdict]],
    publish_again: Callable[[], Awaitable[Result | None]],
) -> Result:
    """What `review_wait` does, for a producer and for the gateway's own callers alike.

    An approved call is published again as a new event, so that the whole chain runs afresh.
    `await_decision` gives nothing once the time is up, and `publish_again` gives None for no verdict.
    """
    while result.status == "pending" and (review_id := result.review_id):
        decision = await await_decision(review_id)
        result = replace(result, **{name: decision[name] for name in decision if hasattr(result, name)})
        if decision.get("review") != "approved" or (again := await publish_again()) is None:
            break  # after an outage it is still pending, so that failing open cannot spend the approval
        result = again
        if result.status == "expired":  # likewise: a result with a review never fails open
            result.review_id, result.review = review_id, "approved"
    return result


def status_for(error: HookbusError) -> Status:
    """`invalid` never fails open, so it stands for all that waiting would not mend."""
    if isinstance(error, UnavailableError) and not isinstance(error, SetupError):
        return "unavailable"
    return "expired" if isinstance(error, ExpiredError) else "invalid"


def _open_transport(
    url: str, source: str | None, namespace: str | None, token: str | None, password: Password | None
) -> Transport:
    if is_gateway(url):
        from hookbus.producer.gateway import GatewayTransport

        if password is not None:
            raise ConfigError("A gateway takes a token, and no password.")
        return GatewayTransport(url, source, token)
    from hookbus.bus.bus import Bus
    from hookbus.producer.redis import RedisTransport

    return RedisTransport(Bus(url, namespace, password), source)


def _without_verdict(message: Message, error: HookbusError) -> Result:
    if isinstance(error, InvalidEventError):
        raise error
    verdict = {"status": status_for(error), "reason": str(error), "error": str(error)}
    return result_from(message.header, message.data, verdict)


def _in_background(work: Coroutine[Any, Any, Value]) -> Value:
    from asyncio import run_coroutine_threadsafe  # slow to import, and many programs never get here

    from hookbus.chain.awaiting import background_loop

    return run_coroutine_threadsafe(work, background_loop("hookbus-producer")).result()


def _as_batch(events: Iterable[Event]) -> list[Event]:
    """The events, under one `batch_id` where they have none."""
    batch, batch_id = list(events), new_id()
    for event in batch:
        if not isinstance(event, Event):
            raise InvalidEventError(f"A batch holds Events, not {event!r:.80}.")
        event.batch_id = event.batch_id or batch_id
    return batch


def _seconds(name: str, value: float, *, above_zero: bool = False) -> float:
    lowest = math.ulp(0) if above_zero else 0
    if not isinstance(value, (int, float)) or not lowest <= value <= LONGEST_WAIT:
        start = "above 0" if above_zero else "from 0"
        raise ConfigError(f"{name} must be a number of seconds, {start} and up to 30 days, not {value!r}.")
    return value
