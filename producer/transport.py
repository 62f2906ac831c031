"""How a producer's messages get to the bus: straight to Redis, or through a gateway."""

from __future__ import annotations

from collections.abc import Awaitable
from typing import Protocol

from hookbus.bus.address import default_url, is_gateway
from hookbus.bus.limits import Limits
from hookbus.bus.message import Message
from hookbus.bus.verdicts import Verdict
from hookbus.chain.result import Result
from hookbus.errors import HookbusError


class ExpiredError(HookbusError):
    """The bus took the event, and no verdict came in time."""


class RefusedError(HookbusError):
    """The bus will not take the event as it is."""


class Transport(Protocol):
    """Every method keeps its deadline, which is on `time.monotonic`. Safe across threads, loops and forks.

    What goes wrong is raised: `ExpiredError` and `UnavailableError` become the statuses of those names,
    `InvalidEventError` reaches the caller, and any other `HookbusError` becomes `invalid`.
    """

    @property
    def limits(self) -> Limits:
        """The limits as last known."""

    def reload_limits(self, deadline: float) -> None:
        """Blocks. Called before an event is refused, in case they have been raised."""

    def publish_now(self, message: Message, deadline: float) -> Result | None:
        """The usual case, on the caller's own thread. None leaves the message to `publish`."""

    def emit_now(self, message: Message, deadline: float) -> bool:
        """Likewise. False leaves the message to `emit`."""

    def publish(self, message: Message, deadline: float) -> Awaitable[Result]: ...

    async def emit(self, message: Message, deadline: float) -> None: ...

    async def decision(self, review_id: str, until: float) -> Verdict:
        """What a review's end changes in a pending result. Nothing, and no error, if none comes in time."""

    async def result(self, source: str | None, event_id: str, deadline: float, wait: float) -> Result | None:
        """Look for `wait` seconds, and return by `deadline + wait`."""

    def close(self) -> None: ...


def open_transport(
    url: str | None, namespace: str | None, source: str | None, token: str | None
) -> Transport:
    if is_gateway(url := default_url(url)):
        from hookbus.producer.http_transport import HttpTransport

        return HttpTransport(url, source, token)
    from hookbus.producer.redis_transport import RedisTransport

    return RedisTransport(url, namespace, source)
