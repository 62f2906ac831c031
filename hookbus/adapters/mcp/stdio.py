"""MCP's stdio transport, with one JSON message to a line: to the client, and to a server that we start."""

from __future__ import annotations

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import IO

from hookbus.adapters.mcp.protocol import LARGEST_MESSAGE, Message, encode, too_large
from hookbus.errors import ConfigError

LEAVING_SECONDS = 2  # for the server, after its input ends and again after SIGTERM

_CREDENTIALS = ("HOOKBUS_TOKEN", "HOOKBUS_URL")


class Pipes:
    """The way to and from one peer. Any thread may send."""

    def __init__(self, peer: str, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._peer, self._incoming, self._outgoing = peer, incoming, outgoing
        self._sending = threading.Lock()

    def receive(self) -> Iterator[bytes]:
        while line := self._incoming.readline(LARGEST_MESSAGE + 1):
            if len(line) > LARGEST_MESSAGE:
                raise too_large(self._peer)
            if line.strip():
                yield line

    def send(self, message: Message) -> None:
        """Always written anew, so that the peer cannot read a line differently than the guard did."""
        line = encode(message) + b"\n"
        with self._sending, suppress(OSError, ValueError):  # a peer that has gone shows as its end of input
            self._outgoing.write(line)
            self._outgoing.flush()

    def end(self) -> None:
        with self._sending, suppress(OSError):
            self._outgoing.close()


def take_standard_streams() -> Pipes:
    """The pipes to the client. From here on, what hooks or libraries print goes to standard error."""
    client = Pipes("client", os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    return client


class LocalServer(Pipes):
    def __init__(self, command: Sequence[str]) -> None:
        # The server is what is being guarded, so it does not get the keys to the bus.
        environment = {name: value for name, value in os.environ.items() if name not in _CREDENTIALS}
        program, *arguments = command
        try:
            self._process = subprocess.Popen(
                [shutil.which(program) or program, *arguments],  # `which` finds npx.cmd on Windows
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=environment,
            )
        except OSError as error:
            raise ConfigError(
                f"Cannot start {program}: {error.strerror}. Check the command after --."
            ) from None
        assert self._process.stdin and self._process.stdout
        super().__init__("server", self._process.stdout, self._process.stdin)

    def stop(self, *, is_leaving: bool) -> int:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(LEAVING_SECONDS if is_leaving else 0)
        self._process.terminate()
        try:
            status = self._process.wait(LEAVING_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            status = self._process.wait()
        return status if status >= 0 else 128 - status
