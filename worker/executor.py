"""Runs attempts: on the thread that read them or on threads of its own, and never past their time.

Python cannot interrupt a thread. So when a call runs out of time its thread is left behind, and another
goes on with the attempt.
"""

from __future__ import annotations

import os
import random
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from itertools import compress
from operator import attrgetter
from queue import SimpleQueue

import structlog

from hookbus.chain.run import Call
from hookbus.errors import HookbusError, describe
from hookbus.logs import log_context
from hookbus.threads import end_forked_child, start_thread
from hookbus.worker.attempt import DECIDED, OVER, Attempt, WorkerServices
from hookbus.worker.lane import Entry, Lane
from hookbus.worker.policy import PolicySnapshot
from hookbus.worker.slots import Slots

_FINISHED_AT_ONCE = 512  # Lua's `unpack` gives up near 8,000 values
MOST_STUCK_THREADS, _MOST_STUCK_IN_SHADOW = 8, 4
_OVERRUN_SECONDS, _MOST_OVERRUNS = 3.0, 512

_order_of, _source_of = attrgetter("order"), attrgetter("source")

log = structlog.get_logger()


class Executor:
    def __init__(self, services: WorkerServices, concurrency: int, clock: Callable[[], float]) -> None:
        self.services, self.slots, self._clock = services, Slots(concurrency), clock
        self.in_hand: defaultdict[Lane, dict[bytes, Attempt]] = defaultdict(dict)  # their leases are renewed
        self.has_work = threading.Event()  # wakes the watchdog, which clears it
        self._threads = _Threads(self._run_to_the_end)
        # A slot admits an attempt, and a permit lets it run. There may be a slot more for each lane.
        self._permits: SimpleQueue[None] = SimpleQueue()
        for _ in range(concurrency):
            self._permits.put(None)
        self._stuck: dict[Call, float] = {}  # by when each timed out
        self._unwritten: defaultdict[Lane, list[Attempt]] = defaultdict(list)
        self._writing: defaultdict[Lane, threading.Lock] = defaultdict(threading.Lock)
        self._is_forked = False
        os.register_at_fork(after_in_child=lambda: setattr(self, "_is_forked", True))

    def accept(self, lane: Lane, entries: list[Entry]) -> list[Attempt]:
        """Attempts for the entries that may run now. The others wait on the bus, for their turn or a slot."""
        if own := self.in_hand[lane]:
            entries = [entry for entry in entries if entry.id not in own]
        if any(map(_order_of, entries)):
            entries = lane.first_in_order(entries)
        policy = self._fresh_policy(lane)
        has_slot = self.slots.take(lane.is_emitted, [*map(_source_of, entries)])
        attempts = self._begin(lane, list(compress(entries, has_slot)), policy)
        if not all(has_slot):
            lane.defer([entry for entry, is_taken in zip(entries, has_slot, strict=True) if not is_taken])
        return attempts

    def accept_deferred(self, lane: Lane, entries: list[Entry]) -> list[Attempt]:
        """For entries for which slots are reserved."""
        policy = self._fresh_policy(lane)
        self.slots.add(lane.is_emitted, [*map(_source_of, entries)])
        return self._begin(lane, entries, policy)

    @property
    def is_waiting_on_handlers(self) -> bool:
        """Whether slow handlers fill the slots, and not merely attempts that wait for the processor."""
        return 2 * (self.slots.concurrency - self._permits.qsize()) >= self.slots.in_hand

    def start(self, attempts: list[Attempt]) -> None:
        """Run them to their end on other threads, none waiting for another."""
        if attempts:
            self._threads.start(attempts)

    def run(self, attempt: Attempt) -> bool:
        """Make its calls on this thread. False if one timed out, and the attempt went on without us."""
        self._permits.get()
        log_context.set(attempt.log_fields)
        try:
            if not self._make_calls(attempt):
                return False
        except Exception as error:
            # A handler can leave an event in any state, and that must cost only itself.
            log.exception("Cannot conclude the event")
            attempt.write_off(f"The event could not be concluded: {describe(error)}")
            self._make_calls(attempt)
        finally:
            log_context.set(None)
        self._permits.put(None)
        return True

    def finish(self, attempt: Attempt) -> None:
        """Write its outcome; or leave that to the thread that is writing now, which takes all that gather."""
        lane = attempt.lane
        if attempt.state is not DECIDED:
            return self.release(lane, [attempt])
        unwritten, writing = self._unwritten[lane], self._writing[lane]
        unwritten.append(attempt)
        while unwritten and writing.acquire(blocking=False):
            if attempts := unwritten[:_FINISHED_AT_ONCE]:
                del unwritten[: len(attempts)]
                answers = lane.finish([(each.entry, each.outcome) for each in attempts if each.outcome])
                self.finished(lane, attempts, answers)
            writing.release()
        return None

    def finished(self, lane: Lane, attempts: list[Attempt], answers: list[int]) -> None:
        """Take in what finish.lua answered. An attempt that it turned away has more calls to make."""
        done: list[Attempt] = []
        not_done: list[Attempt] = []
        for attempt, answer in zip(attempts, answers, strict=False):
            attempt.finished(answer)
            (done if attempt.state is OVER else not_done).append(attempt)
        self.release(lane, done)
        self.start(not_done)
        if len(answers) > len(attempts):  # the next event of an order key may run
            lane.note_deferred()

    def release(self, lane: Lane, attempts: list[Attempt]) -> None:
        own = self.in_hand[lane]
        for attempt in attempts:
            del own[attempt.entry.id]
            attempt.close()
        self.slots.free(lane.is_emitted, [attempt.entry.source for attempt in attempts])
        if with_deferred := [each for each in list(self.in_hand) if each.deferred]:
            random.shuffle(with_deferred)  # the shard that wakes first gets the slot
            for each in with_deferred:
                each.wake.set()

    def time_out_overdue(self) -> None:
        now = self._clock()
        for attempts in list(self.in_hand.values()):
            for attempt in list(attempts.values()):
                for call in attempt.current[:]:
                    if now - call.started > attempt.time_limit(call):
                        self._leave_behind(attempt, call)

    @property
    def stuck_threads(self) -> int:
        return len(self._stuck)

    @property
    def is_clogged(self) -> bool:
        """An outage or a rush makes many handlers overrun at once, and those soon come back.

        A hanging handler in shadow gathers no more threads, so a new process would not help.
        """
        long_ago, stuck = self._clock() - _OVERRUN_SECONDS, list(self._stuck.items())
        lost = sum(since < long_ago and call.handler.mode != "shadow" for call, since in stuck)
        return lost >= MOST_STUCK_THREADS or len(stuck) >= _MOST_OVERRUNS

    def _begin(self, lane: Lane, entries: list[Entry], policy: PolicySnapshot) -> list[Attempt]:
        attempts, own = [], self.in_hand[lane]
        for entry in entries:
            if own.setdefault(entry.id, attempt := Attempt(lane, entry, policy, self.services)) is attempt:
                attempts.append(attempt)
            else:
                self.slots.free(lane.is_emitted, [entry.source])
        if not self.has_work.is_set():
            self.has_work.set()
        return attempts

    def _fresh_policy(self, lane: Lane) -> PolicySnapshot:
        try:
            return self.services.heartbeat.fresh_snapshot()
        except HookbusError:
            return lane.outages.retry_until_connected(self.services.heartbeat.fresh_snapshot)

    def _run_to_the_end(self, attempt: Attempt) -> None:
        if self.run(attempt):
            self.finish(attempt)

    def _make_calls(self, attempt: Attempt) -> bool:
        current, clock = attempt.current, self._clock
        error: BaseException | None = None
        for call in attempt.next_calls:
            if self._stuck and self._is_hanging_in_shadow(call):
                attempt.skip(call)
                continue
            current.append(call)
            try:
                if (returned := call.make()) is not None:
                    call.handler.complete(returned, attempt.time_limit(call) - (clock() - call.started))
            except BaseException as raised:
                error = raised
            if self._is_forked:  # this is a handler's child, which must not go on as a worker
                end_forked_child(error)
            try:
                current.remove(call)
            except ValueError:  # the watchdog was first
                self._stuck.pop(call, None)
                attempt.returned_late(call)
                del error
                return False
            # The watchdog cannot act while a handler holds the interpreter, and a loop may cancel first.
            if (error or call.handler.timeout) and clock() - call.started >= attempt.time_limit(call):
                attempt.time_out(call)
            else:
                attempt.end_call(call, error)
            error = None  # its traceback holds this frame
        return True

    def _leave_behind(self, attempt: Attempt, call: Call) -> None:
        self._stuck[call] = self._clock()
        try:
            attempt.current.remove(call)
        except ValueError:  # it returned just now
            self._stuck.pop(call, None)
            return
        attempt.time_out(call)
        self._permits.put(None)  # on behalf of the thread that is left behind
        self.start([attempt])

    def _is_hanging_in_shadow(self, call: Call) -> bool:
        if not call.is_step or call.handler.mode != "shadow":
            return False
        return sum(stuck.handler is call.handler for stuck in list(self._stuck)) >= _MOST_STUCK_IN_SHADOW


class _Threads:
    """While attempts wait, one more thread is always on its way. It gets its turn when the others block.

    ThreadPoolExecutor would wake a thread for each attempt, and it loses count of its idle ones.
    """

    def __init__(self, work: Callable[[Attempt], None]) -> None:
        self._work = work
        self._waiting: deque[Attempt] = deque()
        self._wakeups: SimpleQueue[None] = SimpleQueue()
        self._lock = threading.Lock()
        self._idle, self._is_one_coming = 0, False

    def start(self, attempts: Iterable[Attempt]) -> None:
        self._waiting.extend(attempts)
        self._send_for_one()

    def _send_for_one(self) -> None:
        with self._lock:
            if self._is_one_coming or not self._waiting:
                return
            self._is_one_coming = True
            if self._idle:
                self._idle -= 1
                self._wakeups.put(None)
                return
        start_thread(self._execute)

    def _execute(self) -> None:
        while True:
            self._is_one_coming = False
            while self._work_on_next():
                pass
            with self._lock:
                self._idle += 1
            self._wakeups.get()

    def _work_on_next(self) -> bool:
        try:
            attempt = self._waiting.popleft()
        except IndexError:
            return False
        self._send_for_one()
        self._work(attempt)
        return True
