"""A route: one declaration gives its path, who may call it, its checks and its OpenAPI entry.

    routes = Routes("Freezes")

    @routes.add("POST", "/api/freeze", "admin", body=Freezing, answer=Frozen)
    def freeze_agents(call: Call, body: Freezing) -> dict[str, Any]:
        '''The docstring's first line is the summary.'''

A function gets the call, and as keywords its checked `body` and `query` and the parts of its path. It
returns a dict or a Starlette response, or raises `Refusal`. A plain function runs in a thread, so it may
use the bus. Name the module's `routes` in `app.ROUTES`.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from inspect import iscoroutinefunction
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import BaseModel
from starlette.requests import Request

from hookbus.access.roles import Need
from hookbus.access.tokens import Token
from hookbus.bus.bus import Bus
from hookbus.errors import UnavailableError
from hookbus.gateway.allowances import Allowance, Hold
from hookbus.gateway.answers import JSON, MSGPACK

if TYPE_CHECKING:
    from hookbus.gateway.app import Gateway

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(slots=True)
class Call:
    """One request, once its caller has been let in."""

    gateway: Gateway
    request: Request
    headers: dict[str, str]  # by lower-case name
    token: Token
    allowance: Allowance
    hold: Hold

    @property
    def bus(self) -> Bus:
        return self.gateway.bus

    @property
    def actor(self) -> str:
        """Who did it, for the record."""
        return self.token.name

    @property
    def media_type(self) -> str:
        """The form in which the caller wants its answer."""
        return wanted_type(self.headers)

    async def should_stop_waiting(self) -> bool:
        """For a long wait to ask now and then. It raises if the token has been revoked meanwhile."""
        if self.token.digest:
            with suppress(UnavailableError, TimeoutError):  # a wait outlasts an outage, in which nothing runs
                async with asyncio.timeout(0.1):
                    await self.gateway.gatekeeper.token_for(self.token.digest)
        return self.gateway.is_stopping or await self.request.is_disconnected()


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

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile(re.sub(r"\\{(\w+)\\}", r"(?P<\1>[^/]+)", re.escape(self.path)))


class Routes:
    """One module's routes. `tag` is their heading in the OpenAPI document."""

    def __init__(self, tag: str) -> None:
        self._tag = tag
        self._routes: list[Route] = []

    def add(self, method: str, path: str, need: Need, **more: Any) -> Callable[[Function], Function]:
        """`more` are the other fields of `Route`."""

        def declare(function: Function) -> Function:
            route = Route(method=method, path=path, need=need, function=function, tag=self._tag, **more)
            self._routes.append(route)
            return function

        return declare

    def __iter__(self) -> Iterator[Route]:
        return iter(self._routes)
