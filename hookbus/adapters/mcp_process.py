"""Runs a stdio MCP server behind the proxy, and sees that neither outlives the other."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from contextlib import suppress

from hookbus.adapters.checkpoint import Checkpoint
from hookbus.adapters.mcp_pipes import Pipes
from hookbus.adapters.mcp_proxy import Proxy
from hookbus.chain.drivers import in_thread
from hookbus.errors import ConfigError

FINISHING_SECONDS = 30  # for the calls in hand, once either side has ended
LEAVING_SECONDS = 2  # for the server, after its input ends and again after SIGTERM

_CREDENTIALS = ("HOOKBUS_TOKEN", "HOOKBUS_URL")


def take_standard_streams() -> Pipes:
    """The pipes to the client. From here on, what hooks or libraries print goes to standard error."""
    client = Pipes("client", os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(2, 1)
    return client


def serve(checkpoint: Checkpoint, client: Pipes, command: Sequence[str]) -> int:
    """Returns the exit status: the server's own if it ended first, else 0."""
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    process = _start(command)
    assert process.stdin and process.stdout
    server = Pipes("server", process.stdout, process.stdin)
    proxy = Proxy(checkpoint, client, server)
    try:
        from_client, from_server = in_thread(proxy.relay_client), in_thread(proxy.relay_server)
        ended = wait([from_client, from_server], return_when=FIRST_COMPLETED).done
        proxy.wait_for_calls(FINISHING_SECONDS)
        for relay in ended:
            relay.result()
        in_thread(server.end)  # a server that has stopped reading would hold this up
        wait([from_server], LEAVING_SECONDS)
        with suppress(subprocess.TimeoutExpired):
            process.wait(LEAVING_SECONDS if from_server.done() else 0)
    finally:
        status = _stop(process)
    return 0 if from_client in ended else status


def _start(command: Sequence[str]) -> subprocess.Popen[bytes]:
    # The server is what is being guarded, so it does not get the keys to the bus.
    environment = {name: value for name, value in os.environ.items() if name not in _CREDENTIALS}
    program, *arguments = command
    try:
        return subprocess.Popen(
            [shutil.which(program) or program, *arguments],  # `which` finds npx.cmd on Windows
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment,
        )
    except OSError as error:
        raise ConfigError(f"Cannot start {program}: {error.strerror}. Check the command after --.") from None


def _stop(process: subprocess.Popen[bytes]) -> int:
    process.terminate()
    try:
        status = process.wait(LEAVING_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        status = process.wait()
    return status if status >= 0 else 128 - status
