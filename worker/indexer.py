"""Keeps the result index up to date, from the supervisor's process, where it is in no verdict's way."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import structlog

from hookbus.bus.bus import Bus
from hookbus.bus.keys import Shard
from hookbus.bus.records import read_pages
from hookbus.bus.result_index import Draft
from hookbus.bus.scripts import Script
from hookbus.chain.event import new_id
from hookbus.errors import HookbusError
from hookbus.threads import start_thread

_TRIM = Script(__file__, "trim_index")
_ROUND_SECONDS, _REST_AFTER_ERROR = 1.0, 60.0
_BUSY_RATE = 1000  # results a second, above which verdicts need the processor more than searches do
_SHARE_WHEN_BUSY, _SHARE_WHEN_QUIET = 0.01, 0.5

log = structlog.get_logger()


class Indexer:
    def __init__(self, bus: Bus) -> None:
        self._bus, self._name = bus, new_id()
        self._drafts: dict[Shard, Draft] = {}
        self._added, self._counted_at = 0, monotonic()

    def work(self) -> float:
        """One round, which is short while the bus is busy. Returns the seconds to rest after it."""
        began, bus = monotonic(), self._bus
        states = {shard: bus.run(_TRIM, shard, self._name) for shard in bus.shards}
        added = sum(state[0] for state in states.values())
        is_busy = added - self._added > _BUSY_RATE * (began - self._counted_at)
        self._added, self._counted_at = added, began
        seconds = _ROUND_SECONDS * (_SHARE_WHEN_BUSY if is_busy else _SHARE_WHEN_QUIET)
        for shard, (_, *turn) in states.items():
            if turn:
                self.extend(shard, turn[0], monotonic() + seconds / len(states))
            else:
                self._drafts.pop(shard, None)
        return max(began + _ROUND_SECONDS - monotonic(), _ROUND_SECONDS * (1 - _SHARE_WHEN_QUIET))

    def extend(self, shard: Shard, end: bytes, until: float) -> None:
        """Add blocks after the index's `end`, until the results or the time run out."""
        draft = self._drafts.get(shard)
        if draft is None or draft.after != end:
            draft = self._drafts[shard] = Draft(end)
        for page in read_pages(self._bus, shard, f"({draft.last.decode()}", "+", most=64):
            for entry_id, entry in page:
                draft.add(entry_id, entry)
                if draft.is_full:
                    del self._drafts[shard]
                    if not draft.save(self._bus, shard):
                        return
                    draft = self._drafts[shard] = Draft(entry_id)
            if monotonic() > until:
                return


@contextmanager
def indexing(url: str | None, namespace: str | None) -> Iterator[None]:
    """An indexer in a thread, for the length of the block."""
    stopping = threading.Event()

    def run() -> None:
        with Bus(url, namespace) as bus:
            indexer, rest = Indexer(bus), _ROUND_SECONDS
            while not stopping.wait(rest):
                try:
                    rest = indexer.work()
                except HookbusError as error:  # workers report an outage; searches are only slower
                    log.debug("Cannot index results", error=str(error))
                except Exception:  # nor is a result that cannot be indexed worth stopping the workers for
                    log.exception("Cannot index results")
                    rest = _REST_AFTER_ERROR

    start_thread(run)
    try:
        yield
    finally:
        stopping.set()
