"""Bounds on what a connection may hold before any token is seen.

uvicorn's quick protocol has no limit on a request's head or on its time, loses the body of a request that
offers HTTP/2, and resets a caller that it answers early. docs/gateway.md compares it with the slow one.
"""

from __future__ import annotations

import asyncio
from contextlib import suppress
from functools import cache
from http import HTTPStatus
from itertools import chain
from time import monotonic
from typing import Any, cast

import structlog
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from hookbus.gateway.answers import Refusal, refusal_answer
from hookbus.gateway.quiet_log import QuietLog

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection, so that they close it first
MOST_HEAD_BYTES = 65_536
MOST_CONNECTIONS = 10_000

_OTHER_FILES = 1000  # for Redis's connections, and for callers that are being refused
_LINGER_SECONDS = 1
_LOG = QuietLog()
_NOT_HTTP = "That is no HTTP/1.1 request. If the client speaks TLS, give the gateway --tls-cert."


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


class Connection(HttpToolsProtocol):
    """The server calls `check_pace` on each connection, so no request pays for a timer of its own."""

    _waiting_since: float | None = None  # for a request to arrive whole; None while one is being answered
    _is_idle = False
    _head_bytes: int | None = 0  # None while a body arrives
    _stalled: tuple[int, float] | None = None  # how much is unsent, and since when

    _is_last = False  # the request now arriving asked for the connection to be closed
    _refused_at: float | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._waiting_since = monotonic()
        if len(self.connections) > (most := most_connections()):
            cause = "" if most == MOST_CONNECTIONS else ", all that its limit on open files allows"
            remedy = "Run more gateways." if most == MOST_CONNECTIONS else "Raise that limit (ulimit -n)."
            problem = f"The gateway has {most:,} connections{cause}. {remedy}"
            _LOG.write(log.error, "Refused a connection", error=problem)
            self._refuse(429, problem)

    def data_received(self, data: bytes) -> None:
        if self._refused_at is not None:
            return
        if self._is_idle:
            self._waiting_since, self._is_idle = monotonic(), False
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        self._unset_keepalive_if_required()
        while data:
            data = self._parse(data)
        if (self._head_bytes or 0) > MOST_HEAD_BYTES:
            self._refuse_head()

    def on_headers_complete(self) -> None:
        may_be_large, self._head_bytes = (self._head_bytes or 0) > MOST_HEAD_BYTES, None
        if may_be_large and len(self.url) + sum(map(len, chain(*self.headers))) > MOST_HEAD_BYTES:
            self._refuse_head()
            raise ValueError("the head is too large")  # stops the parser
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        # To close with a body still unread would reset the caller, who would never see an early answer.
        self._is_last, self.cycle.keep_alive = not self.cycle.keep_alive, True
        if self.scope["method"] == "POST":
            self.cycle.transport = cast(asyncio.Transport, _OneWrite(self.transport))

    def on_chunk_header(self) -> None:
        self._head_bytes = 0  # what follows the last chunk is headers again

    def on_body(self, body: bytes) -> None:
        self._head_bytes = None
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._head_bytes = 0
        self._waiting_since, self._is_idle = None, self.cycle.response_complete
        self.cycle.keep_alive &= not self._is_last
        if self._is_idle:  # it was refused before all of it had come
            if self._is_last:
                self.transport.close()
            self.on_response_complete()
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._is_idle = self._waiting_since is None and not self.pipeline
        super().on_response_complete()

    def check_pace(self, now: float, patience: float) -> None:
        """Drop a caller that sends its request, or takes its answer, too slowly."""
        unsent = self.transport.get_write_buffer_size()
        if self._stalled is None or self._stalled[0] != unsent:
            self._stalled = (unsent, now) if unsent else None
        elif now - self._stalled[1] > patience:
            self.transport.abort()
        if self._refused_at is not None:
            if now - self._refused_at > _LINGER_SECONDS:
                self.transport.close()
        elif self._waiting_since is not None and now - self._waiting_since > patience:
            self._refuse(408, f"The request did not arrive whole in {patience:g} s. See --read-timeout.")

    def _parse(self, data: bytes) -> bytes:
        """Returns what is to be parsed anew."""
        try:
            self.parser.feed_data(data)
        except HttpParserError:
            self._refuse(400, _NOT_HTTP)
        except HttpParserUpgrade as upgrade:
            # Java's client offers HTTP/2 with each request, and uvicorn would lose that request's body.
            if (method := self.parser.get_method()) != b"CONNECT":
                headers = (b": ".join(header) for header in self.headers if header[0] != b"upgrade")
                self.parser = HttpRequestParser(self)
                return b"\r\n".join(
                    [b"%b %b HTTP/1.1" % (method, self.url), *headers, b"", data[upgrade.args[0] :]]
                )
            self._refuse(400, _NOT_HTTP)
        return b""

    def _refuse_head(self) -> None:
        self._refuse(431, f"The request's headers are over {MOST_HEAD_BYTES >> 10} KiB.")

    def _refuse(self, code: int, error: str) -> None:
        """Answer and stop reading. The caller has a moment to read that, before the close resets it."""
        if self.transport.is_closing() or self._refused_at is not None:
            return
        cycle = self.cycle
        if cycle is None or not cycle.response_started or (cycle.response_complete and not cycle.more_body):
            answer = refusal_answer(Refusal(code, error, {"connection": "close"}), blocks=True)
            lines = [
                f"HTTP/1.1 {code} {HTTPStatus(code).phrase}".encode(),
                *map(b": ".join, answer.raw_headers),
            ]
            self.transport.write(b"\r\n".join([*lines, b"", answer.body]))
        if cycle is not None:
            cycle.disconnected = True
        self._refused_at = monotonic()
        if self.transport.can_write_eof():
            self.transport.write_eof()


class _OneWrite:
    """Sends a response's head together with its body. Apart, they would wake the caller twice."""

    __slots__ = ("_head", "_transport")

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._head: bytes | None = None

    def write(self, data: bytes) -> None:
        if self._head is None and data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(self._head + data if self._head else data)
            self._head = self._head and b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
