"""A worker process, as its supervisor sees it."""

from __future__ import annotations

import json
import os
import pickle
import socket
import subprocess
import sys
from contextlib import suppress
from time import monotonic

from hookbus.worker.hook_source import HookSource
from hookbus.worker.orders import Orders
from hookbus.worker.settings import WorkerSettings


class Child:
    def __init__(self, source: HookSource, settings: WorkerSettings, *, is_spare: bool) -> None:
        self.is_spare = is_spare
        self.consumer = f"{socket.gethostname()}-{os.urandom(6).hex()}"
        self.is_ready = self.is_retiring = False
        self.started = self.last_heard = monotonic()
        self._unread = b""
        self._socket, theirs = socket.socketpair()
        with theirs:
            # A fresh interpreter inherits no locks or links, and -P keeps the working folder off its path.
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "hookbus.worker.process"], stdin=theirs.fileno()
            )
        with suppress(OSError):  # it died at once, which the supervisor will see
            self._socket.sendall(pickle.dumps(Orders(source, settings, self.consumer, is_spare)))
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def messages(self) -> list[list[str]]:
        with suppress(OSError):
            while chunk := self._socket.recv(65_536):
                self._unread, self.last_heard = self._unread + chunk, monotonic()
        *lines, self._unread = self._unread.split(b"\n")
        return [json.loads(line) for line in lines]

    def close(self) -> None:
        self._socket.close()
