"""The gateway as an ASGI application: find the route, let the caller in, read the body, answer."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Collection
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from urllib.parse import unquote

from starlette import routing
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from hookbus.bus.bus import Bus
from hookbus.gateway.access import media_type
from hookbus.gateway.allowances import Allowances, Hold
from hookbus.gateway.bodies import checked, checked_query, parse_body, read_body
from hookbus.gateway.console import routes as console
from hookbus.gateway.openapi import document
from hookbus.gateway.responses import JSON, DataResponse, HttpError, as_http_error, error_response
from hookbus.gateway.routes import exchange, hooks, operations, publishing, service, spool
from hookbus.gateway.routing import HttpCall, Route, Routes, Services, wanted_type
from hookbus.gateway.settings import Settings

_own = Routes("Service")


@_own.add("GET", "/openapi.json", "nobody", answer=JSON)
async def openapi(call: HttpCall) -> dict[str, Any]:
    """This document."""
    return document(ROUTES)


ROUTES = (
    *exchange.routes,
    *publishing.routes,
    *spool.routes,
    *hooks.routes,
    *operations.routes,
    *service.routes,
    *_own,
    *console.routes,
)


class Gateway:
    """All lasting state is on the bus, so any number of gateways can serve one."""

    def __init__(self, bus: Bus, settings: Settings) -> None:
        self.services = Services(bus, settings)
        self._allowances = Allowances(settings)
        # Each role has its own threads, so that a freeze queues behind no agent's work and no search.
        roles = ("viewer", "reviewer", "admin")
        self._threads = {role: ThreadPoolExecutor(8, f"hookbus-{role}") for role in roles}
        by_path: defaultdict[str, dict[str, Route]] = defaultdict(dict)
        for route in ROUTES:
            by_path[route.path][route.method] = route
        self._by_fixed_path = {path: each for path, each in by_path.items() if "{" not in path}
        variable = [
            routing.Route(path, _App(partial(self._serve, each)))
            for path, each in by_path.items()
            if path not in self._by_fixed_path
        ]
        self._router = routing.Router(variable, redirect_slashes=False, default=partial(self._serve, {}))

    async def close(self) -> None:
        await self.services.close()
        for threads in self._threads.values():
            threads.shutdown(wait=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["path"] = scope["raw_path"].decode("latin-1")  # still quoted, so a name in it may hold a slash
        if by_method := self._by_fixed_path.get(scope["path"]):  # spares verdicts the router's cost
            await self._serve(by_method, scope, receive, send)
        else:
            await self._router(scope, receive, send)

    async def _serve(self, by_method: dict[str, Route], scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        route = by_method.get("GET" if scope["method"] == "HEAD" else scope["method"])
        hold = None
        try:
            try:
                if route is None:
                    raise _no_route(by_method)
                token = await self.services.gatekeeper.admit(request, headers, route.need)
                allowance = self._allowances.of(token.digest)
                hold = Hold(allowance)
                if route.need != "nobody":
                    allowance.spend(1)
                    hold.add()
                call = HttpCall(self.services, request, headers, token, allowance, hold)
                response = await self._respond(route, call)
            except ClientDisconnect:
                return
            except (Exception, asyncio.CancelledError) as error:
                blocks = route.blocks if route else _may_be_a_publish(scope)
                refusal = as_http_error(error, self.services.bus)
                response = error_response(refusal, blocks=blocks, media_type=wanted_type(headers))
            await response(scope, receive, send)
        finally:
            if hold:
                hold.release()

    async def _respond(self, route: Route, call: HttpCall) -> Response:
        arguments: dict[str, Any] = {name: unquote(part) for name, part in call.request.path_params.items()}
        if route.query:
            arguments["query"] = checked_query(route.query, call.request.query_params)
        elif route.body and call.request.scope["query_string"]:  # or /api/freeze?source=a would freeze all
            raise HttpError(400, "This route takes no query. Put its fields in the body.")
        if route.body:
            announced = call.headers.get("content-length")
            body = await read_body(call.request, announced, self.services.settings.max_body, call.hold)
            arguments["body"] = checked(route.body, parse_body(body, media_type(call.headers)))
        if route.is_async:
            answer = await route.function(call, **arguments)
        else:
            work, threads = partial(route.function, call, **arguments), self._threads.get(call.token.role)
            answer = await asyncio.get_running_loop().run_in_executor(threads, work)
        return answer if isinstance(answer, Response) else DataResponse(answer, 200, call.media_type)


class _App:
    """Starlette takes a function for a handler of requests, and only an object for an ASGI application."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    def __call__(self, scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        return self._app(scope, receive, send)


def _no_route(methods: Collection[str]) -> HttpError:
    if methods:
        return HttpError(405, f"This path takes {' or '.join(methods)}.", {"allow": ", ".join(methods)})
    return HttpError(404, "There is no such route. /openapi.json lists them.")


def _may_be_a_publish(scope: Scope) -> bool:
    """With a mistake in its URL or method, a caller that tests `if not blocked` must not go ahead."""
    return bool(scope["method"] == "POST" or scope["path"].endswith(("/publish", "/batch")))
