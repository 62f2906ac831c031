"""Where a transport keeps its connections. None is used across a fork, or from another event loop."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, Generic, Protocol, TypeVar, TypeVarTuple

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

EXPRESS_CONNECTIONS = 4  # further threads share a channel


class Closable(Protocol):
    def close(self) -> None: ...


Kept = TypeVar("Kept", bound=Closable)
Answer = TypeVar("Answer")
Arguments = TypeVarTuple("Arguments")


class ExpressPool(Generic[Kept]):
    """Lends each express connection to one thread at a time. `make` gives those of a shard."""

    def __init__(self, make: Callable[[int], list[Kept]]) -> None:
        self._make = make
        self._free: dict[tuple[int, int], list[Kept]] = {}  # by process and shard

    def lend(
        self, shard: int, send: Callable[[Kept, *Arguments], Answer], *arguments: *Arguments
    ) -> Answer | None:
        """None if all are in use."""
        if (free := self._free.get(key := (os.getpid(), shard))) is None:
            free = self._free.setdefault(key, self._make(shard))
        try:
            express = free.pop()
        except IndexError:
            return None
        try:
            return send(express, *arguments)
        finally:
            free.append(express)

    def close(self) -> None:
        pools, self._free = self._free, {}
        for free in pools.values():
            for express in free:
                express.close()


class PerLoop(Generic[Kept]):
    """One of what `make` gives for each event loop."""

    def __init__(self, make: Callable[[], Kept]) -> None:
        self._make = make
        self._kept: dict[tuple[int, AbstractEventLoop], Kept] = {}  # by process and loop

    def current(self) -> Kept:
        import asyncio  # slow to import, and already loaded for whoever gets here

        key = os.getpid(), asyncio.get_running_loop()
        if (kept := self._kept.get(key)) is None:
            for pid, loop in list(self._kept):
                if loop.is_closed():
                    self._kept.pop((pid, loop), None)
            kept = self._kept[key] = self._make()
        return kept

    def close(self) -> None:
        all_kept, self._kept = self._kept, {}
        for (pid, loop), kept in all_kept.items():
            if pid == os.getpid():
                with suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(kept.close)
