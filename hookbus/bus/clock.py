"""The server's clock, as seen from here. No deadline is ever compared across two machines' clocks."""

from __future__ import annotations

import math


class ServerClock:
    """Converts between a local monotonic clock, in seconds, and the server's, in milliseconds."""

    __slots__ = ("_offset",)

    def __init__(self) -> None:
        self._offset = -math.inf

    def observe(self, server_ms: int, sent: float, received: float) -> None:
        """The server read its clock between `sent` and `received`. Move only as far as that demands."""
        self._offset = min(max(self._offset, server_ms - received * 1000), server_ms + 1 - sent * 1000)

    def to_server(self, local: float) -> int:
        return int(local * 1000 + self._offset)

    def to_local(self, server_ms: float) -> float:
        return (server_ms - self._offset) / 1000
