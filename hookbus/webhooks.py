"""Posts JSON to a URL, signed as the Standard Webhooks specification says."""

from __future__ import annotations

import hmac
import os
import time
from base64 import b64decode, b64encode
from contextlib import suppress
from typing import Any
from urllib.parse import quote, urlsplit

from hookbus.errors import ConfigError, HookbusError, SetupError
from hookbus.network.http import HttpConnection, Server, TlsError, TooLongError
from hookbus.text.printable import to_json

REPLY_BYTES = 64 * 1024
_IDLE_CONNECTIONS = 16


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
            authority = parts.netloc.rpartition("@")[2].encode("idna").decode()
            self._server = Server(f"{parts.scheme}://{authority}")
        except (ValueError, TypeError, AttributeError):
            raise ConfigError("url must be a web address, such as https://hooks.example.com/check.") from None
        if parts.username or parts.password:
            raise ConfigError("url cannot hold a user or password. Have the receiver check the signature.")
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        self._target, self._secret = quote(target, safe="%/?&=:@!$'()*+,;[]"), secret
        self._idle: list[HttpConnection] = []

    def post(self, message_id: str, payload: Any, timeout: float) -> bytes:
        """The body of a 2xx reply, within `timeout` seconds in all. Send a repeat with the same id."""
        deadline, body, sent_at = time.monotonic() + timeout, to_json(payload).encode(), int(time.time())
        headers = {
            "content-type": "application/json",
            "webhook-id": message_id,
            "webhook-timestamp": str(sent_at),
        }
        if self._secret:
            headers["webhook-signature"] = signature(self._secret, message_id, sent_at, body)
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = HttpConnection(self._server)
        try:
            status, reply = self._request(connection, headers, body, deadline)
        except (OSError, ValueError, SetupError) as error:
            has_begun = bool(connection.response and connection.response.status)
            raise self._error(_what_happened(error, has_begun, timeout)) from None
        self._idle.append(connection) if len(self._idle) < _IDLE_CONNECTIONS else connection.close()
        if not 200 <= status < 300:
            raise self._error(f"answered with status {status}")
        return reply

    def close(self) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            connection.close()

    def _request(
        self, connection: HttpConnection, headers: dict[str, str], body: bytes, deadline: float
    ) -> tuple[int, bytes]:
        if connection.is_open:
            try:
                return connection.request("POST", self._target, headers, body, deadline, REPLY_BYTES)
            except OSError as error:  # the receiver may have closed it meanwhile
                if isinstance(error, TimeoutError) or (connection.response and connection.response.status):
                    raise
        return connection.request("POST", self._target, headers, body, deadline, REPLY_BYTES)

    def _error(self, what: str) -> WebhookError:
        way = f" (through {self._server.proxy})" if self._server.proxy else ""
        return WebhookError(
            f"The webhook at {self._server.authority}{way} {what}. Check the receiver, and the url."
        )


def _what_happened(error: Exception, has_begun: bool, timeout: float) -> str:
    match error:
        case TimeoutError():
            return f"did not answer within {timeout:g} s"
        case TooLongError():
            return f"answered with more than {REPLY_BYTES // 1024} KiB"
        case TlsError():
            return f"cannot be used. {error} For a private authority, set SSL_CERT_FILE"
        case SetupError():
            return f"cannot be used. {str(error).rstrip('.')}"
        case ConnectionError(errno=None) if not has_begun:
            return "gave no reply, only a closed connection"
        case OSError() if not has_begun:
            return f"cannot be reached: {str(error.strerror or error).rstrip('.')}"
    return "sent a broken reply"
