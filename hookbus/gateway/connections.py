"""Bounds on what a connection may hold before any token is seen.

uvicorn's fast protocol has no limit on a request's head or on its time, loses the body of a request that
offers HTTP/2, and resets a caller that it answers early. So it is wrapped, through asyncio's interfaces
for protocols and transports alone. docs/gateway.md gives the cost.
"""

from __future__ import annotations

import asyncio
import re
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from time import monotonic
from typing import Any, ClassVar, cast

import structlog
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser, parse_url
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hookbus.gateway.quiet_log import QuietLog
from hookbus.gateway.responses import HttpError, error_response

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection, so that they close it first
MOST_HEAD_BYTES = 65_536
MOST_CONNECTIONS = 10_000

_OTHER_FILES = 1000  # for Redis's connections, and for callers that are being refused
_LINGER_SECONDS = 1  # for a caller to read its refusal, before closing resets the connection
_LOG = QuietLog()
_UPGRADE_HEADER = re.compile(rb"\r\nupgrade *:[^\r]*", re.IGNORECASE)
_NOT_HTTP = "That is no HTTP/1.1 request. If the client speaks TLS, give the gateway --tls-cert."
_LARGE_HEAD = f"The request's headers are over {MOST_HEAD_BYTES >> 10} KiB."

log = structlog.get_logger()


@cache
def most_connections() -> int:
    """The first call raises the process's limit on open files, which many systems start at 1,024."""
    files = wanted = MOST_CONNECTIONS + _OTHER_FILES
    with suppress(ImportError, OSError, ValueError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < wanted:
            files, highest = soft, wanted if hard < 0 else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (highest, hard))
            files = highest
    return files - min(files // 4, _OTHER_FILES)


class BoundedProtocol(asyncio.Protocol):
    """Parses each request first, and passes on to uvicorn's protocol those that keep to the bounds.

    The server calls `check_pace` on each connection, so no request pays for a timer of its own.
    """

    connections: ClassVar[set[BoundedProtocol]]  # the open ones; each server's subclass has its own

    def __init__(self, **arguments: Any) -> None:
        self._uvicorn = HttpToolsProtocol(**arguments)
        self._parser = self._new_parser()
        self._headers: list[bytes] = []
        self._to_pass: list[bytes] = []  # to uvicorn, once all that has come is parsed
        self._requests = 0  # that have arrived whole
        self._head_bytes: int | None = 0  # None while a body arrives
        self._waiting_since: float | None = monotonic()  # for a request to arrive whole
        self._stalled: tuple[int, float] | None = None  # how much is unsent, and since when
        self._close_at: float | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._output = _Output(self._transport)
        self._uvicorn.connection_made(cast(asyncio.Transport, self._output))
        self.connections.add(self)
        if len(self.connections) > (most := most_connections()):
            cause = "" if most == MOST_CONNECTIONS else ", all that its limit on open files allows"
            remedy = "Run more gateways." if most == MOST_CONNECTIONS else "Raise that limit (ulimit -n)."
            problem = f"The gateway has {most:,} connections{cause}. {remedy}"
            _LOG.write(log.error, "Refused a connection", error=problem)
            self._refuse(429, problem)

    def connection_lost(self, error: Exception | None) -> None:
        self.connections.discard(self)
        self._uvicorn.connection_lost(error)
        del self._parser  # it refers back to this object

    def pause_writing(self) -> None:
        self._uvicorn.pause_writing()

    def resume_writing(self) -> None:
        self._uvicorn.resume_writing()

    def data_received(self, data: bytes) -> None:
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        while data and not self._output.is_muted:
            try:
                self._parser.feed_data(data)
                break
            except HttpParserError:
                self._refuse(400, _NOT_HTTP)
            except HttpParserUpgrade as upgrade:
                # Java's client offers HTTP/2 with each request. Parse the request again, without the offer.
                self._parser = self._new_parser()
                data = _UPGRADE_HEADER.sub(b"", self._head) + data[upgrade.args[0] :]
        if (self._head_bytes or 0) > MOST_HEAD_BYTES:
            self._refuse(431, _LARGE_HEAD)
        if self._to_pass and not self._output.is_muted:
            data, self._to_pass = b"".join(self._to_pass), []
            self._uvicorn.data_received(data)

    def check_pace(self, now: float, patience: float) -> None:
        """Drop a caller that sends its request, or takes its answer, too slowly."""
        unsent = self._transport.get_write_buffer_size()
        if self._stalled is None or self._stalled[0] != unsent:
            self._stalled = (unsent, now) if unsent else None
        elif now - self._stalled[1] > patience:
            self._transport.abort()
        if self._close_at and now > self._close_at:
            self._transport.close()
        elif self._waiting_since and self._output.responses < self._requests:
            self._waiting_since = now  # a pipelined request is not read until those before it are answered
        elif self._waiting_since and now - self._waiting_since > patience:
            self._refuse(408, f"The request did not arrive whole in {patience:g} s. See --read-timeout.")

    def stop_lingering(self) -> None:
        """The server is stopping, and waits for no caller that has had its answer."""
        self._output.delays_close = False
        if self._output.is_muted or self._output.was_closed:
            self._transport.close()

    # The parser calls these, in this order. An error in one of them stops it.

    def on_message_begin(self) -> None:
        self._url, self._headers, self._is_chunked = b"", [], False
        self._waiting_since, self._close_at = self._waiting_since or monotonic(), None
        self._to_pass.append(b"")  # stops uvicorn's timer for idle connections

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers += name, b":", value, b"\r\n"

    def on_headers_complete(self) -> None:
        parser, self._head_bytes = self._parser, None
        method, version = parser.get_method(), parser.get_http_version().encode()
        self._head = b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._url, version, b"".join(self._headers))
        if len(self._head) > MOST_HEAD_BYTES:
            self._refuse(431, _LARGE_HEAD)
            raise ValueError("the head is too large")
        if method == b"CONNECT" or not parse_url(self._url).path.isascii():
            raise ValueError("not a path")  # uvicorn would refuse it in plain text
        if not parser.should_upgrade():
            self._to_pass.append(self._head)
            self._output.delays_close = version == b"1.0" or not parser.should_keep_alive()

    def on_chunk_header(self) -> None:
        self._is_chunked, self._head_bytes = True, 0  # what follows the last chunk is headers again

    def on_body(self, part: bytes) -> None:
        self._head_bytes = None
        self._to_pass.append(b"%x\r\n%b\r\n" % (len(part), part) if self._is_chunked else part)

    def on_message_complete(self) -> None:
        if self._parser.should_upgrade():
            return
        if self._is_chunked:
            self._to_pass.append(b"0\r\n\r\n")
        self._requests += 1
        self._head_bytes, self._waiting_since = 0, None
        if self._output.responses == self._requests:  # it was answered early, so uvicorn has no timer running
            self._close_at = monotonic() + KEEP_ALIVE_SECONDS
            if self._output.delays_close:
                self._transport.close()
        self._output.delays_close = False

    def _new_parser(self) -> HttpRequestParser:
        parser = HttpRequestParser(self)
        parser.set_dangerous_leniencies(lenient_data_after_close=True)  # ignore it, as uvicorn does
        return parser

    def _refuse(self, code: int, error: str) -> None:
        """Answer, unless uvicorn has answered this request already. Then pass on nothing, either way."""
        if self._output.is_muted or self._transport.is_closing():
            return
        if self._output.responses <= self._requests:
            answer = error_response(HttpError(code, error, {"connection": "close"}), blocks=True)
            status = f"HTTP/1.1 {code} {HTTPStatus(code).phrase}".encode()
            headers = map(b": ".join, answer.raw_headers)
            self._transport.write(b"\r\n".join([status, *headers, b"", answer.body]))
        self._output.is_muted, self._close_at = True, monotonic() + _LINGER_SECONDS
        if self._transport.can_write_eof():
            self._transport.write_eof()


class _Output:
    """The transport that uvicorn is given."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.responses = 0  # that uvicorn has begun
        self.is_muted = False  # the connection was refused
        self.delays_close = False  # to close with a body unread would reset the caller, and lose its answer
        self.was_closed = False  # by uvicorn, whether or not that was delayed
        self.is_closing = transport.is_closing
        self._transport, self._loop, self._head = transport, asyncio.get_running_loop(), b""

    def write(self, data: bytes) -> None:
        """A response's head waits for its body. Sent apart, they would wake the caller twice."""
        if not self._head and data.startswith(b"HTTP/1.1 ") and not data.startswith(b"HTTP/1.1 100"):
            self.responses += 1
            self._head = data
            self._loop.call_soon(self._flush)  # there may be no body
        else:
            self._flush(data)

    def close(self) -> None:
        self._flush()
        self.was_closed = True
        if not self.delays_close:
            self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def _flush(self, body: bytes = b"") -> None:
        data, self._head = self._head + body, b""
        if data and not self.is_muted and not self.is_closing():
            self._transport.write(data)
