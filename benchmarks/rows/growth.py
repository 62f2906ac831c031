"""How time and memory grow with the input, and what a worker costs when nothing happens."""

import asyncio
import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

import psutil
import uvloop

from benchmarks import stage
from benchmarks.figures import Figure, Plan, Target
from benchmarks.systems.with_hookbus import ask, ask_async, crowd
from benchmarks.workload import prose
from hookbus import AsyncProducer, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.result_index import BLOCK_RESULTS
from tests.support import wait_until
from tests.support.workers import WorkerProcess

REPEATS = 100  # of a case's work, in a round
MB = 1e6

Work = Callable[[int], object]


class Case(NamedTuple):
    hooks: str
    open_work: Callable[[str], AbstractContextManager[Work]]  # takes the bus's URL


class Cost(NamedTuple):
    milliseconds: float
    worker_mb: float
    redis_kb: float


def sizes(plan: Plan) -> Iterator[Figure]:
    """Events of 1 KB, 10 KB, 100 KB and 1 MB"""
    notes = {"1 KB": 10**3, "10 KB": 10**4, "100 KB": 10**5, "1 MB": 10**6}
    return _growth(plan, {name: Case(stage.CHECKS, partial(_one_call, size)) for name, size in notes.items()})


def hooks(plan: Plan) -> Iterator[Figure]:
    """10, 100 and 1,000 hooks that all run"""
    names = {count: f"benchmarks.hooks:chain_of_{count}" for count in (10, 100, 1000)}
    return _growth(plan, {f"{n:,} hooks": Case(name, partial(_one_call, 400)) for n, name in names.items()})


def agents(plan: Plan) -> Iterator[Figure]:
    """1, 10 and 100 agents that each make a call at once"""
    counts = {"1 agent": 1, "10 agents": 10, "100 agents": 100}
    return _growth(plan, {name: Case(stage.CHECKS, partial(_a_call_each, n)) for name, n in counts.items()})


def idle(plan: Plan) -> Iterator[Figure]:
    """A worker with Python handlers, at rest after full load"""
    memory, supervisor_memory, cpu = [], [], []
    with stage.fresh_bus() as bus, stage.worker(bus) as worker:
        supervisor, process = psutil.Process(worker.process.pid), _process_of(worker)
        for _ in range(plan.rounds):
            crowd(bus.url, plan.seconds / 2)
            memory.append(process.memory_info().rss / MB)
            supervisor_memory.append(supervisor.memory_info().rss / MB)
            wait_until(lambda: _is_indexed(bus), 120, "the supervisor to index the results")
            cpu.append(_percent_of_a_core([supervisor, process], 3 * plan.seconds))
    yield Figure("memory of the supervisor", "MB", supervisor_memory)
    yield Target("memory of the worker process", "MB", memory, "under", 60)
    yield Target("idle, with its supervisor", "% of a core", cpu, "under", 1)


def _growth(plan: Plan, cases: dict[str, Case]) -> Iterator[Figure]:
    """Each case is ten times the one before it, and has a server and a worker of its own."""
    with ExitStack() as running:
        sides = {}
        for name, case in cases.items():
            bus = running.enter_context(stage.fresh_bus())
            worker = running.enter_context(stage.worker(bus, case.hooks))
            work = running.enter_context(case.open_work(bus.url))
            sides[name] = _Meter(bus, _process_of(worker), work, plan.sized(REPEATS)).take_round
        costs = plan.interleave(sides)
    measures = (("time", "ms"), ("worker's memory", "MB"), ("Redis's memory, each time", "KB"))
    for at, (measure, unit) in enumerate(measures):
        figures = [Figure(f"{name}, {measure}", unit, [cost[at] for cost in costs[name]]) for name in cases]
        steps = [larger / smaller for smaller, larger in itertools.pairwise(figures)]
        yield from figures
        steepest = max(steps, key=statistics.median)
        yield Target(
            f"{measure.partition(',')[0]}, at the steepest tenfold step", "×", steepest, "at most", 10
        )


class _Meter:
    def __init__(self, bus: Bus, process: psutil.Process, work: Work, repeats: int) -> None:
        self._bus, self._process, self._work, self._repeats = bus, process, work, repeats
        work(0)
        self._done, self._redis_before = 0, self._redis_bytes()

    def take_round(self) -> Cost:
        times = []
        for _ in range(self._repeats):
            self._done += 1
            start = time.perf_counter()
            self._work(self._done)
            times.append(time.perf_counter() - start)
        kept = max(1, self._redis_bytes() - self._redis_before) / self._done
        return Cost(statistics.median(times) * 1e3, self._process.memory_info().rss / MB, kept / 1e3)

    def _redis_bytes(self) -> int:
        """Of the keys alone: the server's own total moves with its clients' buffers."""
        sizes = self._bus.redis.pipeline(transaction=False)
        for key in self._bus.redis.scan_iter(count=10_000):
            sizes.memory_usage(key, samples=0)
        return sum(filter(None, sizes.execute()))


@contextmanager
def _one_call(note_bytes: int, url: str) -> Iterator[Work]:
    with Producer(url) as producer:
        yield partial(ask, producer, note=prose(note_bytes))


@contextmanager
def _a_call_each(count: int, url: str) -> Iterator[Work]:
    """Each agent has its own name, producer and connections."""
    producers = [AsyncProducer(url, source=f"agent-{number}") for number in range(count)]

    async def with_each(act: Callable) -> None:
        await asyncio.gather(*map(act, producers))

    with asyncio.Runner(loop_factory=uvloop.new_event_loop) as loop:
        try:
            yield lambda number: loop.run(with_each(partial(ask_async, number=number)))
        finally:
            loop.run(with_each(AsyncProducer.close))


def _process_of(worker: WorkerProcess) -> psutil.Process:
    [pid] = worker.pids()
    return psutil.Process(pid)


def _is_indexed(bus: Bus) -> bool:
    """Whether less than one block of results is left for the search index."""
    [shard] = bus.shards
    end = next((block for block, _ in bus.redis.xrevrange(shard.result_index, count=1)), b"0-0")
    return len(bus.redis.xrange(shard.results, b"(" + end, count=BLOCK_RESULTS)) < BLOCK_RESULTS


def _percent_of_a_core(processes: list[psutil.Process], seconds: float) -> float:
    def spent() -> float:
        return sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))

    before = spent()
    time.sleep(seconds)
    return (spent() - before) / seconds * 100


ROWS = [sizes, hooks, agents, idle]
