"""The HTTP/1.1 client of producers, the command hook and webhooks.

The libraries time each read anew, so none can keep a deadline against a reply that trickles in, and
importing one takes longer than the whole command hook. docs/architecture.md has the figures.
"""

from __future__ import annotations

import os
from time import monotonic

from hookbus import __version__
from hookbus.errors import ConfigError, SetupError
from hookbus.network.proxies import PROXY_VARIABLES, Proxy, proxy_for
from hookbus.network.sockets import (
    CA_VARIABLES,
    Socket,
    connect_tcp,
    start_tls,
    tls_context,
    tls_problem,
    wait_until,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from ssl import SSLContext

USER_AGENT = f"hookbus/{__version__}"
VARIABLES = (*PROXY_VARIABLES, *CA_VARIABLES)  # all that a `Server` reads from its `environ`
IDLE_SECONDS = 30.0  # past this, a firewall on the way may have dropped a connection without a word

_LONGEST_HEAD = 65_536
_UNTIL_CLOSED = 1 << 62


class TlsError(SetupError):
    """One side refused the other's TLS. The caller adds how its user names a private authority."""


class TooLongError(ValueError):
    """A response's body is past the caller's limit."""


class Server:
    """An HTTP server and the way to it. `url` is ASCII, and any path in it goes before each request's."""

    def __init__(self, url: str, ca_file: str | None = None, environ: Mapping[str, str] = os.environ) -> None:
        scheme, _, rest = url.rstrip("/").partition("://")
        self.scheme = scheme.lower()
        self.authority, slash, prefix = rest.partition("/")
        host, colon, port = self.authority.rpartition(":")
        if not colon or "]" in port:
            host, port = self.authority, "443" if self.scheme == "https" else "80"
        is_plain = is_one_word(url) and not any(mark in url for mark in "?#") and "@" not in self.authority
        if not (
            is_plain and self.scheme in ("http", "https") and host and port.isdigit() and int(port) < 65536
        ):
            # The address is not repeated, as a wrong one may hold a password.
            raise ConfigError("The address is wrong. Write http://HOST:PORT or https://HOST:PORT.")
        self.host, self.port, self.prefix = host.strip("[]"), int(port), slash + prefix
        self.url = f"{self.scheme}://{self.authority}{self.prefix}"
        self._ca_file = ca_file
        self._tls: SSLContext | None = None
        self._environ = {name: environ[name] for name in VARIABLES if name in environ}
        self.proxy: Proxy | None = None  # known once a connection has been tried

    @property
    def tls(self) -> SSLContext | None:
        if self._tls is None and self.scheme == "https":
            self._tls = tls_context(self._ca_file, self._environ)
        return self._tls

    @property
    def keeps_connections(self) -> bool:
        """With no tunnel, some proxies read only a connection's first request. The next would be passed on
        unread, with the proxy's password in it."""
        return not self.proxy or self.scheme == "https"

    def connect(self, deadline: float, read_timeout: float) -> Socket:
        """A socket that leads to the server, through any proxy. TLS is not started yet."""
        proxy = self.proxy = proxy_for(self.scheme, self.host, self.port, self._environ)
        connection = connect_tcp(proxy.node if proxy else (self.host, self.port), deadline, read_timeout)
        if proxy and self.scheme == "https":
            try:
                self._open_tunnel(connection, proxy, deadline)
            except BaseException:
                connection.close()
                raise
        return connection

    def request(self, method: str, path: str, headers: Mapping[str, str], body: bytes) -> bytes:
        """A request's bytes, for a socket that `connect` gave."""
        headers = {**headers, "Content-Length": str(len(body))}
        if self.proxy and not self.keeps_connections:
            headers |= {**self.proxy.headers, "Connection": "close"}
            return _head(method, self.url + path, self.authority, headers) + body
        return _head(method, self.prefix + path, self.authority, headers) + body

    def check(self, status: int) -> None:
        """Raise if this is the proxy's demand for credentials."""
        if status == 407 and self.proxy:
            raise self.proxy.refusal(status, self.authority)

    def explain(self, error: BaseException) -> BaseException:
        """A `TlsError` for a refusal of TLS, so that it is not taken for an outage. Else the error itself."""
        if problem := tls_problem(error):
            return TlsError(f"TLS with {self.authority} failed: {problem}.")
        return error

    def _open_tunnel(self, connection: Socket, proxy: Proxy, deadline: float) -> None:
        target = f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
        connection.sendall(_head("CONNECT", target, target, proxy.headers))
        response = ResponseParser()
        while not response.status:
            wait_until(connection, deadline)
            response.feed(connection.recv(65_536))
        if not 200 <= response.status < 300:
            raise proxy.refusal(response.status, target)


class HttpConnection:
    """A blocking connection for one caller at a time. It connects when needed, and stays open."""

    def __init__(self, server: Server, read_timeout: float = float("inf")) -> None:
        """After `read_timeout` seconds without a byte, a request is given up before its deadline."""
        self._server, self._read_timeout = server, read_timeout
        self._socket: Socket | None = None
        self._last_used = 0.0
        self.response: ResponseParser | None = None  # the latest, as far as it came; None if nothing was sent

    @property
    def is_open(self) -> bool:
        return self._socket is not None and monotonic() - self._last_used < IDLE_SECONDS

    def request(
        self, method: str, path: str, headers: Mapping[str, str], body: bytes, deadline: float, limit: int
    ) -> tuple[int, bytes]:
        """The response's status and its body, of at most `limit` bytes.

        Raises OSError for an outage, SetupError for a refusal by TLS or the proxy, and ValueError for
        an answer that is not HTTP.
        """
        self.response = None
        try:
            connection = self._socket if self._socket and self.is_open else self._connect(deadline)
            response = self.response = ResponseParser()
            try:
                wait_until(connection, deadline)
                connection.sendall(self._server.request(method, path, headers, body))
            except ConnectionError:
                pass  # a refusal can come before the whole body is sent
            received = bytearray()
            while not response.is_complete:
                wait_until(connection, deadline, self._read_timeout)
                received += response.feed(_receive(connection, response))
                if len(received) > limit:
                    raise TooLongError
        except BaseException as error:
            self.close()  # so that no later request reads this one's response
            raise self._server.explain(error) from None
        self._last_used = monotonic()
        if not (response.leaves_connection_usable and self._server.keeps_connections):
            self.close()
        self._server.check(response.status)
        return response.status, bytes(received)

    def close(self) -> None:
        if connection := self._socket:
            self._socket = None
            connection.close()

    def _connect(self, deadline: float) -> Socket:
        self.close()
        server, tls = self._server, self._server.tls
        self._socket = server.connect(deadline, self._read_timeout)
        if tls:
            self._socket = start_tls(
                self._socket, tls, server.host, min(deadline, monotonic() + self._read_timeout)
            )
        return self._socket


class ResponseParser:
    """Reads one response piece by piece, for blocking sockets and event loops alike.

    Raises ValueError for what is not HTTP, and ConnectionError for a response that is cut short.
    """

    def __init__(self) -> None:
        self.status = 0  # until the head is whole
        self.headers: dict[bytes, bytes] = {}  # in lower case
        self.is_complete = False
        self._keeps_alive = self._is_chunked = self._in_trailers = False
        self._unread = b""
        self._left = 0  # of the body, or of the chunk

    @property
    def leaves_connection_usable(self) -> bool:
        return self.is_complete and self._keeps_alive and not self._unread

    @property
    def is_refusal(self) -> bool:
        """It counts even if cut short: a server may reset a request that it refused unread."""
        return self.status >= 400

    def feed(self, data: bytes) -> bytes:
        """The part of the body that is in these bytes. No bytes means that the connection has closed."""
        if not data:
            if self._left < _UNTIL_CLOSED // 2 and not self.is_refusal:
                raise ConnectionError("it closed the connection")
            self.is_complete, self._keeps_alive = True, False
            return b""
        self._unread += data
        while not self.status:
            if not self._read_head():
                return b""
        if self._is_chunked:
            return self._read_chunks()
        body, self._unread = self._unread[: self._left], self._unread[self._left :]
        self._left -= len(body)
        self.is_complete = not self._left
        return body

    def _read_head(self) -> bool:
        head, blank_line, rest = self._unread.partition(b"\r\n\r\n")
        if not b"HTTP/1.".startswith(self._unread[:7]) or len(head) > _LONGEST_HEAD:
            raise ValueError("not HTTP")
        if not blank_line:
            return False
        self._unread = rest
        first, *lines = head.lower().split(b"\r\n")
        if (status := int(first[9:12])) < 200:  # such as 100 Continue: the real response follows
            return True
        for line in lines:
            name, _, value = line.partition(b":")
            self.headers[name] = value.strip()
        self._is_chunked = b"chunked" in self.headers.get(b"transfer-encoding", b"")
        has_length = not self._is_chunked and status not in (204, 304)
        self._left = _size(self.headers.get(b"content-length"), 10) if has_length else 0
        is_closing = b"close" in self.headers.get(b"connection", b"") or self._left == _UNTIL_CLOSED
        self.status, self._keeps_alive = status, first.startswith(b"http/1.1") and not is_closing
        return True

    def _read_chunks(self) -> bytes:
        unread, at, parts = self._unread, 0, []
        while at < len(unread) and not self.is_complete:
            if self._left:
                parts.append(part := unread[at : at + self._left])
                at, self._left = at + len(part), self._left - len(part)
            elif (end := unread.find(b"\r\n", at)) >= 0:
                line, at = unread[at:end], end + 2
                if self._in_trailers:
                    self.is_complete = not line
                elif line:  # an empty one ends a chunk
                    self._left = _size(line.partition(b";")[0], 16)
                    self._in_trailers = not self._left
            elif len(unread) - at > _LONGEST_HEAD:
                raise ValueError("not a chunk")
            else:
                break
        self._unread = unread[at:]
        return b"".join(parts)


def _receive(connection: Socket, response: ResponseParser) -> bytes:
    try:
        return connection.recv(65_536)
    except ConnectionError:
        if response.is_refusal:
            return b""
        raise


def _size(text: bytes | None, base: int) -> int:
    if text is None:
        return _UNTIL_CLOSED
    if not 0 <= (size := int(text, base)) < _UNTIL_CLOSED // 2:
        raise ValueError("not a size")
    return size


def is_one_word(text: str) -> bool:
    """Whether the text can stand in a request's first line, or as a token in a header."""
    return text.isascii() and text.isprintable() and " " not in text


def _head(method: str, target: str, host: str, headers: Mapping[str, str]) -> bytes:
    lines = "".join([f"{name}: {value}\r\n" for name, value in headers.items()])
    return f"{method} {target} HTTP/1.1\r\nHost: {host}\r\nUser-Agent: {USER_AGENT}\r\n{lines}\r\n".encode()
