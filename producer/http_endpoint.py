"""A gateway as a producer sees it: its URL, the token, and the words for what goes wrong on the way."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, quote, urlsplit

from hookbus.errors import AccessError, ConfigError, HookbusError, UnavailableError
from hookbus.producer.http_asks import EXCHANGE_PATH, Ask, pack_asks
from hookbus.producer.transport import ExpiredError, RefusedError

if TYPE_CHECKING:
    from ssl import SSLContext

PATIENCE = 3.0  # seconds without a byte, after which a link counts as silent; a gateway beats twice a second
IDLE_SECONDS = 30.0  # a connection is not trusted after this, as something on the way may have dropped it
SMALL_BYTES = 65_536  # any gateway or proxy takes a request of this size

_FORM = "Write the gateway's URL as https://HOST:PORT, and give the token apart from it."


class Endpoint:
    def __init__(self, url: str, token: str | None) -> None:
        try:
            parts = urlsplit(url)
            authority = parts.netloc.encode("idna").decode()
            self.node = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            raise ConfigError(_FORM) from None
        if not self.node[0] or "@" in authority or not _is_one_word(authority):
            raise ConfigError(_FORM)
        options = dict(parse_qsl(parts.query))
        if options.keys() - ({"ssl_ca_certs"} if parts.scheme == "https" else set()):
            raise ConfigError("A gateway's URL takes one option, ssl_ca_certs, and only with https.")
        token = (os.environ.get("HOOKBUS_TOKEN", "") if token is None else token).strip()
        if not _is_one_word(token):
            raise ConfigError("The token is malformed. Give it just as `hookbus token create` printed it.")
        prefix = quote(parts.path.rstrip("/"), safe="/%")
        self.url = f"{parts.scheme}://{authority}{prefix}"
        self.tls = _tls(options.get("ssl_ca_certs")) if parts.scheme == "https" else None
        self.was_reached = False
        lines = [
            f"POST {prefix}{EXCHANGE_PATH} HTTP/1.1",
            f"Host: {authority}",
            "User-Agent: hookbus",
            "Content-Type: application/msgpack",
            "Accept: application/msgpack",
            "Accept-Encoding: identity",
            *([f"Authorization: Bearer {token}"] if token else []),
        ]
        self._head = "\r\n".join(lines).encode()

    def request(self, asks: Sequence[Ask]) -> bytes:
        body = pack_asks(asks)
        return b"%b\r\nContent-Length: %d\r\n\r\n%b" % (self._head, len(body), body)

    def trouble(self, error: BaseException) -> HookbusError:
        """Only an `UnavailableError` is an outage. A mistake in the setup must not let `fail_open` open."""
        if isinstance(error, TimeoutError):
            return UnavailableError(
                f"The gateway at {self.url} did not answer in time. Check it and its Redis."
            )
        if type(error).__name__ in ("SSLError", "SSLCertVerificationError"):
            cause = getattr(error, "verify_message", None) or getattr(error, "reason", None) or error
            return AccessError(
                f"TLS with the gateway at {self.url} failed: {str(cause).rstrip('.')}. Check that it serves "
                "TLS; for a private authority, add ?ssl_ca_certs=FILE to the URL."
            )
        if isinstance(error, OSError):
            cause = os.strerror(error.errno) if isinstance(error, ConnectionError) and error.errno else error
            return UnavailableError(
                f"Cannot reach the gateway at {self.url}: {str(cause) or 'it closed the connection'}. "
                "Check that it runs, and the URL."
            )
        return RefusedError(f"What answers at {self.url} is no hookbus gateway. Check the URL.")

    def too_late(self, ask: Ask, was_taken: bool) -> HookbusError:
        if was_taken and ask.kind == "publish":
            return ExpiredError(
                f"No verdict came in time from the gateway at {self.url}. See `hookbus status`."
            )
        return self.trouble(TimeoutError())


def _is_one_word(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def _tls(ca_file: str | None) -> SSLContext:
    import ssl

    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ConfigError(f"Cannot read the URL's ssl_ca_certs, {ca_file}: {error.strerror}.") from None
