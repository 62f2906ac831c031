"""Posts JSON to a URL, signed as the Standard Webhooks specification says. Standard library only."""

from __future__ import annotations

import hmac
import http.client
import io
import os
import socket
import ssl
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from hookbus.errors import ConfigError, HookbusError
from hookbus.text.printable import to_json

REPLY_BYTES = 64 * 1024
_IDLE_CONNECTIONS = 16
_IDLE_SECONDS = 30.0  # past this, a firewall on the way may have dropped the connection without a word


class WebhookError(HookbusError):
    """A post was not taken. The message names the host alone, as a URL's path is often a secret."""


def secret_from(variable: str) -> bytes:
    """The signing key in an environment variable: base64 after `whsec_`, else the text itself."""
    if not (text := os.environ.get(variable, "").strip()):
        raise ConfigError(f"The variable {variable!r} is not set. Put the webhook's signing secret in it.")
    if not text.startswith("whsec_"):
        return os.fsencode(text)
    with suppress(ValueError):
        if key := b64decode(text.removeprefix("whsec_").rstrip("=") + "=="):
            return key
    raise ConfigError(f"The secret in {variable!r} starts with whsec_, so the rest must be base64.")


def signature(secret: bytes, message_id: str, timestamp: int, body: bytes) -> str:
    digest = hmac.digest(secret, f"{message_id}.{timestamp}.".encode() + body, "sha256")
    return f"v1,{b64encode(digest).decode()}"


class Endpoint:
    """One URL, with its connections kept open. Safe across threads. It follows no redirect."""

    def __init__(self, url: str, secret: bytes | None = None) -> None:
        try:
            parts = urlsplit(url)
            port, host = parts.port, (parts.hostname or "").encode("idna").decode()
        except (ValueError, TypeError, AttributeError):
            host = ""
        if not host or not host.isprintable() or " " in host or parts.scheme not in ("http", "https"):
            raise ConfigError("url must be a web address, such as https://hooks.example.com/check.")
        if parts.username or parts.password:
            raise ConfigError("url cannot hold a user or password. Have the receiver check the signature.")
        self._where = parts.netloc
        self._host, self._port = host, port or (443 if parts.scheme == "https" else 80)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target = quote(target, safe="%/?&=:@!$'()*+,;[]")
        self._tls = ssl.create_default_context() if parts.scheme == "https" else None
        self._secret = secret
        self._idle: list[tuple[http.client.HTTPConnection, float]] = []

    def post(self, message_id: str, payload: Any, timeout: float) -> bytes:
        """The body of a 2xx reply, within `timeout` seconds in all. Send a repeat with the same id."""
        deadline, body, sent_at = time.monotonic() + timeout, to_json(payload).encode(), int(time.time())
        headers = {
            "content-type": "application/json",
            "user-agent": "hookbus",
            "webhook-id": message_id,
            "webhook-timestamp": str(sent_at),
        }
        if self._secret:
            headers["webhook-signature"] = signature(self._secret, message_id, sent_at, body)
        try:
            if idle := self._idle_connection():
                with suppress(ConnectionError, ssl.SSLEOFError):  # the receiver closed it meanwhile
                    return self._exchange(idle, body, headers, deadline)
            return self._exchange(self._new_connection(deadline), body, headers, deadline)
        except TimeoutError:
            raise self._error(f"did not answer within {timeout:g} s") from None
        except OSError as error:
            raise self._error(f"cannot be reached: {str(error.strerror or error).rstrip('.')}") from None
        except http.client.HTTPException:
            raise self._error("sent a broken reply") from None

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection, _ in idle:
            connection.close()

    def _idle_connection(self) -> http.client.HTTPConnection | None:
        with suppress(IndexError):
            while True:
                connection, last_used = self._idle.pop()
                if time.monotonic() - last_used < _IDLE_SECONDS:
                    return connection
                connection.close()
        return None

    def _new_connection(self, deadline: float) -> http.client.HTTPConnection:
        if self._tls is None:
            return http.client.HTTPConnection(self._host, self._port, _left(deadline))
        return http.client.HTTPSConnection(self._host, self._port, timeout=_left(deadline), context=self._tls)

    def _exchange(
        self, connection: http.client.HTTPConnection, body: bytes, headers: dict[str, str], deadline: float
    ) -> bytes:
        try:
            if connection.sock is None:
                connection.connect()
            connection.sock.settimeout(_left(deadline))
            connection.response_class = lambda sock, **options: http.client.HTTPResponse(  # type: ignore[assignment]
                _ReplyStream(sock, deadline),  # type: ignore[arg-type]
                **options,
            )
            connection.request("POST", self._target, body, headers)
            with connection.getresponse() as response:
                reply = self._read(response)
        except BaseException:
            connection.close()
            raise
        if connection.sock is not None and len(self._idle) < _IDLE_CONNECTIONS:
            self._idle.append((connection, time.monotonic()))
        else:
            connection.close()
        return reply

    def _read(self, response: http.client.HTTPResponse) -> bytes:
        if not 200 <= response.status < 300:
            raise self._error(f"answered with status {response.status}")
        reply = response.read(REPLY_BYTES + 1)
        if len(reply) > REPLY_BYTES:
            raise self._error(f"answered with more than {REPLY_BYTES // 1024} KiB")
        if response.length:  # a reply that was cut short could pass for an empty one
            raise http.client.IncompleteRead(reply)
        return reply

    def _error(self, what: str) -> WebhookError:
        return WebhookError(f"The webhook at {self._where} {what}. Check the receiver, and the url.")


class _ReplyStream(io.RawIOBase):
    """Stands in for a socket, whose own timeout starts anew with every byte of a trickling reply."""

    def __init__(self, connection: socket.socket, deadline: float) -> None:
        self._connection, self._deadline = connection, deadline
        self._stream = connection.makefile("rb", buffering=0)

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        self._connection.settimeout(_left(self._deadline))
        return self._stream.readinto(buffer)

    def close(self) -> None:
        self._stream.close()
        super().close()


def _left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
