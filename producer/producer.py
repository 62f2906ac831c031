"""The producer for plain code."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Self

from hookbus.bus.message import Message
from hookbus.bus.values import OverLimitError
from hookbus.chain.event import Event
from hookbus.chain.result import Result
from hookbus.errors import HookbusError
from hookbus.producer.background import in_background
from hookbus.producer.base import BaseProducer, as_batch, keep_id_for_resend, seconds


class Producer(BaseProducer):
    """Publishes events on a bus. One serves many threads, reconnects by itself and survives a fork.

    `url` defaults to `HOOKBUS_URL`, then to the server that `hookbus up` runs. `source` and `labels` apply
    to events that have none of their own. With `fail_open`, an event is not blocked for lack of a verdict.
    `token` is for a gateway's URL.
    """

    def publish(self, event: Event, *, timeout: float | None = None, review_wait: float = 0) -> Result:
        """The verdict, within `timeout + review_wait` seconds. It is also written onto the event.

        An outage gives a blocked result. Only an event that cannot be sent raises.
        """
        deadline = self._deadline(timeout)
        review_wait = review_wait and seconds("review_wait", review_wait)
        message = self._message(event, deadline)
        try:
            result = self._transport.publish_now(message, deadline)
        except HookbusError as error:
            result = self._without_verdict(message, error)
        if result is None:
            result = in_background(self._deliver(message, deadline, review_wait))
        elif review_wait and result.status == "pending":
            result = in_background(self._await_review(result, message, deadline, review_wait))
        return self._settle(event, result)

    def emit(self, event: Event) -> str:
        """Hand the event over without waiting for its verdict, and return its id.

        Raises a `HookbusError` unless the bus confirmed it. It is then safe to emit the event again.
        """
        deadline = self._deadline(None)
        message = self._message(event, deadline)
        try:
            if not self._transport.emit_now(message, deadline):
                in_background(self._transport.emit(message, deadline))
        except BaseException:
            keep_id_for_resend(event)
            raise
        return str(message.header["id"])

    def publish_batch(self, events: Iterable[Event], *, timeout: float | None = None) -> list[Result]:
        """The verdicts in the events' order, all within one timeout. A bad event costs only itself."""
        batch = as_batch(events)
        return in_background(self._deliver_batch(batch, self._deadline(timeout)))

    def result(self, id: str, *, wait: float = 0, source: str | None = None) -> Result | None:
        """The masked record of one of this source's events, for two minutes after it ended.

        None if there is none within `wait` seconds. Raises a `HookbusError` if the bus cannot be asked.
        """
        wait, deadline = seconds("wait", wait), self._deadline(None)
        return in_background(self._transport.result(source or self.source, str(id), deadline, wait))

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _message(self, event: Event, deadline: float) -> Message:
        try:
            return self._pack(event)
        except OverLimitError:
            return self._pack_under_fresh_limits(event, deadline)
