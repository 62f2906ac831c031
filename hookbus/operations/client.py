"""Runs operations for a command: on Redis itself, or through a gateway with HOOKBUS_TOKEN."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Any, Self
from urllib.parse import quote, urlencode

from hookbus.bus.acts import local_actor
from hookbus.bus.address import default_url, is_gateway
from hookbus.bus.bus import Bus
from hookbus.errors import AccessError, ConfigError, HookbusError, SetupError, UnavailableError
from hookbus.network.http import HttpConnection
from hookbus.operations.operation import (
    Actor,
    Answer,
    ConflictError,
    Keywords,
    NotFoundError,
    Operation,
)
from hookbus.producer.gateway import connection_error, gateway_at

_SECONDS, _LARGEST_ANSWER, _PAGE = 120, 1 << 30, 200
_ERRORS: dict[int, type[HookbusError]] = {
    400: ConfigError,
    401: AccessError,
    403: AccessError,
    404: NotFoundError,
    409: ConflictError,
    413: ConfigError,
}


class Client:
    """`with Client(url, namespace) as client: client.run(freeze, source="billing-agent")`."""

    def __init__(self, url: str | None, namespace: str | None) -> None:
        url = default_url(url)
        self._target = _Gateway(url) if is_gateway(url) else Bus(url, namespace)

    @property
    def bus(self) -> Bus | None:
        """None through a gateway."""
        return self._target if isinstance(self._target, Bus) else None

    def run(
        self, operation: Operation[Keywords], *args: Keywords.args, **keywords: Keywords.kwargs
    ) -> Answer:
        if isinstance(self._target, Bus):
            return operation(self._target, Actor(local_actor()), *args, **keywords)
        return self._target.run(operation, keywords)

    def pages(self, operation: Operation[...], **keywords: Any) -> Iterator[Answer]:
        """Every answer of an operation that takes `limit` and `after`, and says what comes `next`."""
        after = None
        while True:
            yield (page := self.run(operation, limit=_PAGE, after=after, **keywords))
            if not (after := page.get("next")):
                return

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._target.close()


class _Gateway:
    def __init__(self, url: str) -> None:
        self._server, authorization = gateway_at(url, None)
        self._headers = {"Content-Type": "application/json"} | authorization
        self._connection = HttpConnection(self._server)
        self.close: Callable[[], None] = self._connection.close

    def run(self, operation: Operation[...], keywords: dict[str, Any]) -> Answer:
        given = {name: value for name, value in keywords.items() if value is not None}
        path = re.sub(
            r"{(\w+)}", lambda part: quote(given.pop(part[1]), "", errors="replace"), operation.path
        )
        if given and not operation.has_body:
            path += "?" + urlencode(given, doseq=True, errors="replace")
        body = json.dumps(given).encode() if operation.has_body else b""
        deadline = monotonic() + _SECONDS
        try:
            code, text = self._connection.request(
                operation.method, path, self._headers, body, deadline, _LARGEST_ANSWER
            )
        except (OSError, ValueError, SetupError) as error:
            raise connection_error(error, self._server) from None
        try:
            answer: Answer = json.loads(text)
            is_done = answer.pop("success")
        except (ValueError, LookupError, TypeError, AttributeError):
            problem = (
                f"No gateway gave the answer {code} from {self._server.url}. Check --url, and any proxy."
            )
            raise UnavailableError(problem) from None
        if not is_done:
            raise _ERRORS.get(code, UnavailableError)(answer.get("error"))
        return answer
