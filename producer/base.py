"""What the plain and the async producer share: their options, packing, and turning trouble into results."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import partial
from time import monotonic

from hookbus.bus.message import Message, check_header, header_of
from hookbus.bus.values import OverLimitError
from hookbus.bus.verdicts import result_from
from hookbus.chain.event import Event, new_id
from hookbus.chain.result import Result, result_of
from hookbus.errors import ConfigError, HookbusError, InvalidEventError, UnavailableError
from hookbus.producer.review_wait import wait_for_review
from hookbus.producer.transport import ExpiredError, open_transport

LONGEST_WAIT = 30 * 86_400
_BATCH_IN_FLIGHT = 1024


class BaseProducer:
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
    ) -> None:
        if not isinstance(fail_open, bool):  # the text "false" must not open anything
            raise ConfigError(f"fail_open must be True or False, not {fail_open!r}.")
        own = header_of(Event("check", source=source, labels=labels), None, {})  # type: ignore[arg-type]
        check_header(own)
        self.source: str | None = own.get("source")
        self.labels: dict[str, str] = own.get("labels", {})
        self.timeout = seconds("timeout", timeout, above_zero=True)
        self.fail_open = fail_open
        self._transport = open_transport(url, namespace, self.source, token)

    def _deadline(self, timeout: float | None) -> float:
        timeout = self.timeout if timeout is None else seconds("timeout", timeout, above_zero=True)
        return monotonic() + timeout - min(timeout / 50, 0.02)  # the rest is for waking up and returning

    def _pack(self, event: Event) -> Message:
        if not isinstance(event, Event):
            raise InvalidEventError(f'Publish an Event, such as Event("agent_start"), not {event!r:.80}.')
        event._begin_publishing()
        if event._blocked_by_bus:
            event._lift_block()
        return self._pack_again(event)

    def _pack_again(self, event: Event) -> Message:
        return Message(header_of(event, self.source, self.labels), event.data, self._transport.limits)

    def _pack_under_fresh_limits(self, event: Event, deadline: float) -> Message:
        with suppress(HookbusError):
            self._transport.reload_limits(min(deadline, monotonic() + 1))
        return self._pack_again(event)

    async def _apack_under_fresh_limits(self, event: Event, deadline: float) -> Message:
        from asyncio import to_thread

        return await to_thread(self._pack_under_fresh_limits, event, deadline)

    async def _deliver(self, message: Message, deadline: float, review_wait: float) -> Result:
        try:
            result = await self._transport.publish(message, deadline)
        except HookbusError as error:
            return self._without_verdict(message, error)
        return await self._await_review(result, message, deadline, review_wait) if review_wait else result

    async def _await_review(self, result: Result, message: Message, deadline: float, wait: float) -> Result:
        """The wait is here and not in a gateway, so that losing the gateway leaves the call pending."""
        transport, timeout = self._transport, max(deadline - monotonic(), 1)
        until = min(monotonic(), deadline) + wait

        async def publish_again() -> Result | None:
            try:
                again = message.again(new_id(), transport.limits)
                return await transport.publish(again, min(monotonic() + timeout, deadline + wait))
            except HookbusError:
                return None

        return await wait_for_review(result, partial(transport.decision, until=until), publish_again)

    def _without_verdict(self, message: Message, error: HookbusError) -> Result:
        if isinstance(error, InvalidEventError):
            raise error
        is_outage = isinstance(error, (ExpiredError, UnavailableError))
        status = "expired" if isinstance(error, ExpiredError) else "unavailable" if is_outage else "invalid"
        result = result_from(message.header, message.data, {"status": status, "reason": str(error)})
        result.error = result.reason
        return result

    def _settle(self, event: Event, result: Result) -> Result:
        """Apply the user's choice for outages, and write the verdict onto the event."""
        if self.fail_open and result.status in ("expired", "unavailable"):
            result.blocked = result.review is not None or event.blocked
        was_stopped = event.blocked
        event._take_verdict(result)
        if was_stopped:  # by the caller, so publishing it again must not lift that
            event.blocked, event._blocked_by_bus = True, False
        return result

    async def _deliver_batch(self, events: list[Event], deadline: float) -> list[Result]:
        from asyncio import gather

        results: dict[int, Result] = {}
        queue = enumerate(events)

        async def deliver_some() -> None:
            for index, event in queue:
                results[index] = self._settle(event, await self._deliver_one_of_batch(event, deadline))

        await gather(*(deliver_some() for _ in range(min(len(events), _BATCH_IN_FLIGHT))))
        return [results[index] for index in range(len(events))]

    async def _deliver_one_of_batch(self, event: Event, deadline: float) -> Result:
        try:
            try:
                message = self._pack(event)
            except OverLimitError:
                message = await self._apack_under_fresh_limits(event, deadline)
            return await self._deliver(message, deadline, 0)
        except InvalidEventError as error:
            source = event.source or self.source
            return result_of(event, "invalid", reason=str(error), error=str(error), source=source)


def as_batch(events: Iterable[Event]) -> list[Event]:
    """The events, under one `batch_id` where they have none."""
    batch, batch_id = list(events), new_id()
    for event in batch:
        if not isinstance(event, Event):
            raise InvalidEventError(f"A batch holds Events, not {event!r:.80}.")
        event.batch_id = event.batch_id or batch_id
    return batch


def keep_id_for_resend(event: Event) -> None:
    """An emit that was not confirmed may have arrived. With the same id, sending it again is safe."""
    event._published = False


def seconds(name: str, value: float, *, above_zero: bool = False) -> float:
    lowest = math.ulp(0) if above_zero else 0
    if not isinstance(value, (int, float)) or not lowest <= value <= LONGEST_WAIT:
        start = "above 0" if above_zero else "from 0"
        raise ConfigError(f"{name} must be a number of seconds, {start} and up to 30 days, not {value!r}.")
    return value
