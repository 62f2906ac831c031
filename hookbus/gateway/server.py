"""Serves a gateway on a port."""

from __future__ import annotations

import errno
import logging
import os
import signal
import socket
import ssl
import threading
from time import monotonic

import structlog
import uvicorn

from hookbus.bus.bus import Bus
from hookbus.errors import ConfigError
from hookbus.gateway.app import Gateway
from hookbus.gateway.connections import (
    KEEP_ALIVE_SECONDS,
    MOST_CONNECTIONS,
    BoundedProtocol,
    most_connections,
)
from hookbus.gateway.settings import Settings, is_loopback

GRACE_SECONDS = 10  # for the requests in hand, when it is told to stop

log = structlog.get_logger()


class GatewayServer(uvicorn.Server):
    """Listens as soon as it is made, so that a taken port is an error at once and `url` is known.

    `run()` serves until SIGINT or SIGTERM. In a thread, it serves until `should_exit` is set.
    """

    def __init__(self, bus: Bus, settings: Settings) -> None:
        self.settings, self.gateway = settings, Gateway(bus, settings)
        _check_certificate(settings)
        self._connections: set[BoundedProtocol] = set()

        class Protocol(BoundedProtocol):
            connections = self._connections

        config = uvicorn.Config(
            self.gateway,
            http=Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE_SECONDS,
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=None,
            log_level=logging.ERROR,  # its warnings are about callers' mistakes, one line for each
        )
        super().__init__(config)
        self._listener = _listen(settings.host, settings.port)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if settings.tls_cert else 'http'}://{host}:{self._listener.getsockname()[1]}"

    def run(self, sockets: list[socket.socket] | None = None) -> None:
        if (most := most_connections()) < MOST_CONNECTIONS:
            log.warning("The limit on open files is low. Raise it (ulimit -n).", most_connections=most)
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):  # else uvicorn ends by dying of the signal
                signal.signal(number, self.handle_exit)
        super().run([self._listener])

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        log.info("The gateway is listening", url=self.url, anonymous=self.settings.allow_anonymous)
        if not self.settings.tls_cert and not is_loopback(self.settings.host):
            log.warning("Tokens cross the network in the clear. Use --tls-cert, or a proxy that adds TLS.")

    async def on_tick(self, counter: int) -> bool:
        if counter % 5 == 0:
            self._check_for_free_files()
            now = monotonic()
            for connection in list(self._connections):
                connection.check_pace(now, self.settings.read_timeout)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.gateway.services.is_stopping = True
        for connection in list(self._connections):
            connection.stop_lingering()
        await super().shutdown(sockets)
        await self.gateway.close()
        log.info("The gateway has stopped")

    def _check_for_free_files(self) -> None:
        """With none left, the event loop drops new connections without a word."""
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            event = "Out of file descriptors, so new callers are reset. Raise the limit (ulimit -n)."
            self.gateway.services.log.write(log.error, event, error=error.strerror)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ConfigError(
                f"Port {port} is in use. Stop what holds it, or choose another --port."
            ) from None
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Check --host and --port.") from None


def _check_certificate(settings: Settings) -> None:
    if settings.tls_cert:
        try:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            raise ConfigError(
                f"Cannot use the certificate {settings.tls_cert}: {error.strerror}. "
                "--tls-cert is a PEM chain, and --tls-key its PEM key, with no password."
            ) from None
