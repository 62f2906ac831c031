"""The worker's loop: read a batch, run it on this same thread, then finish it and read on in one write.

That is the quickest way for quick handlers. For slow ones, the watchdog relieves the thread: the rest of the
batch goes to the executor's threads, and a new thread reads on.
"""

from __future__ import annotations

import threading
import time
from collections import deque
from time import monotonic, perf_counter

from hookbus.bus.connection import Connection, entries_of
from hookbus.bus.keys import GROUP
from hookbus.bus.scripts import Argument, Command
from hookbus.errors import HookbusError
from hookbus.threads import start_thread
from hookbus.worker.attempt import DECIDED, Attempt
from hookbus.worker.executor import Executor
from hookbus.worker.lane import FINISH, Entry, Lane
from hookbus.worker.slots import Slots

_BLOCK_MS = 500
_CALL_SECONDS = 60.0  # for a batch of large events; a silent connection is noticed far sooner
_WAITING_AT_ONCE = 32  # with larger batches, callers, Redis and this thread would only take turns
_EMITTED_AT_ONCE = 16  # while this thread runs a batch, callers who wait get no turn at the interpreter
_BUSY_SECONDS, _FULL_SECONDS = 0.005, 0.02  # between looks, while there is no room
_SLACK_BYTES = 1 << 20
_SLOW_ATTEMPT, _SLOW_AVERAGE = 0.002, 0.0005
_MOST_HANDED_OVER = 255
_WATCH_SECONDS, _SECOND_LOOK_SECONDS, _LOOKS_TO_SLEEP = 0.004, 0.001, 8


class Batch:
    __slots__ = ("attempt_started", "decided", "started", "to_run")

    def __init__(self, attempts: list[Attempt]) -> None:
        self.to_run = deque(attempts)
        self.decided: list[Attempt] = []
        self.started = self.attempt_started = perf_counter()

    def is_slow(self) -> bool:
        now, allowance = perf_counter(), _SLOW_ATTEMPT + _SLOW_AVERAGE * len(self.decided)
        return now - self.attempt_started > _SLOW_ATTEMPT or now - self.started > allowance


class Consumer:
    def __init__(self, lane: Lane, executor: Executor, stopping: threading.Event) -> None:
        self._lane, self._executor, self._stopping = lane, executor, stopping
        self._connection: Connection | None = None
        self.batch: Batch | None = None  # the one that its thread runs now
        self._handover = threading.Lock()
        # After slow batches, ever more go straight to the executor before this thread tries one again.
        self._batches_to_hand_over = self._batches_next_time = 0
        # Consumers of all shards ask at once, so each asks for its share of the room.
        share = max(executor.slots.concurrency // len(lane.bus.shards), 8)
        at_once = _EMITTED_AT_ONCE if lane.is_emitted else _WAITING_AT_ONCE
        self._most = min(share, at_once, Slots(executor.slots.concurrency).room(lane.is_emitted))
        self.is_reading = self._has_caught_up = False

    def start(self) -> None:
        self.is_reading = True
        start_thread(self._consume)

    def _consume(self) -> None:
        decided: list[Attempt] | None = []
        while decided is not None:
            if not decided and self._stopping.is_set():
                self.is_reading = False
                return
            decided = self.step(decided)

    def step(self, decided: list[Attempt]) -> list[Attempt] | None:
        """Write the last batch's outcomes, then read and run the next batch, and return it.

        None means that the watchdog has put another thread in this one's place.
        """
        entries = self._finish_and_read(decided)
        self._has_caught_up = len(entries) < self._most
        if not (attempts := entries and self._executor.accept(self._lane, entries)):
            return []
        deferred = self._lane.deferred  # a source that has filled its share is a slow one
        if self._batches_to_hand_over or (
            deferred and any(each.entry.source in deferred for each in attempts)
        ):
            self._batches_to_hand_over = max(self._batches_to_hand_over - 1, 0)
            self._executor.start(attempts)
            return []
        return self._run(attempts)

    def _finish_and_read(self, decided: list[Attempt]) -> list[Entry]:
        lane, read, deadline = self._lane, self._next_read(len(decided)), monotonic() + _CALL_SECONDS
        commands: list[Command] = []
        if not (decided or read):
            return []
        try:
            connection = self._connection = self._connection or lane.bus.topology.open(lane.shard, deadline)
            # Anyone can add a huge entry. Left unread, it comes back through reclaim.lua without its bulk.
            connection.longest_value = lane.bus.known_limits.event_bytes + _SLACK_BYTES
            if decided:
                outcomes = [(each.entry, each.outcome) for each in decided if each.outcome]
                commands.append(connection.scripts.call(FINISH, lane.shard, lane.finish_arguments(outcomes)))
            if read:
                commands.append(read)
            connection.send(deadline, *commands)
            if decided:
                answers, finished, decided = connection.receive(deadline), decided, []
                self._executor.finished(lane, finished, answers)
            return [Entry(*each) for each in entries_of(connection.receive(deadline))] if read else []
        except HookbusError as error:
            self._connection = None
            self._executor.start(decided)  # they write their outcomes when they can
            lane.outages.pause_after(error)
            return []

    def _next_read(self, freed: int) -> Command | None:
        """Read only what there is room for, as the rest belongs to other workers."""
        slots = self._executor.slots
        if self._stopping.is_set():
            return None
        room = self._most if slots.in_hand == freed else slots.room_for_any(self._lane.is_emitted) + freed
        if room > 0:
            return self._read(min(room, self._most), "BLOCK", _BLOCK_MS)
        return None if freed else self._read_past_a_full_share()

    def _read_past_a_full_share(self) -> Command | None:
        """One source has all the slots that it may. Other sources' events may stand behind its own."""
        lane, slots = self._lane, self._executor.slots
        if not self._executor.is_waiting_on_handlers:  # quick handlers will make room in a moment
            slots.wait_for(lambda: slots.room_for_any(lane.is_emitted) > 0, _BUSY_SECONDS)
            return None
        if slots.room(lane.is_emitted) > 0:  # another source could run at once
            return self._read(self._most, "BLOCK", _BLOCK_MS)
        # No slot is left at all. Look now and then, which takes only what no idle worker is waiting for.
        if self._has_caught_up and slots.wait_for(self._has_spare_slot, _FULL_SECONDS):
            return None
        return self._read(self._most)

    def _has_spare_slot(self) -> bool:
        """Deferred events come first."""
        return not self._lane.deferred and self._executor.slots.room(self._lane.is_emitted) > 0

    def _read(self, count: int, *blocking: Argument) -> Command:
        lane = self._lane
        how = ("COUNT", count, *blocking)
        return ("XREADGROUP", "GROUP", GROUP, lane.consumer, *how, "STREAMS", lane.key, ">")

    def _run(self, attempts: list[Attempt]) -> list[Attempt] | None:
        executor, attempt = self._executor, attempts[0]
        batch = self.batch = Batch(attempts[1:])
        while executor.run(attempt):
            with self._handover:
                is_relieved = batch is not self.batch
                if not is_relieved:
                    if attempt.state is DECIDED:
                        batch.decided.append(attempt)
                    else:
                        executor.release(self._lane, [attempt])
                    if not batch.to_run:
                        self.batch, self._batches_next_time = None, self._batches_next_time // 2
                        return batch.decided
                    attempt, batch.attempt_started = batch.to_run.popleft(), perf_counter()
            if is_relieved:
                executor.finish(attempt)
                return None
        self.relieve(batch)  # the attempt timed out, and goes on elsewhere
        return None

    def relieve(self, batch: Batch) -> None:
        """Does nothing if the batch is over."""
        with self._handover:
            if batch is not self.batch:
                return
            self.batch, self._batches_to_hand_over = None, self._batches_next_time
            self._batches_next_time = min(self._batches_next_time * 2 + 1, _MOST_HANDED_OVER)
        self.start()
        self._executor.start([*batch.decided, *batch.to_run])


def watch(executor: Executor, consumers: list[Consumer]) -> None:
    """The watchdog relieves slow consumers and times out hung calls. With no work in hand it sleeps."""
    while executor.has_work.wait():
        executor.has_work.clear()
        for look in range(_LOOKS_TO_SLEEP):
            time.sleep(_WATCH_SECONDS)
            _relieve_the_slow(consumers)
            if look % 2:
                executor.time_out_overdue()
        if executor.slots.in_hand:
            executor.has_work.set()


def _relieve_the_slow(consumers: list[Consumer]) -> None:
    """A thread that only had to wait for a processor looks slow too. A second look tells them apart."""
    slow = [
        (each, batch, len(batch.to_run)) for each in consumers if (batch := each.batch) and batch.is_slow()
    ]
    if slow:
        time.sleep(_SECOND_LOOK_SECONDS)
    for consumer, batch, were_left in slow:
        if were_left - len(batch.to_run) < 2:
            consumer.relieve(batch)
