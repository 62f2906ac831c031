"""One event on its way through a channel, from its first sending to its verdict or its deadline."""

from __future__ import annotations

from asyncio import Future

from hookbus.bus.address import Address
from hookbus.bus.errors import outage
from hookbus.bus.keys import EMITTED
from hookbus.bus.message import Message
from hookbus.errors import HookbusError
from hookbus.producer.route import expired


class Call:
    __slots__ = (
        "deadline",
        "ended",
        "is_accepted",
        "is_queued",
        "lane",
        "message",
        "pause",
        "trouble",
        "verdict",
        "was_served",
    )

    def __init__(
        self, message: Message, lane: str, deadline: float, ended: Future[bytes | HookbusError]
    ) -> None:
        self.message, self.lane, self.deadline, self.ended = message, lane, deadline, ended
        self.is_accepted = self.is_queued = self.was_served = False
        self.verdict = b""
        self.trouble: HookbusError | None = None  # what has stood in its way since the bus last answered
        self.pause = 0.004  # before the bus is asked about it again

    def accept(self, was_served: bool) -> None:
        self.is_accepted, self.was_served, self.trouble = True, was_served, None
        if self.verdict or self.lane == EMITTED:
            self.end(self.verdict)

    def answer(self, verdict: bytes) -> None:
        """A verdict can overtake the word that the event was accepted, as each has its own connection."""
        self.verdict = verdict
        if self.is_accepted:
            self.end(verdict)

    def give_up(self, address: Address) -> None:
        self.end(
            self.trouble
            or (expired(self.was_served) if self.is_accepted else outage(TimeoutError(), address))
        )

    def end(self, outcome: bytes | HookbusError) -> None:
        if not self.ended.done():
            self.ended.set_result(outcome)
