"""MCP's streamable HTTP transport, to a server that runs elsewhere."""

from __future__ import annotations

import asyncio
import base64
import re
import sys
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from hookbus.adapters.mcp.protocol import (
    INTERNAL_ERROR,
    LARGEST_MESSAGE,
    VERSION,
    Message,
    answer_to,
    encode,
    failure,
    parse,
    too_large,
)
from hookbus.adapters.schemas import Schema
from hookbus.chain.matchers import look_up
from hookbus.errors import ConfigError, HookbusError, describe
from hookbus.extras import needing_extra
from hookbus.text.printable import safe

with needing_extra("remote", "A remote MCP server"):
    import httpx

T = TypeVar("T")

MOST_REQUESTS = 512
_SECONDS = 30  # to connect, and for a message that is no request. A tool may take any time.
_RESUMPTIONS = 5  # in a row that bring nothing new
_NAMED_BY = {"tools/call": "name", "prompts/get": "name", "resources/read": "uri"}
_INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


class _SessionLostError(HookbusError):
    """The server has forgotten the session, and so did nothing."""


@dataclass
class _StreamPosition:
    """How far a stream of events has got, so that it can be resumed."""

    event_id: str | None = None
    retry_seconds: float = 1


class RemoteServer:
    """Its requests run on a loop of its own, where one that is cancelled can be cut off."""

    def __init__(
        self, url: str, headers: Mapping[str, str], schema_of: Callable[[str], Schema | None]
    ) -> None:
        try:
            self._url = httpx.URL(url)
        except httpx.InvalidURL:
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise ConfigError("--remote takes the server's URL, such as https://mcp.example.com/mcp.")
        self._schema_of = schema_of
        self._http = httpx.AsyncClient(
            headers=headers,
            timeout=httpx.Timeout(_SECONDS, read=None),
            limits=httpx.Limits(max_connections=None),
        )
        self._session: dict[str, str] = {}  # the headers that the handshake settled
        self._handshake: Message = {}
        self._renewing = asyncio.Lock()
        self._requests: dict[str, tuple[Message, asyncio.Task[None]]] = {}
        self._listener: asyncio.Task[None] | None = None
        self._received: asyncio.Queue[bytes] = asyncio.Queue(16)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def send(self, message: Message) -> None:
        self._on_loop(self._send(message))

    def receive(self) -> Iterator[bytes]:
        return iter(lambda: self._on_loop(self._received.get()), b"")

    def end(self) -> None:
        self._on_loop(self._end())

    def stop(self, *, is_leaving: bool) -> int:
        self._on_loop(self._close())
        return 0

    def _on_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    async def _send(self, message: Message) -> None:
        """Waits for the handshake and for notifications, whose order matters, and for no other request."""
        if message.get("method") == "initialize":
            self._handshake, self._session = message, {}
            await self._request(message)
        elif "method" not in message or "id" not in message:
            await self._notify(message)
        elif len(self._requests) >= MOST_REQUESTS:
            await self._fail(message, f"{MOST_REQUESTS} requests are under way already. Try again shortly.")
        else:
            key, task = repr(message["id"]), asyncio.create_task(self._request(message))
            self._requests[key] = message, task
            task.add_done_callback(lambda _: self._requests.pop(key, None))

    async def _notify(self, message: Message) -> None:
        if message.get("method") == "notifications/cancelled":
            request, task = self._requests.get(repr(look_up(message, "params.requestId")), ({}, None))
            if task and _version_in(request):  # with no session, hanging up is how a request is cancelled
                task.cancel()
                return
            if task:
                self._loop.call_later(_SECONDS, task.cancel)  # the server owes no answer now
        try:
            async with asyncio.timeout(_SECONDS):
                await self._post(message)
        except (HookbusError, httpx.HTTPError, TimeoutError) as error:
            print(self._explain(error), file=sys.stderr, flush=True)
        if message.get("method") == _INITIALIZED["method"] and self._session.get("Mcp-Session-Id"):
            if self._listener:
                self._listener.cancel()
            self._listener = asyncio.create_task(self._listen())

    async def _request(self, request: Message) -> None:
        try:
            session = self._session
            try:
                answer = await self._post(request)
            except _SessionLostError:
                await self._renew(session)
                answer = await self._post(request)
        except Exception as error:
            await self._fail(request, self._explain(error))
        else:
            await self._deliver(answer_to(request["id"], answer))

    async def _renew(self, lost: dict[str, str]) -> None:
        """A client on stdio knows of no session, so it is up to us to begin another."""
        async with self._renewing:
            if self._session is lost:
                await self._post(self._handshake)
                await self._notify(_INITIALIZED)
                await self._deliver({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"})

    async def _post(self, message: Message) -> Message:
        """The answer, if it is a request. What else the server sends meanwhile is delivered."""
        is_request, position = "method" in message and "id" in message, _StreamPosition()
        headers = self._headers(message)
        async with self._http.stream("POST", self._url, content=encode(message), headers=headers) as response:
            if response.status_code == 404 and "Mcp-Session-Id" in headers:
                raise _SessionLostError("The server has forgotten the session.")
            if not response.is_success:
                error = look_up(parse(await _body(response)), "error")
                if is_request and isinstance(look_up(error, "code"), int):
                    return {"error": error}
                raise HookbusError(_http_failure(response))
            if not is_request:
                return {}
            if message is self._handshake:
                session = response.headers.get("Mcp-Session-Id")
                self._session = {"Mcp-Session-Id": session} if session else {}
            answer = await self._read(response, position)
        answer = answer or await self._resume(position)
        if message is self._handshake and (version := look_up(answer, "result.protocolVersion")):
            self._session["MCP-Protocol-Version"] = _header_value(version)
        return answer

    async def _read(self, response: httpx.Response, position: _StreamPosition) -> Message | None:
        """Returns the answer. None if a stream broke off before it."""
        kind = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        if kind != "text/event-stream":
            if kind == "application/json" and _is_answer(answer := parse(await _body(response))):
                return dict(answer)
            raise HookbusError("It does not answer as an MCP server does. Check the URL's path.")
        with suppress(httpx.TransportError):
            async for data in _events(response, position):
                if _is_answer(message := parse(data)):
                    return dict(message)
                if isinstance(message, dict):
                    await self._deliver(message)
        return None

    async def _resume(self, position: _StreamPosition) -> Message:
        """A request is never sent twice, as its tool may have run. Only its stream is asked for again."""
        fruitless = 0
        while position.event_id and fruitless < _RESUMPTIONS:
            await asyncio.sleep(position.retry_seconds)
            before = position.event_id
            with suppress(httpx.TransportError):
                if answer := await self._get(position):
                    return answer
            fruitless = fruitless + 1 if position.event_id == before else 0
        raise HookbusError("The connection ended before it answered. The tool may have run.")

    async def _listen(self) -> None:
        """For what the server sends of its own accord. It need not offer that."""
        position = _StreamPosition()
        with suppress(HookbusError):
            while True:
                with suppress(httpx.TransportError):
                    await self._get(position)
                await asyncio.sleep(max(position.retry_seconds, 1))

    async def _get(self, position: _StreamPosition) -> Message | None:
        headers = {"Accept": "text/event-stream", **self._session}
        if position.event_id:
            headers["Last-Event-ID"] = position.event_id
        async with self._http.stream("GET", self._url, headers=headers) as response:
            if not response.is_success:
                raise HookbusError(_http_failure(response))
            return await self._read(response, position)

    def _headers(self, message: Message) -> dict[str, str]:
        headers = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}
        if not (version := _version_in(message)):
            return headers if message is self._handshake else headers | self._session
        # With no session, headers repeat parts of the body for the sake of whatever routes the request.
        method, params = message.get("method"), message["params"]
        repeated = {"MCP-Protocol-Version": version, "Mcp-Method": method}
        repeated["Mcp-Name"] = params.get(_NAMED_BY.get(str(method)))
        if method == "tools/call":
            repeated |= _param_headers(self._schema_of(params["name"]), params.get("arguments"))
        return headers | {name: _header_value(value) for name, value in repeated.items() if value is not None}

    async def _deliver(self, message: Message) -> None:
        await self._received.put(encode(message))

    async def _fail(self, request: Message, why: str) -> None:
        print(why, file=sys.stderr, flush=True)
        await self._deliver(answer_to(request["id"], failure(INTERNAL_ERROR, why)))

    def _explain(self, error: Exception) -> str:
        """Names only the host, as the rest of a URL may hold a key."""
        why = describe(error)
        if isinstance(error, (httpx.ConnectError, httpx.ConnectTimeout)):
            why = f"It cannot be reached ({why}). Check the URL and the network."
        elif isinstance(error, httpx.TransportError):
            why = f"The connection broke ({why}). The tool may have run."
        return safe(f"The MCP server at {self._url.netloc.decode()} failed. {why}")

    async def _end(self) -> None:
        if self._requests:
            await asyncio.wait([task for _, task in self._requests.values()], timeout=1)
        await self._received.put(b"")

    async def _close(self) -> None:
        for task in asyncio.all_tasks() - {asyncio.current_task()}:
            task.cancel()
        session, self._session = self._session, {}
        if "Mcp-Session-Id" in session:
            with suppress(httpx.HTTPError):
                await self._http.delete(self._url, headers=session, timeout=2)
        await self._http.aclose()


async def _body(response: httpx.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > LARGEST_MESSAGE:
            raise too_large("server")
    return bytes(body)


async def _events(response: httpx.Response, position: _StreamPosition) -> AsyncIterator[bytes]:
    """The data of each server-sent event."""
    data, event_id = bytearray(), position.event_id
    async for line in _lines(response):
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            data += value + b"\n"
            if len(data) > LARGEST_MESSAGE:
                raise too_large("server")
        elif name == b"id":
            event_id = value.decode("ascii", "ignore")
        elif name == b"retry" and value.isdigit():
            position.retry_seconds = min(int(value[:9]) / 1000, _SECONDS)
        elif not line:
            position.event_id = event_id
            yield bytes(data)
            data.clear()


async def _lines(response: httpx.Response) -> AsyncIterator[bytes]:
    """Not httpx's own lines, which have no limit, and also end at separators that JSON may hold."""
    line, ended_with_return = bytearray(), False
    async for chunk in response.aiter_bytes():
        *ends, rest = re.split(rb"\r\n?|\n", chunk.removeprefix(b"\n") if ended_with_return else chunk)
        for end in ends:
            yield bytes(line + end)
            line.clear()
        line += rest
        ended_with_return = chunk.endswith(b"\r")
        if len(line) > LARGEST_MESSAGE:
            raise too_large("server")


def _is_answer(message: object) -> bool:
    return (
        isinstance(message, dict) and "method" not in message and bool(message.keys() & {"result", "error"})
    )


def _version_in(message: Message) -> object:
    return look_up(look_up(message, "params._meta"), VERSION)


def _param_headers(schema: object, arguments: object) -> dict[str, Any]:
    """The arguments that the tool's schema wants repeated in headers."""
    found: dict[str, Any] = {}
    members = look_up(schema, "properties")
    if isinstance(members, dict) and isinstance(arguments, dict):
        for name in members.keys() & arguments.keys():
            header, value = look_up(members[name], "x-mcp-header"), arguments[name]
            if isinstance(header, str) and isinstance(value, (str, int, float)):
                found[f"Mcp-Param-{header}"] = value
            found |= _param_headers(members[name], value)
    return found


def _header_value(value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if text.isascii() and text.isprintable() and text == text.strip() and not text.startswith("=?base64?"):
        return text
    return f"=?base64?{base64.b64encode(text.encode(errors='replace')).decode()}?="


def _http_failure(response: httpx.Response) -> str:
    if response.status_code in (401, 403):
        remedy = " Check the credentials in --header."
    elif response.is_redirect:
        target = response.url.join(response.headers.get("Location", "")).copy_with(query=None, userinfo=b"")
        remedy = f" Credentials are not sent on to another address. If you trust it, give --remote {target}"
    else:
        remedy = " Check the URL's path." if response.status_code in (404, 405) else ""
    return f"It answered HTTP {response.status_code}.{remedy}"
