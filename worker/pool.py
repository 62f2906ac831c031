"""Threads on demand: no item waits behind a slow one, and quick ones do not each wake a thread."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterable
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")


class Pool(Generic[Item]):
    """While items wait, one more thread is always on its way. It gets its turn when the others block.

    ThreadPoolExecutor would wake a thread for each item, and it loses count of its idle ones.
    """

    def __init__(self, work: Callable[[Item], None], thread_name: str) -> None:
        self._work, self._thread_name = work, thread_name
        self._waiting: deque[Item] = deque()
        self._bell: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle, self._is_help_coming = 0, False

    def start(self, items: Iterable[Item]) -> None:
        self._waiting.extend(items)
        self._call_for_help()

    def _call_for_help(self) -> None:
        with self._lock:
            if self._is_help_coming or not self._waiting:
                return
            self._is_help_coming = True
            if self._idle:
                self._idle -= 1
                self._bell.put(None)
                return
        threading.Thread(target=self._help, name=self._thread_name, daemon=True).start()

    def _help(self) -> None:
        while True:
            self._is_help_coming = False
            while self._work_on_next():
                pass
            with self._lock:
                self._idle += 1
            self._bell.get()

    def _work_on_next(self) -> bool:
        try:
            item = self._waiting.popleft()
        except IndexError:
            return False
        self._call_for_help()
        self._work(item)
        return True
