"""One lane of one shard, as a worker sees it: the entries that it reads, and all that it writes for them."""

from __future__ import annotations

import math
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from time import perf_counter
from typing import Any, NamedTuple

from msgpack import unpackb

from hookbus.bus.bus import Bus
from hookbus.bus.connection import ServerClock
from hookbus.bus.keys import EMITTED, Shard, quoted
from hookbus.bus.limits import Limits
from hookbus.bus.message import FINGERPRINT_BYTES, Header, check_size, read_header
from hookbus.bus.records import entry_time
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.values import pack, packing, unpack_data
from hookbus.bus.verdicts import DeduplicationRecord
from hookbus.chain.event import new_id
from hookbus.errors import InvalidEventError
from hookbus.worker.outages import Outages

FINISH = Script(__file__, "finish", uses=["order"])
DONE, NOT_OURS, TOO_LATE = 1, 0, -1  # what the scripts answer for an entry
PROGRESS_VERSION = 1

_SAVE_PROGRESS = Script(__file__, "save_progress")
_READ_OUTCOME = Script(__file__, "read_outcome")
_HOLD = Script(__file__, "hold", uses=["order"])
_DEFER = Script(__file__, "defer", uses=["order"])
_COUNT = Script(__file__, "count")
_RESULT_BYTES, _VERDICT_BYTES = 40, 150  # what Redis needs for each, besides its content
_LARGE_VERDICT = 8192
_LONGEST_REPLY_NAME = 8192
_NO_DATA = pack({})
_pack_for_lua = packing(use_bin_type=False)  # Lua has only one kind of string


class Outcome(NamedTuple):
    """How an event ended, packed once for the record and once for its caller."""

    status: str
    retries: int
    record: bytes
    attempts: bytes  # empty unless the event is a dead letter
    verdict: bytes


class Entry:
    """An event as it stands in a lane. Anyone may have written it, so a `problem` is noted and not raised."""

    __slots__ = (
        *("id", "time_ms", "fields", "header", "data", "source", "order", "deadline_ms", "problem"),
        *("deliveries", "has_run_before", "failures", "saved"),
    )

    def __init__(
        self, entry_id: bytes, fields: list[bytes], deliveries: int = 1, progress: bytes = b""
    ) -> None:
        self.id, self.deliveries = entry_id, deliveries
        self.time_ms = int(entry_id.partition(b"-")[0])
        pairs = iter(fields)
        self.fields = dict(zip(pairs, pairs, strict=False))
        self.data = self.fields.get(b"data", _NO_DATA)
        self.header: Header = {}
        self.problem: str | None = None
        self.deadline_ms = math.inf  # on the server's clock
        self.has_run_before = deliveries > 1 or bool(progress)
        self.saved: Outcome | None = None  # on record while state is being settled
        self.failures: list[dict[str, Any]] = []  # of earlier attempts
        try:
            self._read_header()
            if progress:
                self._read_progress(unpackb(progress))
        except InvalidEventError as error:
            self.problem = str(error)
            fallback = {"id": entry_id.decode(), "name": "(unreadable)", "created_at": self.time_ms / 1000}
            self.header = fallback | self.header
        self.source = quoted(self.header.get("source"))  # as it stands in keys
        order_key = self.header.get("order_key")
        self.order = f"{self.source}:{order_key}" if order_key else None  # the name of its list

    def read_data(self, limits: Limits) -> dict[str, Any]:
        """Raises `InvalidEventError` for anything that is wrong with the entry."""
        if (size := self.fields.get(b"oversized")) is not None:  # reclaim.lua has left its data out
            check_size(int(size) if size.isdigit() and len(size) < 20 else 0, limits)
            raise InvalidEventError("The entry was too large to be read.")
        if self.problem:
            raise InvalidEventError(self.problem)
        check_size(len(self.fields[b"event"]) + len(self.data), limits)
        return unpack_data(self.data, limits.event_depth)

    def write_off(self) -> None:
        """Make it fit to be recorded as a dead letter, whatever it holds and however late it is."""
        self.data, self.deadline_ms, self.saved = _NO_DATA, math.inf, None

    def deadline_for(self, status: str | None) -> Argument:
        """The time past which the server must turn that outcome away, if there is one. None is a retry."""
        is_exempt = status is not None and (self.saved is not None or status == "expired")
        return "" if is_exempt or self.deadline_ms == math.inf else self.deadline_ms

    def _read_header(self) -> None:
        header = self.header = read_header(self.fields)
        if "trace_id" not in header:
            header["trace_id"] = new_id()
        if "created_at" not in header:
            header["created_at"] = self.time_ms / 1000
        # An entry's id can be ahead of the server's clock, so only a deadline is exact.
        if (deadline := self.fields.get(b"deadline")) is not None:
            self.deadline_ms = _milliseconds("deadline", deadline)
        elif (timeout := self.fields.get(b"timeout")) is not None:
            self.deadline_ms = self.time_ms + _milliseconds("timeout", timeout)

    def _read_progress(self, progress: dict[str, Any]) -> None:
        if (version := progress["v"]) > PROGRESS_VERSION:
            raise InvalidEventError(f"The entry's progress has format {version}. Upgrade hookbus to use it.")
        self.failures, self.saved = progress["attempts"], progress["ending"] and Outcome(*progress["ending"])


class Lane:
    """Its calls to Redis wait out an outage. `clock` is the worker's own, in seconds."""

    def __init__(
        self,
        bus: Bus,
        shard: Shard,
        name: str,
        consumer: str,
        outages: Outages,
        wake: threading.Event,
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        self.bus, self.shard, self.name, self.consumer = bus, shard, name, consumer
        self.outages, self.clock, self.server_clock = outages, clock, ServerClock()
        self.key, self.is_emitted = shard.prefix + name, name == EMITTED
        self.label = f"{name[0]}{shard.number}"
        self.wake = wake  # rouses the thread that keeps the shard's leases
        self.retry_due = math.inf
        self.deferred = Counter[str]()  # by source, as that thread last saw
        # News for that thread: the sources of entries that were deferred here, and that others may be.
        self.newly_deferred: deque[str] = deque()
        self.has_more_deferred = self.is_count_urgent = False
        self._uncounted: deque[tuple[str, int, int, float]] = deque()

    def first_in_order(self, entries: list[Entry]) -> list[Entry]:
        """Those that may run now. The others are held on the bus until their turn."""
        ordered = [entry for entry in entries if entry.order]
        about = (
            part for each in ordered for part in (each.id, each.order or "", int(b"listed" in each.fields))
        )
        may_run = dict(zip(ordered, self._run(_HOLD, self.name, self.consumer, *about), strict=True))
        return [entry for entry in entries if may_run.get(entry, True)]

    def defer(self, entries: list[Entry]) -> None:
        """Leave them on the bus for whichever worker first has room for their sources."""
        self._run(
            _DEFER, self.name, self.consumer, *(part for each in entries for part in (each.id, each.source))
        )
        self.newly_deferred.extend(entry.source for entry in entries)
        self.wake.set()

    def note_deferred(self) -> None:
        self.has_more_deferred = True
        self.wake.set()

    def finish_arguments(self, finished: Sequence[tuple[Entry, Outcome]]) -> list[Argument]:
        """For finish.lua, which a consumer sends in one write with its next read."""
        small: list[object] = []
        large: list[bytes] = []  # Lua hashes every byte of a string, and would hash packed ones twice
        for entry, (status, retries, record, attempts, verdict) in finished:
            fields, deadline = entry.fields, entry.deadline_for(status)
            if len(reply_field := fields.get(b"fingerprint", b"")) == FINGERPRINT_BYTES:
                dedup_name = f"{entry.source}:{entry.header['id']}"
                size = len(fields.get(b"event", b"")) + len(fields.get(b"data", b""))
            else:  # a bare client's, which was neither counted nor remembered
                dedup_name, size, reply_field = "", 0, entry.header["id"].encode()
            extras: object = False
            if entry.has_run_before or entry.order or attempts or b"counted" in fields:
                extras = (
                    attempts,
                    entry.source,
                    entry.has_run_before,
                    b"counted" in fields,
                    entry.order or "",
                )
            reply = fields.get(b"reply", b"")[:_LONGEST_REPLY_NAME]
            small += (entry.id, deadline, size, dedup_name, reply, reply_field, status, retries, extras)
            large += (record, verdict)
        return [self.name, self.consumer, self.bus.known_limits.remember * 1000, _pack_for_lua(small), *large]

    def finish(self, finished: Sequence[tuple[Entry, Outcome]]) -> list[int]:
        answers: list[int] = self._run(FINISH, *self.finish_arguments(finished))
        return answers

    def save_outcome(self, entry: Entry, outcome: Outcome) -> int:
        """Put it on record before the event is finished, so that a takeover would give the same verdict."""
        if (answer := self._save_progress(entry, outcome, "")) == DONE:
            entry.saved = outcome
        return answer

    def retry_later(self, entry: Entry, delay: float) -> int:
        answer = self._save_progress(entry, None, round(delay * 1000))
        self.retry_due = min(self.retry_due, self.clock() + delay)
        self.wake.set()
        return answer

    def recorded_status(self, entry: Entry) -> str | None:
        """How the event ended, whichever worker ended it. None while that is open."""
        progress, stored = self._run(
            _READ_OUTCOME, self.name, entry.id, f"{entry.source}:{entry.header['id']}"
        )
        record = DeduplicationRecord.read(stored)
        if record.verdict and record.fingerprint == entry.fields.get(b"fingerprint"):
            # Any later, and the record may be that of a new event under the same id.
            age = entry_time(record.result_entry) - entry.time_ms / 1000
            if 0 <= age < self.bus.known_limits.remember:
                return str(unpackb(record.verdict)["status"])
        with suppress(KeyError, TypeError, ValueError):  # no progress, or no outcome in it
            return Outcome(*unpackb(progress)["ending"]).status
        return entry.saved.status if entry.saved else None

    def count(self, entry: Entry, outcome: Outcome, milliseconds: float) -> None:
        """Note a finished event for the shard's meter, which is written for many events at once."""
        self._uncounted.append((entry.source, len(outcome.record), len(outcome.verdict), milliseconds))
        if len(outcome.verdict) > _LARGE_VERDICT:
            self.is_count_urgent = True
            self.wake.set()

    def write_counts(self) -> None:
        self.is_count_urgent, results = False, 0
        if not self._uncounted:
            return
        sizes, times = defaultdict[str, int](int), defaultdict[str, float](float)
        for _ in range(len(self._uncounted)):
            source, record_bytes, verdict_bytes, milliseconds = self._uncounted.popleft()
            results += record_bytes + _RESULT_BYTES
            sizes[source] += verdict_bytes * 5 // 4 + _VERDICT_BYTES  # a reply is kept a quarter as long
            times[source] += milliseconds
        by_source = pack({source: (size, round(times[source])) for source, size in sizes.items()})
        self.bus.run(_COUNT, self.shard, results, sum(sizes.values()), round(sum(times.values())), by_source)

    def _save_progress(self, entry: Entry, outcome: Outcome | None, delay_ms: Argument) -> int:
        entry.has_run_before = True
        progress = pack({"v": PROGRESS_VERSION, "attempts": entry.failures, "ending": outcome})
        deadline = entry.deadline_for(outcome.status if outcome else None)
        return int(
            self._run(_SAVE_PROGRESS, self.name, self.consumer, entry.id, deadline, progress, delay_ms)
        )

    def _run(self, script: Script, *arguments: Argument) -> Any:
        return self.outages.retry_until_connected(lambda: self.bus.run(script, self.shard, *arguments))


def _milliseconds(name: str, text: bytes) -> int:
    if not text.isdigit() or len(text) > 14:
        raise InvalidEventError(f"The entry's {name} must be a whole number of milliseconds.")
    return int(text)
