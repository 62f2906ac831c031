"""A route: one declaration gives its path, who may call it, its checks and its OpenAPI entry.

    routes = Routes("Hooks")

    @routes.add("POST", "/api/hook/register", "admin", body=Registration, answer=Registered)
    def register_hook(call: HttpCall, body: Registration) -> dict[str, Any]:
        '''The docstring's first line is the summary.'''

A function gets the call, and as keywords its checked `body` and `query` and the parts of its path. It
returns a dict or a Starlette response, or raises `HttpError`. A plain function runs in a thread, so it may
use the bus. Name the module's `routes` in `app.ROUTES`. An operator's act belongs in hookbus.operations.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from inspect import iscoroutinefunction
from typing import Any, TypeVar

from pydantic import BaseModel
from starlette.requests import Request

from hookbus.access.roles import Need
from hookbus.access.tokens import Token
from hookbus.bus.bus import Bus
from hookbus.errors import UnavailableError
from hookbus.gateway.access import Gatekeeper
from hookbus.gateway.allowances import Allowance, Hold
from hookbus.gateway.quiet_log import QuietLog
from hookbus.gateway.responses import JSON, MSGPACK
from hookbus.gateway.settings import Settings
from hookbus.producer.producer import AsyncProducer
from hookbus.producer.redis import RedisTransport

Function = TypeVar("Function", bound=Callable[..., Any])


class Services:
    """What all the requests to one gateway share."""

    def __init__(self, bus: Bus, settings: Settings) -> None:
        self.bus, self.settings = bus, settings
        self.producer = AsyncProducer(bus.url, namespace=bus.namespace)  # for all sources
        self.transport = RedisTransport(bus, None)  # for messages that are packed already, and reviews
        self.gatekeeper = Gatekeeper(bus, settings.allow_anonymous)
        self.log = QuietLog()
        self.is_stopping = False

    async def close(self) -> None:
        self.transport.close()
        await self.producer.close()
        await self.gatekeeper.close()


@dataclass(slots=True)
class HttpCall:
    """One request, once its caller has been let in."""

    services: Services
    request: Request
    headers: dict[str, str]  # by lower-case name
    token: Token
    allowance: Allowance
    hold: Hold

    @property
    def bus(self) -> Bus:
        return self.services.bus

    @property
    def media_type(self) -> str:
        """The form in which the caller wants its answer."""
        return wanted_type(self.headers)

    async def should_stop_waiting(self) -> bool:
        """For a long wait to ask now and then. It raises if the token has been revoked meanwhile."""
        if self.token.digest:
            with suppress(UnavailableError, TimeoutError):  # a wait outlasts an outage, in which nothing runs
                async with asyncio.timeout(0.1):
                    await self.services.gatekeeper.token_for(self.token.digest)
        return self.services.is_stopping or await self.request.is_disconnected()


def wanted_type(headers: dict[str, str]) -> str:
    return MSGPACK if MSGPACK in headers.get("accept", "") else JSON


@dataclass(frozen=True, kw_only=True, eq=False)
class Route:
    method: str
    path: str  # "{name}" stands for one segment
    need: Need
    function: Callable[..., Any]
    tag: str
    body: type[BaseModel] | None = None
    query: type[BaseModel] | None = None
    answer: type[BaseModel] | str | None = None  # a model or a media type; None keeps it out of OpenAPI
    codes: dict[int, str | type[BaseModel]] = field(default_factory=dict)  # its own: a meaning, or a model
    blocks: bool = False  # its errors say "blocked": true

    @cached_property
    def is_async(self) -> bool:
        return iscoroutinefunction(self.function)


class Routes(list[Route]):
    """One module's routes. `tag` is their heading in the OpenAPI document."""

    def __init__(self, tag: str) -> None:
        super().__init__()
        self._tag = tag

    def add(self, method: str, path: str, need: Need, **more: Any) -> Callable[[Function], Function]:
        """`more` are the other fields of `Route`."""

        def declare(function: Function) -> Function:
            self.append(Route(method=method, path=path, need=need, function=function, tag=self._tag, **more))
            return function

        return declare
