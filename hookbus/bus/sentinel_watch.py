"""Cuts the connections to a server as soon as Sentinel names another primary.

After a failover that was asked for, the old primary goes on taking writes until Sentinel demotes it,
ten seconds or more later. All that it took meanwhile is then thrown away.
"""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from typing import Protocol
from weakref import WeakSet

from hookbus.bus.address import Node

_POLL_SECONDS = 0.25


class Watched(Protocol):
    node: Node | None

    @property
    def is_open(self) -> bool: ...

    def cut(self) -> None:
        """Make it fail as if the server had hung up. Called from the watch's thread."""


class SentinelWatch:
    """For one process. Its thread lives only while a watched connection is open."""

    def __init__(self, answers: Callable[[], Generator[Node | None, None, None]]) -> None:
        """`answers` asks Sentinel again for each item, and gives None when none can be asked."""
        self.pid = os.getpid()
        self._answers = answers
        self._watched: WeakSet[Watched] = WeakSet()
        self._lock = threading.Lock()
        self._is_running = False

    def add(self, connection: Watched) -> None:
        with self._lock:
            self._watched.add(connection)
            if not self._is_running:
                threading.Thread(target=self._run, name="hookbus-sentinel", daemon=True).start()
                self._is_running = True

    def _run(self) -> None:
        with closing(self._answers()) as answers:
            while self._look(answers):
                time.sleep(_POLL_SECONDS)

    def _look(self, answers: Iterator[Node | None]) -> bool:
        with self._lock:
            # Taken before asking, so that an old answer never judges a newer connection.
            connections = [each for each in self._watched if each.is_open]
            if not connections:
                self._is_running = False
                return False
        if primary := next(answers):
            for connection in connections:
                if connection.node != primary:
                    connection.cut()
        return True
