"""Many agents on one bus: a quiet one beside a flood, a thousand at once, and events in order."""

import asyncio
import itertools
import multiprocessing
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from multiprocessing.synchronize import Event as Flag
from time import perf_counter
from typing import NamedTuple

import uvloop

from benchmarks import stage
from benchmarks.figures import Figure, Plan, Target, percentile_ms
from benchmarks.systems.with_hookbus import alone, expect
from benchmarks.workload import CALLERS, check, many_callers, one_caller, tool_call
from hookbus import AsyncProducer, Event, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.limits import MIB, Limits
from tests.support import wait_until
from tests.support.streams import unfinished

FLOODS = "benchmarks.hooks:floods"
MANY = 1000
BACKLOG = 20_000


class Flood(NamedTuple):
    """Callers that each send one kind of event, again and again or once. `caps` are those that it fills."""

    name: str
    data: dict
    callers: int
    is_emitted: bool = False
    caps: tuple[str, ...] = ()


KINDS = {
    "600 calls to a slow hook": Flood("wait", {"seconds": 1}, 600),
    "200 emitted events that hang": Flood("wait", {"seconds": 3600}, 200, is_emitted=True),
    "36 dead letters of 8 MB": Flood("fail", {"text": "x " * 4_000_000}, 36, True, ("dead_bytes",)),
    "10,000 waiting reviews": Flood("review", {}, 16, caps=("review_entries",)),
    "100 KB results": Flood("grow", {}, 4, caps=("recent_bytes",)),
}


def floods(plan: Plan) -> Iterator[Figure]:
    """A quiet agent beside a noisy one. Each of its calls must get the right verdict"""
    with stage.served_bus(FLOODS) as idle:
        for label, flood in KINDS.items():
            with stage.served_bus(FLOODS, "--retries", 0) as busy, _flooded(busy, flood, plan):
                sides = {bus: partial(alone, bus.url, plan.seconds) for bus in (idle, busy)}
                times = plan.interleave(sides)
                with Producer(busy.url, source="quiet", timeout=30) as quiet:
                    expect(quiet.publish(Event("review")), "pending")
                    expect(quiet.result(quiet.emit(Event("call", tool_call(1))), wait=30), "allowed")
            tail = percentile_ms(f"beside {label}, 99th percentile", times[busy], 0.99)
            yield tail
            ratios = tail / percentile_ms("idle", times[idle], 0.99)
            yield Target(f"beside {label}, against idle", "×", ratios, "at most", 10)


def sources(plan: Plan) -> Iterator[Figure]:
    """One agent, and 1,000 that take turns"""
    with stage.served_bus() as bus:
        events = {
            count: partial(_call, source=lambda n, count=count: f"agent-{n % count}") for count in (1, MANY)
        }
        times = plan.interleave(
            {n: partial(_alone, bus.url, each, plan.seconds) for n, each in events.items()}
        )
        rates = plan.interleave(
            {n: partial(_crowd, bus.url, each, plan.seconds) for n, each in events.items()}
        )
    medians = {n: percentile_ms(f"{n:,} agent(s), median", rounds) for n, rounds in times.items()}
    speeds = {
        n: Figure(f"{n:,} agent(s), {CALLERS} callers", "verdicts/s", rounds) for n, rounds in rates.items()
    }
    yield from (*medians.values(), *speeds.values())
    yield Target("median, 1,000 against one", "×", medians[MANY] / medians[1], "at most", 1.1)
    yield Target("verdicts a second, 1,000 against one", "×", speeds[MANY] / speeds[1], "at least", 0.9)


def order_keys(plan: Plan) -> Iterator[Figure]:
    """Events with 1,000 order keys, and with none"""
    size = plan.sized(BACKLOG)
    keyed = partial(_call, order_key=lambda n: f"key-{n % MANY}")
    in_runs = partial(_call, order_key=lambda n: f"key-{n * MANY // size}")
    with stage.served_bus() as bus:
        sides = {"no keys": _call, "keys": keyed}
        waiting = plan.interleave(
            {k: partial(_crowd, bus.url, each, plan.seconds) for k, each in sides.items()}
        )
    sides |= {"each key's events in a run": in_runs}
    emitted = plan.interleave({label: partial(_work_off, each, size) for label, each in sides.items()})
    for how, samples in ((f"{CALLERS} callers", waiting), ("a backlog", emitted)):
        plain, *ordered = (Figure(f"{how}, {label}", "events/s", each) for label, each in samples.items())
        yield from (plain, *ordered)
        yield from (
            Target(f"{each.label}, against none", "×", each / plain, "at least", 0.5) for each in ordered
        )


def _call(number: int, **by_number: Callable[[int], str]) -> Event:
    return Event("call", tool_call(number), **{field: value(number) for field, value in by_number.items()})


def _alone(url: str, event: Callable[[int], Event], seconds: float) -> list[float]:
    def ask(number: int) -> None:
        result = producer.publish(event(number))
        check(number, result.blocked, result.data)

    with Producer(url) as producer:
        return one_caller(ask, seconds)


def _crowd(url: str, event: Callable[[int], Event], seconds: float) -> float:
    async def rate() -> float:
        async def ask(number: int) -> None:
            result = await producer.publish(event(number))
            check(number, result.blocked, result.data)

        async with AsyncProducer(url) as producer:
            return await many_callers(ask, seconds)

    return uvloop.run(rate())


def _work_off(event: Callable[[int], Event], size: int) -> float:
    """Events a second, from the first result to the last."""

    async def emit() -> None:
        async with AsyncProducer(bus.url, timeout=60) as producer:
            for start in range(0, size, 500):
                await asyncio.gather(*(producer.emit(event(n)) for n in range(start, min(start + 500, size))))

    with stage.fresh_bus() as bus:
        uvloop.run(emit())
        with stage.worker(bus):
            wait_until(lambda: not unfinished(bus), 300, "the backlog to end")
        stream = bus.redis.xinfo_stream(bus.shards[0].results)
    first, last = (int(stream[end][0].partition(b"-")[0]) for end in ("first-entry", "last-entry"))
    return stream["length"] / max(last - first, 1) * 1000


@contextmanager
def _flooded(bus: Bus, flood: Flood, plan: Plan) -> Iterator[None]:
    """From a process of its own. A shortened run has smaller caps to fill."""
    usual = Limits(recent_bytes=256 * MIB)  # the default would need as much memory as all other rows
    bus.set_limits(**{cap: plan.sized(getattr(usual, cap)) for cap in flood.caps})
    if flood.caps and flood.is_emitted:
        flood = flood._replace(callers=plan.sized(flood.callers))
    spawn = multiprocessing.get_context("spawn")
    process = spawn.Process(target=_flood, args=(bus.url, flood, is_at_its_height := spawn.Event()))
    process.start()
    try:
        wait_until(is_at_its_height.is_set, 300, "the flood to reach its height")
        yield
    finally:
        process.kill()
        process.join()


def _flood(url: str, flood: Flood, is_at_its_height: Flag) -> None:
    numbers, began = itertools.count(), perf_counter()

    async def send(producer: AsyncProducer) -> None:
        if flood.is_emitted:
            await producer.emit(Event(flood.name, flood.data))
        while flood.caps or not flood.is_emitted:
            data = {} if flood.is_emitted else flood.data
            result = await producer.publish(
                Event("call" if flood.is_emitted else flood.name, data | {"n": next(numbers)})
            )
            is_refused = result.status == "unavailable" or "too many" in (result.reason or "")
            if is_refused or (not flood.caps and perf_counter() > began + 1):
                is_at_its_height.set()
            await asyncio.sleep(0.1 if is_refused or flood.is_emitted else 0)

    async def run() -> None:
        async with AsyncProducer(url, source="noisy", timeout=60 if flood.caps else 5) as producer:
            await asyncio.gather(*(send(producer) for _ in range(flood.callers)), return_exceptions=True)
        is_at_its_height.set()

    uvloop.run(run())


ROWS = [floods, sources, order_keys]
