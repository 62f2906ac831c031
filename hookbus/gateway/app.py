"""The gateway as an ASGI application: find the route, let the caller in, read the body, answer."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any
from urllib.parse import unquote

import structlog
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from hookbus.bus.bus import Bus
from hookbus.bus.errors import from_client
from hookbus.errors import HookbusError
from hookbus.gateway.access import Gatekeeper, media_type
from hookbus.gateway.allowances import Allowances, Hold
from hookbus.gateway.answers import Answer, Refusal, as_refusal, refusal_answer
from hookbus.gateway.bodies import checked, checked_query, parse_body, read_body
from hookbus.gateway.console import routes as console
from hookbus.gateway.known_tokens import KnownTokens
from hookbus.gateway.review_watch import ReviewWatch
from hookbus.gateway.routes import exchange, hooks, metrics, operations, publishing, service
from hookbus.gateway.routing import Call, Route, wanted_type
from hookbus.gateway.settings import Settings
from hookbus.producer.async_producer import AsyncProducer
from hookbus.producer.switchboard import Switchboard

ROUTES = (
    *publishing.routes,
    *exchange.routes,
    *hooks.routes,
    *operations.routes,
    *metrics.routes,
    *service.routes,
    *console.routes,
)

log = structlog.get_logger()


class Gateway:
    """It holds nothing that matters: all state is on the bus, so any number of gateways can serve one."""

    def __init__(self, bus: Bus, settings: Settings, routes: Iterable[Route] = ROUTES) -> None:
        self.bus, self.settings, self.routes = bus, settings, tuple(routes)
        self.producer = AsyncProducer(bus.url, namespace=bus.namespace)  # for all sources
        self.switchboard = Switchboard(bus, None)  # for messages that a producer has packed already
        self.reviews = ReviewWatch(bus)
        self.tokens = KnownTokens(bus)
        self.gatekeeper = Gatekeeper(self.tokens, settings.allow_anonymous)
        self.is_stopping = False
        self._allowances = Allowances(settings)
        # Agents can keep the loop's own threads busy, and a freeze must not queue behind them.
        self._threads = {
            role: ThreadPoolExecutor(8, f"hookbus-{role}") for role in ("viewer", "reviewer", "admin")
        }
        self._plain = {(each.method, each.path): each for each in self.routes if "{" not in each.path}
        self._patterns = [(each.pattern, each) for each in self.routes]

    async def close(self) -> None:
        self.switchboard.close()
        await self.producer.close()
        self.tokens.close()
        for threads in self._threads.values():
            threads.shutdown(wait=False)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        route = hold = None
        try:
            try:
                route, parts = self._find(scope["method"], scope["raw_path"].decode("latin-1"))
                token = await self.gatekeeper.admit(request, headers, route.need)
                allowance = self._allowances.of(token.digest)
                hold = Hold(allowance)
                if route.need != "nobody":
                    allowance.spend(1)
                    hold.add()
                call = Call(self, request, headers, token, allowance, hold)
                response = await self._respond(route, call, parts)
            except ClientDisconnect:
                return
            except (Exception, asyncio.CancelledError) as error:
                blocks = route.blocks if route else _may_be_a_publish(scope)
                refusal = self.refusal_for(error)
                response = refusal_answer(refusal, blocks=blocks, media_type=wanted_type(headers))
            await response(scope, receive, send)
        finally:
            if hold:
                hold.release()

    def refusal_for(self, error: BaseException) -> Refusal:
        if isinstance(error, asyncio.CancelledError):  # only a server that has to stop cancels a request
            return Refusal(503, "The gateway stopped before it had an answer. Try again.")
        if ours := error if isinstance(error, HookbusError) else from_client(error, self.bus.address):
            return as_refusal(ours)
        log.error("A request failed", exc_info=error)
        return Refusal(500, "The gateway failed. Its log says why.")

    def _find(self, method: str, path: str) -> tuple[Route, dict[str, Any]]:
        """The path is still quoted here, so that a name in it may hold a slash."""
        if route := self._plain.get((method, path)):
            return route, {}
        methods = []
        for pattern, route in self._patterns:
            if found := pattern.fullmatch(path):
                if route.method == ("GET" if method == "HEAD" else method):
                    return route, {name: unquote(part) for name, part in found.groupdict().items()}
                methods.append(route.method)
        if methods:
            raise Refusal(405, f"This path takes {' or '.join(methods)}.", {"allow": ", ".join(methods)})
        raise Refusal(404, "There is no such route. /openapi.json lists them.")

    async def _respond(self, route: Route, call: Call, arguments: dict[str, Any]) -> Response:
        if route.query:
            arguments["query"] = checked_query(route.query, call.request.query_params)
        elif route.body and call.request.scope["query_string"]:  # or /api/freeze?source=a would freeze all
            raise Refusal(400, "This route takes no query. Put its fields in the body.")
        if route.body:
            announced = call.headers.get("content-length")
            body = await read_body(call.request, announced, self.settings.max_body, call.hold)
            arguments["body"] = checked(route.body, parse_body(body, media_type(call.headers)))
        if route.is_async:
            answer = await route.function(call, **arguments)
        else:
            work = partial(route.function, call, **arguments)
            answer = await asyncio.get_running_loop().run_in_executor(
                self._threads.get(call.token.role), work
            )
        return answer if isinstance(answer, Response) else Answer(answer, 200, call.media_type)


def _may_be_a_publish(scope: Scope) -> bool:
    """With a slip in its URL or method, a caller that tests `if not blocked` must not go ahead."""
    return bool(scope["method"] == "POST" or scope["path"].endswith(("/publish", "/batch")))
