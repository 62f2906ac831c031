"""What a producer asks of a gateway, and what it makes of the answers.

A request's body is the msgpack map `{"v": 1, "asks": [[KIND, SECONDS, …], …]}`:

    publish  header, data   the token's source and labels, and the verdict as the bus packed it
    emit     header, data   nil, once the bus has the event
    result   id, source     a result's fields, or nil if there is none within SECONDS
    review   review id      what the decision changes in the result, or nil if there is none within SECONDS
    limits                  the bus's limits

The response is a run of msgpack values: `[INDEX, STATUS CODE, ANSWER]` for each ask as it is ready, and
nil as a heartbeat. An ask that is left unanswered may be sent again, since the bus knows events by id.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from time import monotonic
from typing import Any, NamedTuple

from msgpack import Unpacker, unpackb

from hookbus.bus.values import OverLimitError, pack
from hookbus.errors import AccessError, HookbusError, InvalidEventError, UnavailableError
from hookbus.network.http import ResponseParser
from hookbus.producer.transport import RefusedError

EXCHANGE_PATH = "/api/hook/exchange"
HEARTBEAT = b"\xc0"

_MSGPACK = b"application/msgpack"
_LARGEST_ANSWER, _LARGEST_REFUSAL = 1 << 30, 1 << 16
_OUTAGES = (408, 502, 503, 504)


class Ask(NamedTuple):
    kind: str
    deadline: float  # for its answer
    arguments: tuple[Any, ...] = ()
    wait_until: float | None = None  # for the gateway to stop looking, if that is before the deadline

    @property
    def size(self) -> int:
        return sum(len(each) for each in self.arguments if each) + 32

    def seconds(self, now: float) -> float:
        if self.wait_until is not None:
            return max(self.wait_until - now, 0.0)
        left = self.deadline - now
        return max(left - min(left / 10, 0.1), 0.001)  # the rest is for the way there and back


class Reply(NamedTuple):
    code: int
    content: Any

    @property
    def is_outage(self) -> bool:
        return self.code in _OUTAGES

    def error(self) -> HookbusError:
        kinds: dict[int, type[HookbusError]] = {
            400: InvalidEventError,
            401: AccessError,
            403: AccessError,
            413: OverLimitError,
        }
        kind = UnavailableError if self.is_outage else kinds.get(self.code, RefusedError)
        return kind(self.content["error"])


def pack_asks(asks: Sequence[Ask]) -> bytes:
    now = monotonic()
    return pack({"v": 1, "asks": [(ask.kind, ask.seconds(now), *ask.arguments) for ask in asks]})


class ReplyReader:
    """Reads one response. It raises ValueError for what no gateway would send."""

    def __init__(self) -> None:
        self.response = ResponseParser()
        self._values = Unpacker(max_buffer_size=_LARGEST_ANSWER, read_size=4096)
        self._refusal = b""

    @property
    def was_taken(self) -> bool:
        return self.response.status == 200

    def feed(self, data: bytes) -> list[tuple[int, Reply]]:
        """The answers that these bytes complete, each with its ask's index. No bytes means the end."""
        body, response = self.response.feed(data), self.response
        if not self.was_taken:
            self._refusal = (self._refusal + body)[:_LARGEST_REFUSAL]
            return []
        if not response.headers.get(b"content-type", b"").startswith(_MSGPACK):
            raise ValueError("not msgpack")
        try:
            self._values.feed(body)
            return [_checked(*value) for value in self._values if value is not None]
        except Exception as error:
            raise ValueError("not a gateway's answers") from error

    def refusal(self, url: str) -> Reply:
        """For a response that is no 200. It stands for every ask, and may be a proxy's."""
        code, is_msgpack = self.response.status, self.response.headers.get(b"content-type") == _MSGPACK
        try:
            content = unpackb(self._refusal) if is_msgpack else json.loads(self._refusal)
            if code != 404 and content["success"] is False:
                return Reply(403 if code == 400 else code, content | {"error": str(content["error"])})
        except (ValueError, TypeError, KeyError, RecursionError):
            pass
        remedy = "Check the URL, and any proxy on the way."
        return Reply(403 if code == 400 else code, {"error": f"{url} answered with status {code}. {remedy}"})


def _checked(index: Any, code: Any, content: Any) -> tuple[int, Reply]:
    if type(index) is not int or (code != 200 and type(content["error"]) is not str):
        raise ValueError
    return index, Reply(code, content)
