"""MCP's stdio transport: one JSON message to a line."""

from __future__ import annotations

import json
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

from hookbus.errors import HookbusError

LONGEST_LINE = 64 * 2**20


class Pipes:
    """The way to and from one peer. Any thread may send."""

    def __init__(self, peer: str, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._peer, self._incoming, self._outgoing = peer, incoming, outgoing
        self._sending = threading.Lock()

    def lines(self) -> Iterator[bytes]:
        while line := self._incoming.readline(LONGEST_LINE + 1):
            if len(line) > LONGEST_LINE:
                raise HookbusError(f"The {self._peer} sent a message of over 64 MiB, which is the limit.")
            if line.strip():
                yield line

    def send(self, message: dict[str, Any]) -> None:
        """Always written anew, so that the peer cannot read a line differently than the guard did."""
        line = json.dumps(message, separators=(",", ":"), default=str).encode() + b"\n"
        with self._sending, suppress(OSError, ValueError):  # a peer that has gone shows as its end of input
            self._outgoing.write(line)
            self._outgoing.flush()

    def end(self) -> None:
        with self._sending, suppress(OSError):
            self._outgoing.close()


def parse(line: bytes) -> Any:
    """The line's JSON, or None."""
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None
