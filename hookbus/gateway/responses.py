"""What the gateway sends back: JSON, or msgpack for a caller that asks for it."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from typing import Any

import structlog
from starlette.responses import Response

from hookbus.bus.bus import Bus
from hookbus.bus.errors import from_client
from hookbus.bus.reviews import ReviewError
from hookbus.bus.values import OverLimitError, pack
from hookbus.errors import (
    ConfigError,
    ExpiredError,
    HookbusError,
    InvalidEventError,
    RefusedError,
    SetupError,
    UnavailableError,
)
from hookbus.operations.operation import ConflictError, ForbiddenError, NotFoundError
from hookbus.text.printable import to_json

JSON, MSGPACK = "application/json", "application/msgpack"

_PLAIN_JSON = json.JSONEncoder(ensure_ascii=False, allow_nan=False, check_circular=False)
_ALWAYS = [(b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff")]
_STATUS_CODES: dict[type[HookbusError], int] = {
    OverLimitError: 413,
    InvalidEventError: 400,
    ConfigError: 400,
    ForbiddenError: 403,
    NotFoundError: 404,
    ConflictError: 409,
    ReviewError: 409,
    RefusedError: 409,
    ExpiredError: 504,
    SetupError: 500,  # no outage, so that callers do not fail open
    UnavailableError: 503,
}

log = structlog.get_logger()


class HttpError(HookbusError):
    """Raise it in a route to answer with an error. `fields` join the answer's body."""

    def __init__(
        self, code: int, error: str, headers: Mapping[str, str] | None = None, **fields: Any
    ) -> None:
        super().__init__(error)
        self.code, self.headers, self.fields = code, headers or {}, fields


class DataResponse(Response):
    """A dict as a response. It skips the work of `Response.__init__`, as every verdict comes this way."""

    def __init__(self, content: Any, code: int = 200, media_type: str = JSON) -> None:
        self.status_code, self.background = code, None
        self.body = pack(content) if media_type == MSGPACK else _as_json(content)
        length = b"%d" % len(self.body)
        self.raw_headers = [(b"content-type", media_type.encode()), (b"content-length", length), *_ALWAYS]


def _as_json(content: Any) -> bytes:
    try:
        if (text := _PLAIN_JSON.encode(content)).isascii():
            return text.encode() + b"\n"
    except (TypeError, ValueError):
        pass  # it holds bytes or NaN
    return to_json(content).encode() + b"\n"


def as_http_error(error: BaseException, bus: Bus) -> HttpError:
    """What a caller is told of an error. One that nobody foresaw goes to the log."""
    if isinstance(error, HttpError):
        return error
    if isinstance(error, asyncio.CancelledError):  # only a server that has to stop cancels a request
        return HttpError(503, "The gateway stopped before it had an answer. Try again.")
    if ours := error if isinstance(error, HookbusError) else from_client(error, bus.address):
        code = next((code for kind, code in _STATUS_CODES.items() if isinstance(ours, kind)), 500)
        return HttpError(code, str(ours))
    log.error("A request failed", exc_info=error)
    return HttpError(500, "The gateway failed. Its log says why.")


def error_body(error: HttpError, *, blocks: bool) -> dict[str, Any]:
    """With `blocks`, it also reads as a verdict, so that a caller who only looks at `blocked` is safe."""
    body = {"success": False, "error": str(error)}
    if blocks:
        status = "unavailable" if error.code == 503 else "invalid"
        body |= {"blocked": True, "status": status, "reason": str(error)}
    return body | error.fields


def error_response(error: HttpError, *, blocks: bool, media_type: str = JSON) -> DataResponse:
    answer = DataResponse(error_body(error, blocks=blocks), error.code, media_type)
    answer.headers.update(error.headers)
    return answer
