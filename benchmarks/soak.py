"""A long steady run, to see whether memory stays flat in workers, producers and Redis."""

import asyncio
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path
from statistics import median

import click
import psutil

from benchmarks.stage import scratch_folder, worker
from benchmarks.workload import tool_call
from hookbus import AsyncProducer, Event, Producer, Result
from hookbus.bus.bus import Bus
from hookbus.bus.limits import MIB
from tests.support import RedisServer, wait_until
from tests.support.streams import unfinished

POLICY = """
version: 1
hooks:
  - {name: staff, event: call, unless: {data.user: admin}, use: block}
  - {name: route, event: call, use: set, with: {values: {routed: payments}}}
  - name: budget
    event: call
    match: {labels.metered: "yes"}
    use: rate_limit
    with: {limit: 1000000000, per: 10s, by: session, cost: data.params.amount}
  - {name: flaky, event: call, match: {labels.flaky: "yes"}, use: "benchmarks.soak:fail_once"}
"""
AT_ONCE = 40
PLAIN_SHARE = 0.1  # on top of the events, sent one at a time by a plain Producer
SAMPLE_SECONDS = 20
IDS = "ids kept (thousands)"
SETTLING_SECONDS = 180  # ids are kept for two minutes, so Redis must grow for that long
MOST_GROWTH = 0.05


def fail_once(event: Event) -> None:
    if not event.retries:
        raise RuntimeError("the first attempt fails")


def _event(number: int) -> Event:
    """Sessions and traces never repeat, so whatever is kept for each of them shows as growth."""
    labels = {"metered": "yes" if number % 7 == 0 else "no", "flaky": "yes" if number % 997 == 0 else "no"}
    return Event("call", tool_call(number), session=f"session-{number // 20}", labels=labels)


def _check(number: int, verdict: Result) -> None:
    if verdict.blocked_by == "budget":  # it fails closed if a starved Redis is silent for two seconds
        click.echo(f"Event {number} was blocked: {verdict.reason}", err=True)
    elif verdict.status != ("allowed" if number % 10 else "blocked"):
        raise RuntimeError(f"Event {number} came back {verdict.status}: {verdict.reason}")


def _paced(count: int, rate: float) -> Iterator[tuple[range, float]]:
    """Portions of the numbers, each with the pause before it. Lost time is not made up for in a burst."""
    due = time.monotonic()
    for start in range(0, count, AT_ONCE):
        due = max(due + AT_ONCE / rate, time.monotonic() - 1)
        yield range(start, min(start + AT_ONCE, count)), max(due - time.monotonic(), 0)


def _plain_agent(url: str, rate: float, stop_file: Path) -> int:
    """Sends until the other agent is done, and returns how many events that made."""
    with Producer(url, source="plain", timeout=60) as producer:
        for numbers, pause in _paced(sys.maxsize, rate):
            if stop_file.exists():
                break
            time.sleep(pause)
            for number in numbers:
                _check(number, producer.publish(_event(number)))
    return numbers.start


def _async_agent(url: str, count: int, rate: float) -> None:
    async def send(producer: AsyncProducer, number: int) -> None:
        if number % 3:
            _check(number, await producer.publish(_event(number)))
        else:
            await producer.emit(_event(number))

    async def run() -> None:
        async with AsyncProducer(url, source="async", timeout=60) as producer, asyncio.TaskGroup() as tasks:
            for numbers, pause in _paced(count, rate):
                await asyncio.sleep(pause)
                for number in numbers:
                    await room.acquire()
                    tasks.create_task(send(producer, number)).add_done_callback(lambda _: room.release())

    room = asyncio.Semaphore(8 * AT_ONCE)
    asyncio.run(run())


def _inside_redis(bus: Bus) -> dict[str, float]:
    """Ids and replies come and go with the rate of events, so the other keys are also weighed apart."""
    keys = list(bus.redis.scan_iter(count=5000))
    ids = sum(b":seen:" in key for key in keys)
    others = (key for key in keys if b":seen:" not in key and b":reply:" not in key)
    with bus.redis.pipeline(transaction=False) as pipeline:
        for key in others:
            pipeline.memory_usage(key, samples=0)
        size = sum(filter(None, pipeline.execute()))
    used = bus.redis.info("memory")["used_memory"]
    return {"Redis: all data": used / MIB, "Redis: all but ids, replies": size / MIB, IDS: ids / 1000}


def soak(events: int, rate: float, results_mib: int) -> list[tuple[float, dict[str, float]]]:
    """Over time, every part's memory in MiB. Raises unless each event got one right result."""
    spawn = multiprocessing.get_context("spawn")
    with (
        scratch_folder() as folder,
        RedisServer(folder) as server,
        Bus(server.url) as bus,
        ProcessPoolExecutor(1, spawn) as plain,
        ProcessPoolExecutor(1, spawn) as concurrent,
    ):
        bus.set_limits(results_bytes=results_mib * MIB)
        (policy := folder / "hooks.yaml").write_text(POLICY)
        with worker(bus, policy, "--processes", 2) as workers:
            pids = {f"worker {number}": pid for number, pid in enumerate(workers.pids(), 1)}
            pids |= {"supervisor": workers.process.pid, "Redis: process": server.process.pid}
            pids["Producer"] = plain.submit(os.getpid).result()
            pids["AsyncProducer"] = concurrent.submit(os.getpid).result()
            agents = [
                plain.submit(_plain_agent, bus.url, rate * PLAIN_SHARE, folder / "stop"),
                concurrent.submit(_async_agent, bus.url, events, rate),
            ]
            samples, start = [], time.monotonic()
            try:
                while not wait(agents, SAMPLE_SECONDS, FIRST_COMPLETED).done:
                    sample = {name: psutil.Process(pid).memory_info().rss / MIB for name, pid in pids.items()}
                    samples.append((time.monotonic() - start, sample | _inside_redis(bus)))
            finally:
                (folder / "stop").touch()
            agents[1].result()
            events += agents[0].result()
            wait_until(lambda: unfinished(bus) == 0, 120, "the backlog to be worked off")
            if (results := bus.redis.xinfo_stream(bus.shards[0].results)["entries-added"]) != events:
                raise RuntimeError(f"{events:,} events got {results:,} results.")
            click.echo(f"{events:,} events and as many results in {time.monotonic() - start:.0f} s")
    return samples


@click.command(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.option("--events", type=click.IntRange(1), default=1_000_000, help="How many to send.")
@click.option("--rate", type=click.IntRange(1), default=1000, help="Events a second.")
@click.option("--results-mib", type=click.IntRange(1), default=64, help="The bus's results_bytes.")
def main(events: int, rate: int, results_mib: int) -> None:
    """Compare memory in the first and last third of the run, after three minutes of settling.

    Exits with 1 if any part grew by more than 5%.

    \b
    Example:
      python -m benchmarks.soak --events 500000
    """
    if events / rate < SETTLING_SECONDS + 120:
        raise click.UsageError(
            f"The run must last {SETTLING_SECONDS + 120} s. Raise --events or lower --rate."
        )
    steady = [memory for at, memory in soak(events, rate, results_mib) if at > SETTLING_SECONDS]
    third, grown = len(steady) // 3, []
    click.echo(f"{'MiB (medians)':28}{'first third':>12}{'last third':>12}{'change':>9}{'highest':>9}")
    for name in steady[0]:
        series = [memory[name] for memory in steady]
        first, last = median(series[:third]), median(series[-third:])
        click.echo(f"{name:28}{first:12.1f}{last:12.1f}{last / first - 1:+9.1%}{max(series):9.1f}")
        grown += [name] * (last > first * (1 + MOST_GROWTH))
    if IDS in grown:
        click.echo("Redis keeps two minutes of ids. If this machine could not hold the rate, lower --rate.")
    if grown:
        sys.exit(f"Not flat: {', '.join(grown)}")


if __name__ == "__main__":
    main()
