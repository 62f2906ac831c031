"""The usual case for plain code: the caller's own thread sends the event and waits, in one write.

Whatever else happens is left to a channel. It sends the event again, and the bus knows it by its id.
"""

from __future__ import annotations

from time import monotonic

from msgpack import unpackb

from hookbus.bus.keys import EMITTED, WAITING
from hookbus.bus.link import Link, entries_of
from hookbus.bus.message import Message
from hookbus.bus.publishing import ACCEPTED, PUBLISH, message_arguments
from hookbus.bus.verdicts import unanswered, with_verdict
from hookbus.chain.result import Result
from hookbus.errors import HookbusError
from hookbus.producer.route import Replies, Route, expired

_REPLIES_LIFE = 25.0  # a stream that may have expired is read from its start again


class Express:
    """One connection, for one caller at a time."""

    def __init__(self, route: Route) -> None:
        self._route = route
        self._link: Link | None = None
        self._replies = Replies(route)
        self._last_used = 0.0

    def publish(self, message: Message, deadline: float) -> Result | None:
        route, replies, answer, was_served = self._route, self._replies, None, False
        link, self._link = self._link, None  # put back only when nothing is left to read on it
        try:
            link = link or route.open(deadline)
            if (sent := monotonic()) - self._last_used > _REPLIES_LIFE:
                replies.cursor = b"0"
            self._last_used = sent
            arguments = (WAITING, replies.name, *message_arguments(message, route.clock.to_server(deadline)))
            link.send(deadline, link.scripts.call(PUBLISH, route.shard, arguments), replies.read())
            result = unanswered(message.header, message.data)
            now, was_served, answer = link.receive(deadline)
            route.clock.observe(now, sent, monotonic())
            while answer == ACCEPTED:
                for replies.cursor, fields in entries_of(link.receive(deadline)):
                    if message.fingerprint in fields:  # maybe beside the late verdict of an earlier call
                        self._link = link
                        return with_verdict(result, unpackb(fields[fields.index(message.fingerprint) + 1]))
                link.send(deadline, replies.read())
            link.close()
        except HookbusError as error:
            if monotonic() >= deadline:
                raise expired(was_served) if answer == ACCEPTED else error from None
        self._replies = Replies(route)
        return None

    def emit(self, message: Message, deadline: float) -> bool:
        link, self._link = self._link, None
        try:
            link = link or self._route.open(deadline)
            arguments = (EMITTED, "", *message_arguments(message, 0))
            _, _, answer = link.call(deadline, *link.scripts.call(PUBLISH, self._route.shard, arguments))
        except HookbusError:
            if monotonic() >= deadline:
                raise
            return False
        self._link = link
        return bool(answer == ACCEPTED)

    def close(self) -> None:
        if link := self._link:
            self._link = None
            link.close()
