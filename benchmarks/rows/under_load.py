"""What other work costs a caller who waits, and what more worker processes bring."""

import asyncio
import itertools
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import uvloop

from benchmarks import stage
from benchmarks.figures import Figure, Plan, Target, percentile_ms
from benchmarks.systems.with_hookbus import alone, ask, expect
from benchmarks.workload import CALLERS, WrongVerdictError, many_callers, time_calls, tool_call
from hookbus import AsyncProducer, Event, Producer, Result
from hookbus.bus.bus import Bus
from hookbus.monitoring.metrics import read_totals
from hookbus.monitoring.status import read_status
from tests.support import wait_until

BACKLOG = 100_000
SLEEPERS = 16
IO_SECONDS, IO_CONCURRENCY = 0.02, 8


def backlog(plan: Plan) -> Iterator[Figure]:
    """A waiting caller behind 100,000 emitted events"""
    with stage.served_bus() as idle, stage.fresh_bus() as busy:
        behind = _Backlog(busy, plan.sized(BACKLOG))
        sides = {"idle": partial(alone, idle.url, plan.seconds), "busy": partial(behind.call, plan.seconds)}
        times = plan.interleave(sides)
        behind.check_verdicts()
    idle_tail = percentile_ms("idle, 99th percentile", times["idle"], 0.99)
    busy_tail = percentile_ms(f"behind {behind.size:,}, 99th percentile", times["busy"], 0.99)
    yield from (idle_tail, busy_tail, percentile_ms(f"behind {behind.size:,}, median", times["busy"]))
    yield Target("99th percentile, against idle", "×", busy_tail / idle_tail, "at most", 10)


def sleepers(plan: Plan) -> Iterator[Figure]:
    """A waiting caller while 16 handlers sleep for a second each"""
    with stage.served_bus(stage.WAITS) as idle, stage.served_bus(stage.WAITS) as busy:
        alone(busy.url, plan.seconds / 5)
        times = plan.interleave(
            {
                "idle": partial(alone, idle.url, plan.seconds),
                "busy": partial(_call_among_sleepers, busy.url, plan.seconds),
            }
        )
    idle_tail = percentile_ms("idle, 99th percentile", times["idle"], 0.99)
    busy_tail = percentile_ms("among sleepers, 99th percentile", times["busy"], 0.99)
    yield from (idle_tail, busy_tail)
    # One long stall is a single call, which no percentile would show.
    yield Figure("among sleepers, slowest call", "ms", [max(each) * 1e3 for each in times["busy"]])
    yield Target("99th percentile, more than idle", "ms", busy_tail - idle_tail, "under", 10)


def processes(plan: Plan) -> Iterator[Figure]:
    """Handlers that wait 20 ms on I/O, 8 at once in each process"""
    with ExitStack() as running:
        sides = {}
        for count in (1, 2, 4):
            options = ("--processes", count, "--concurrency", IO_CONCURRENCY)
            bus = running.enter_context(stage.served_bus(stage.WAITS, *options))
            sides[count] = lambda url=bus.url: uvloop.run(_rate_of_waits(url, plan.seconds))
        samples = plan.interleave(sides)
    rates = {count: Figure(f"--processes {count}", "verdicts/s", rounds) for count, rounds in samples.items()}
    yield from rates.values()
    yield Target("verdicts a second, 4 processes against 1", "×", rates[4] / rates[1], "at least", 3.6)


class _Backlog:
    """It is topped up before each round, while no worker runs."""

    def __init__(self, bus: Bus, size: int) -> None:
        self.bus, self.size = bus, size
        self._numbers = itertools.count()

    def call(self, seconds: float) -> list[float]:
        uvloop.run(self._emit(self.size - self._left()))
        with stage.worker(self.bus) as worker, Producer(self.bus.url) as producer:
            ask(producer, next(self._numbers))
            times, slice_seconds = [], seconds / 10
            for _ in range(10):  # calls after the backlog's end would flatter the figure
                times += time_calls(partial(ask, producer), self._numbers, slice_seconds)
                if not self._left():
                    break
            worker.terminate()
        return times

    def check_verdicts(self) -> None:
        """Nobody waits for the verdicts of emitted events, so the bus's own counts must bear them out."""
        with stage.worker(self.bus) as worker:
            wait_until(lambda: not self._left(), 300, what="the backlog to end")
            worker.terminate()
        sent = next(self._numbers)
        guests = len(range(0, sent, 10))
        found = {status: count for status, count in read_totals(self.bus).statuses.items() if count}
        if found != {"allowed": sent - guests, "blocked": guests}:
            raise WrongVerdictError(f"{sent} events, {guests} of them from guests, ended as {found}.")

    def _left(self) -> int:
        return sum(lane.unfinished for lane in read_status(self.bus).total.lanes.values())

    async def _emit(self, count: int) -> None:
        numbers = itertools.islice(self._numbers, count)

        async def agent() -> None:
            for number in numbers:
                await producer.emit(Event("call", tool_call(number)))

        async with AsyncProducer(self.bus.url) as producer:
            await asyncio.gather(*(agent() for _ in range(CALLERS)))


def _call_among_sleepers(url: str, seconds: float) -> list[float]:
    done = threading.Event()

    def sleep_again_and_again() -> None:
        while not done.is_set():
            _check_wait(others.publish(Event("wait", {"seconds": 1})))

    with Producer(url) as producer, Producer(url) as others, ThreadPoolExecutor(SLEEPERS) as threads:
        ask(producer, 0)
        sleeping = [threads.submit(sleep_again_and_again) for _ in range(SLEEPERS)]
        try:  # with no warm-up, so that the moment at which they fall asleep is in the figure
            times = time_calls(partial(ask, producer), itertools.count(1), seconds)
        finally:
            done.set()
        for sleeper in sleeping:
            sleeper.result()
    return times


async def _rate_of_waits(url: str, seconds: float) -> float:
    async def wait(_: int) -> None:
        _check_wait(await producer.publish(Event("wait", {"seconds": IO_SECONDS})))

    async with AsyncProducer(url) as producer:
        return await many_callers(wait, seconds)


def _check_wait(result: Result) -> None:
    expect(result, "allowed")
    if not result.data.get("waited"):
        raise WrongVerdictError("An event was allowed, though its handler had not finished.")


ROWS = [backlog, sleepers, processes]
