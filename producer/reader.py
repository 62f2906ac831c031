"""The result stream for services downstream: each group gets every result, at least once."""

from __future__ import annotations

import asyncio
import inspect
import logging
import math
import os
import socket
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from time import monotonic
from typing import Any, Self

from hookbus.bus.address import Password
from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.message import LONGEST_TEXT
from hookbus.bus.records import read_record
from hookbus.bus.scripts import Script
from hookbus.chain.result import Result
from hookbus.errors import ConfigError, HookbusError, UnavailableError
from hookbus.text.durations import parse_duration

_READ = Script(__file__, "read_results", uses=["streams"])
_RELEASE = Script(__file__, "release_results")
_STARTS = {"now": "$", "oldest": "0"}
_BATCH = 32
_LONGEST_WAIT, _POLL_SECONDS = 0.5, 0.05

_log = logging.getLogger("hookbus")


class BaseReader:
    """What both readers are made of. Its methods block."""

    def __init__(
        self,
        url: str | None = None,
        *,
        group: str,
        consumer: str | None = None,
        start: str = "now",
        namespace: str | None = None,
        lease: float | str = 30.0,
        on_gap: Callable[[int], object] | None = None,
        password: Password | None = None,
    ) -> None:
        if start not in _STARTS:
            raise ConfigError(f"start must be 'now' or 'oldest', not {start!r}.")
        if consumer is None:
            consumer = f"{socket.gethostname()}-{os.getpid()}-{os.urandom(4).hex()}"
        self.group, self.consumer = _checked("group", group), _checked("consumer", consumer)
        self.missed = 0
        self._lease, self._on_gap = parse_duration(lease), on_gap or self._warn_of_gap
        self._bus = Bus(url, namespace, password)
        self._closed = threading.Event()
        self._ready: deque[Result] = deque()
        self._ready_since = 0.0
        self._newest = b"0"
        self._start, self._has_warned = _STARTS[start], False
        self._turns: deque[Shard] = deque()  # empty until the reader has joined its group
        self._begin()

    def _begin(self) -> None:
        """What a reader does as soon as it is made."""

    def _join(self) -> None:
        for shard in self._bus.shards:
            self._run(_READ, shard, self._start, 0, 0)
            self._run(_RELEASE, shard, 0, "all")  # what an earlier reader of this name left
        self._turns.extend(self._bus.shards)

    def _leave(self) -> None:
        with suppress(HookbusError):  # then the lease does it
            for shard in list(self._turns):
                self._run(_RELEASE, shard, 0, "all")
        self._bus.close()

    def _has_ready(self) -> bool:
        """A slow reader must not start on results that another is about to take over."""
        return bool(self._ready) and monotonic() - self._ready_since <= self._lease / 2

    def _fill(self, timeout: float) -> None:
        """Fetch results into `_ready`. With none to be had, wait a short while for some."""
        if not self._turns:
            self._join()
        if places := [self._place_of(result) for result in self._ready]:
            self._ready.clear()
            self._run(_RELEASE, places[0][0], 0, *(entry_id for _, entry_id in places))
        if not self._fetch() and timeout > 0:
            self._wait(min(timeout, _LONGEST_WAIT))
        self._has_warned = False

    def _ack(self, result: Result) -> None:
        shard, entry_id = self._place_of(result)
        self._bus.call(shard, "XACK", shard.results, self.group, entry_id)

    def _fetch(self) -> bool:
        """Fill `_ready` from the first shard that has anything. The shards take turns."""
        for _ in range(len(self._turns)):
            self._turns.rotate(-1)
            shard, gap = self._turns[-1], 1
            while gap and not self._ready:
                # A group that has vanished was flushed with its stream, so all that is there now is new.
                entries, self._newest, gap = self._run(
                    _READ, shard, "0", math.ceil(self._lease * 1000), _BATCH
                )
                self._ready.extend(read_record(shard, *entry) for entry in entries)
                self._ready_since = monotonic()
                if gap:
                    self._report_gap(gap)
                    self.missed += gap
                    self._run(_RELEASE, shard, gap)
            if self._ready:
                return True
        return False

    def _wait(self, seconds: float) -> None:
        if len(self._turns) > 1:  # no one command can wait on several slots of a Cluster
            self._closed.wait(min(seconds, _POLL_SECONDS))
            return
        shard, milliseconds = self._turns[0], math.ceil(seconds * 1000)
        self._bus.call(
            shard, "XREAD", "COUNT", 1, "BLOCK", milliseconds, "STREAMS", shard.results, self._newest
        )

    def _run(self, script: Script, shard: Shard, *arguments: str | int) -> Any:
        state = shard.reader(self.group).removeprefix(shard.prefix)
        return self._bus.run(script, shard, self.group, state, self.consumer, *arguments)

    def _place_of(self, result: Result) -> tuple[Shard, str]:
        if not result.position:
            raise ConfigError("Only a result that a ResultReader gave can be acknowledged.")
        entry_id, _, number = result.position.partition("/")
        return self._bus.shards[int(number)], entry_id

    def _report_gap(self, count: int) -> None:
        self._on_gap(count)

    def _warn_of_outage(self, error: UnavailableError) -> None:
        if not self._has_warned:
            _log.warning("%s The reader keeps trying.", error)
        self._has_warned = True

    def _warn_of_gap(self, count: int) -> None:
        remedy = "Read faster, or raise results_bytes and results_age with `hookbus limits`."
        _log.warning("%d results were trimmed before group %r had read them. %s", count, self.group, remedy)


class ResultReader(BaseReader):
    """Iterate over it, and `ack` each result once it is dealt with. Give each thread its own.

    Readers with the same `group` share the results. A new group begins at `start`, "now" or "oldest";
    one that exists goes on where it was. A result that is not acknowledged within `lease`, or by the
    time its reader closes, is given out again. If results were trimmed before the group had dealt with
    them, one of its readers calls `on_gap` with their number (or logs a warning) and adds it to `missed`.
    """

    def __iter__(self) -> Iterator[Result]:
        """Waits for results, through any outage, until the reader is closed."""
        while not self._closed.is_set():
            try:
                result = self.read(timeout=_LONGEST_WAIT)
            except UnavailableError as error:
                self._warn_of_outage(error)
                self._closed.wait(_LONGEST_WAIT)
            else:
                if result:
                    yield result

    def read(self, timeout: float = 0) -> Result | None:
        """The next result, or None if there is none within `timeout` seconds. Raises for an outage."""
        deadline, left = monotonic() + timeout, math.inf
        while left > 0 and not self._closed.is_set():
            if not self._has_ready():
                self._fill(left := deadline - monotonic())
            if self._ready:
                return self._ready.popleft()
        return None

    def ack(self, result: Result) -> None:
        """The group is done with this result."""
        self._ack(result)

    def close(self) -> None:
        """Hand back what was not acknowledged. Another thread may call this to end the iteration."""
        if not self._closed.is_set():
            self._closed.set()
            self._leave()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _begin(self) -> None:
        self._join()


class AsyncResultReader(BaseReader):
    """`ResultReader`, awaited. It joins its group in `async with`, or else at the first `read`.

    `on_gap` runs on the event loop, and may be async. A `read` that is cancelled loses nothing.
    """

    _loop: asyncio.AbstractEventLoop
    _filling: asyncio.Task[None] | None = None

    async def __aiter__(self) -> AsyncIterator[Result]:
        """Waits for results, through any outage, until the reader is closed."""
        while not self._closed.is_set():
            try:
                result = await self.read(timeout=_LONGEST_WAIT)
            except UnavailableError as error:
                self._warn_of_outage(error)
                await asyncio.sleep(_LONGEST_WAIT)
            else:
                if result:
                    yield result

    async def read(self, timeout: float = 0) -> Result | None:
        """The next result, or None if there is none within `timeout` seconds. Raises for an outage."""
        deadline, left, self._loop = monotonic() + timeout, math.inf, asyncio.get_running_loop()
        while left > 0 and not self._closed.is_set():
            if not (self._filling or self._has_ready()):
                left = deadline - monotonic()
                self._filling = asyncio.create_task(asyncio.to_thread(self._fill, left))
            await self._end_filling()
            if not self._filling and self._ready and not self._closed.is_set():
                return self._ready.popleft()
        return None

    async def ack(self, result: Result) -> None:
        """The group is done with this result."""
        await asyncio.to_thread(self._ack, result)

    async def close(self) -> None:
        """Hand back what was not acknowledged. Another task may call this to end the iteration."""
        if not self._closed.is_set():
            self._closed.set()
            with suppress(Exception):
                await self._end_filling()
            await asyncio.to_thread(self._leave)

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self._join)
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _end_filling(self) -> None:
        """If the caller is cancelled, the thread goes on, and the next caller waits for it."""
        if filling := self._filling:
            await asyncio.wait([filling])
            if self._filling is filling:
                self._filling = None
            filling.result()

    def _report_gap(self, count: int) -> None:
        async def report() -> None:
            if inspect.isawaitable(reporting := self._on_gap(count)):
                await reporting

        asyncio.run_coroutine_threadsafe(report(), self._loop).result()


def _checked(what: str, name: object) -> str:
    if not isinstance(name, str) or not 0 < len(name) <= LONGEST_TEXT or not name.isprintable():
        raise ConfigError(f"A reader's {what} is a name of 1 to {LONGEST_TEXT} printable characters.")
    return name
