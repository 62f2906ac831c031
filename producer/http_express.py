"""The usual case for plain code: the caller's own thread asks the gateway, on a connection that is kept.

Whatever else happens is left to a channel. It sends the event again, and the bus knows it by its id.
"""

from __future__ import annotations

from time import monotonic
from typing import Any

from hookbus.network.sockets import connect_tcp
from hookbus.producer.http_asks import Ask, Reply, ReplyReader
from hookbus.producer.http_endpoint import IDLE_SECONDS, PATIENCE, Endpoint


class HttpExpress:
    """One connection, for one caller at a time."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._socket: Any | None = None
        self._last_used = 0.0

    def ask(self, ask: Ask) -> Reply | None:
        """None after trouble, while there is time left to try again."""
        if monotonic() - self._last_used > IDLE_SECONDS:
            self.close()
        reader, replies = ReplyReader(), []
        try:
            connection = self._socket or self._connect(ask.deadline)
            _wait_until(connection, ask.deadline)
            connection.sendall(self._endpoint.request([ask]))
            while not reader.response.is_complete:
                _wait_until(connection, ask.deadline)
                replies += reader.feed(connection.recv(65_536))
        except (OSError, ValueError):
            if not replies and monotonic() >= ask.deadline:
                raise self._endpoint.too_late(ask, reader.was_taken) from None
        finally:
            self._last_used = monotonic()
            if not reader.response.leaves_connection_usable:  # no later call may read this one's answer
                self.close()
        if replies:
            self._endpoint.was_reached = True
            return replies[0][1]
        if reader.response.is_complete and not reader.was_taken:
            refusal = reader.refusal(self._endpoint.url)
            return None if refusal.is_outage else refusal
        return None

    def close(self) -> None:
        if connection := self._socket:
            self._socket = None
            connection.close()

    def _connect(self, deadline: float) -> Any:
        self._socket = connection = connect_tcp(self._endpoint.node, deadline)
        if tls := self._endpoint.tls:
            _wait_until(connection, deadline)
            self._socket = connection = tls.wrap_socket(connection, server_hostname=self._endpoint.node[0])  # type: ignore
        return connection


def _wait_until(connection: Any, deadline: float) -> None:
    if (timeout := min(deadline - monotonic(), PATIENCE)) <= 0:
        raise TimeoutError
    if timeout != connection.gettimeout():  # setting it is a system call
        connection.settimeout(timeout)
