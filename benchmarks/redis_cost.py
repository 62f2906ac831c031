"""What one event costs Redis and a worker. CPU time is measured, so a busy machine matters little."""

import asyncio
from collections.abc import Callable
from statistics import median

import click
import psutil

from benchmarks.stage import CHECKS, scratch_folder, worker
from benchmarks.workload import CALLERS, check, tool_call
from hookbus import AsyncProducer, Event, Producer
from hookbus.bus.bus import Bus
from tests.support import RedisServer, wait_until
from tests.support.streams import unfinished

LIMITED = """
version: 1
hooks:
  - {name: mark, event: call, use: set, with: {values: {seen: true}}}
  - {name: permission, event: call, unless: {data.user: admin}, use: block}
  - {name: route, event: call, use: set, with: {values: {routed: payments}}}
  - {name: limit, event: call, use: rate_limit, with: {limit: 1000000000, per: 1h, by: source}}
"""
AOF = ("--appendonly", "yes", "--auto-aof-rewrite-percentage", 0)


def one_at_a_time(bus: Bus, count: int) -> None:
    with Producer(bus.url, source="billing-agent", timeout=60) as producer:
        for number in range(count):
            verdict = producer.publish(Event("call", tool_call(number)))
            check(number, verdict.blocked, verdict.data)


def many_at_once(bus: Bus, count: int, *, wait: bool = True) -> None:
    async def caller(producer: AsyncProducer) -> None:
        for number in numbers:
            if wait:
                verdict = await producer.publish(Event("call", tool_call(number)))
                check(number, verdict.blocked, verdict.data)
            else:
                await producer.emit(Event("call", tool_call(number)))

    async def run() -> None:
        async with AsyncProducer(bus.url, source="billing-agent", timeout=60) as producer:
            await asyncio.gather(*(caller(producer) for _ in range(CALLERS)))

    numbers = iter(range(count))
    asyncio.run(run())


def emitted(bus: Bus, count: int) -> None:
    many_at_once(bus, count, wait=False)


Send = Callable[[Bus, int], None]
CASES: dict[str, tuple[Send, bool, tuple[object, ...]]] = {  # how to send, with a limit?, server's options
    "one caller": (one_at_a_time, False, ()),
    f"{CALLERS} callers": (many_at_once, False, ()),
    f"{CALLERS} callers, AOF": (many_at_once, False, AOF),
    f"{CALLERS} callers, AOF, a limit": (many_at_once, True, AOF),
    "emitted, AOF": (emitted, False, AOF),
}


def cpu_costs(send: Send, is_limited: bool, options: tuple[object, ...], count: int) -> list[float]:
    """Microseconds of CPU for each event, in Redis and in the worker."""
    with scratch_folder() as folder, RedisServer(folder, *options) as server, Bus(server.url) as bus:
        (limited := folder / "hooks.yaml").write_text(LIMITED)
        with worker(bus, limited if is_limited else CHECKS) as workers:
            processes = [psutil.Process(pid) for pid in (server.process.pid, *workers.pids())]
            before = [sum(process.cpu_times()[:2]) for process in processes]
            send(bus, count)
            wait_until(lambda: unfinished(bus) == 0, 120)
            after = [sum(process.cpu_times()[:2]) for process in processes]
    return [(end - start) / count * 1e6 for start, end in zip(before, after, strict=True)]


def memory_costs(count: int) -> dict[str, float]:
    """Bytes for each event, from how far Redis's memory moves as each kind of key comes or goes."""

    def used() -> float:
        return bus.redis.info("memory")["used_memory"] / count

    def freed_by_deleting(pattern: str) -> float:
        keys, before = list(bus.redis.scan_iter(shard.prefix + pattern, count=10_000)), used()
        bus.redis.delete(*keys)
        return before - used()

    with scratch_folder() as folder, RedisServer(folder) as server, Bus(server.url) as bus:
        shard, empty = bus.shards[0], used()
        emitted(bus, count)
        costs = {"in the backlog, with its id": used() - empty}
        bus.redis.flushall()
        with worker(bus):
            many_at_once(bus, count)
        costs["its reply, for 30 s"] = freed_by_deleting("reply:*")
        costs["its id and verdict, for 2 min"] = freed_by_deleting("seen:*")
        costs["its result, until trimmed"] = freed_by_deleting("result*")
    return costs


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--events", type=click.IntRange(100, 100_000), default=20_000, help="In one round of a case.")
@click.option("--rounds", type=click.IntRange(1), default=3, help="Of each case.")
def main(events: int, rounds: int) -> None:
    """Measure CPU time and memory for each event of about 500 bytes. HOOKBUS_TEST_SERVER picks the server.

    \b
    Example:
      python -m benchmarks.redis_cost --rounds 1
    """
    click.echo(f"{'CPU µs an event: median (range)':32}{'Redis':>20}{'worker':>20}")
    for name, case in CASES.items():
        columns = zip(*(cpu_costs(*case, events) for _ in range(rounds)), strict=True)
        cells = (f"{median(each):.0f} ({min(each):.0f}-{max(each):.0f})" for each in columns)
        click.echo(f"{name:32}" + "".join(f"{cell:>20}" for cell in cells))
    click.echo("\nBytes in Redis for an event")
    for name, size in memory_costs(events).items():
        click.echo(f"{name:32}{size:20.0f}")


if __name__ == "__main__":
    main()
