"""An agent process. It publishes at a steady pace, and writes down all that it was told.

    python -m tests.faults.agent URL NAME plain|async SEED EVENTS_A_SECOND JOURNAL TIMEOUT...

A number on standard input sets how many seconds its clock is wrong by. The end of input stops it.
"""

import asyncio
import itertools
import json
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from queue import SimpleQueue
from random import Random

from hookbus import AsyncProducer, Event, HookbusError, Producer
from tests.faults.workload import random_call

THREADS, TASKS, BURST = 8, 6, 10  # more threads than a Producer has connections of their own for

WITH_ORDER_KEYS = not os.environ.get("WITHOUT_ORDER_KEYS")

true_time = time.time


class Agent:
    def __init__(self, url, name, seed, rate, journal, timeouts):
        self.url, self.name, self.seed, self.rate, self.journal = url, name, seed, rate, journal
        self.stopping, self.skew, self.numbers = threading.Event(), 0.0, itertools.count()
        self.timeouts, self.emit_timeout = timeouts, statistics.median(timeouts)
        self.unwritten = SimpleQueue()
        time.time = lambda: true_time() + self.skew
        time.time_ns = lambda: int(time.time() * 1e9)

    def run_plain(self):
        def keep_calling(number):
            for [(event_id, data)], timeout, pause in self.rounds(number, THREADS, 1):
                for _ in self.sendings(event_id):
                    event, began = event_of(event_id, data), true_time()
                    try:
                        told = producer.publish(event, timeout=timeout) if timeout else producer.emit(event)
                    except HookbusError as error:
                        told = error
                    if self.note(event_id, data, began, timeout, told):
                        break
                time.sleep(pause())

        with Producer(self.url, source=self.name, timeout=self.emit_timeout) as producer:
            list(ThreadPoolExecutor(THREADS).map(keep_calling, range(THREADS)))

    async def run_async(self):
        async def call(event_id, data, timeout):
            for _ in self.sendings(event_id):
                event, began = event_of(event_id, data), true_time()
                try:
                    told = await (
                        producer.publish(event, timeout=timeout) if timeout else producer.emit(event)
                    )
                except HookbusError as error:
                    told = error
                if self.note(event_id, data, began, timeout, told):
                    break

        async def keep_calling(number):
            for calls, timeout, pause in self.rounds(number, TASKS, BURST):
                await asyncio.gather(*(call(*each, timeout) for each in calls))
                await asyncio.sleep(pause())

        async with AsyncProducer(self.url, source=self.name, timeout=self.emit_timeout) as producer:
            await asyncio.gather(*map(keep_calling, range(TASKS)))

    def rounds(self, caller, callers, size):
        """Calls, their timeout (None to emit them), and how long to rest after them."""
        random = Random(f"{self.seed} {self.name} {caller}")
        while not self.stopping.is_set():
            due = true_time() + random.uniform(0.5, 1.5) * size * callers / self.rate
            ids = (f"{self.name}-{next(self.numbers)}" for _ in range(size))
            calls = [(event_id, random_call(random, true_time(), WITH_ORDER_KEYS)) for event_id in ids]
            timeout = None if caller % 3 == 0 else random.choice(self.timeouts)
            yield calls, timeout, lambda due=due: max(due - true_time(), 0)

    def sendings(self, event_id):
        """Half of the calls that get no answer are sent once more, under the same id."""
        return range(1 + int(event_id[-1]) % 2)

    def note(self, event_id, data, began, timeout, told):
        """Whether the call needs no repeating. One in a hundred is repeated all the same."""
        call = {"id": event_id, "source": self.name, "data": data, "began": began, "ended": true_time()}
        if isinstance(told, HookbusError):
            call |= {"status": "unconfirmed", "reason": str(told)}
        elif isinstance(told, str):
            call |= {"status": "confirmed"}
        else:
            call |= {name: getattr(told, name) for name in ("status", "blocked", "blocked_by", "reason")}
        self.write(call | {"timeout": timeout or self.emit_timeout})
        return call["status"] not in ("unconfirmed", "unavailable", "expired") and not event_id.endswith("01")

    def write(self, line):
        self.unwritten.put(line)  # a slow disk must not hold up the callers

    def keep_journal(self):
        while line := self.unwritten.get():
            self.journal.write(json.dumps(line).encode() + b"\n")

    def watch_for_standstills(self):
        """A busy machine can keep this process from running, which is no fault of the producer's."""
        before, queued_before = true_time(), seconds_queued()
        while True:
            time.sleep(0.02)
            queued, now = seconds_queued(), true_time()
            if (lost := max(now - before - 0.02, queued - queued_before)) > 0.005:
                self.write({"standstill": [now - lost, now], "source": self.name})
            before, queued_before = now, queued

    def obey(self):
        for line in sys.stdin:
            self.skew = float(line)
        self.stopping.set()


def event_of(event_id, data):
    order = {"order_key": data["params"]["order_key"]} if "order_key" in data["params"] else {}
    return Event("before_tool_call", data, id=event_id, **order)


def seconds_queued():
    """How long the main thread has waited for a processor in all, where the system tells."""
    try:
        return int(Path("/proc/self/schedstat").read_bytes().split()[1]) / 1e9
    except OSError:
        return 0.0


def main(url, name, style, seed, rate, journal_path, *timeouts):
    journal = open(journal_path, "ab", buffering=0)  # noqa: SIM115
    agent = Agent(url, name, seed, float(rate), journal, [*map(float, timeouts)])
    for work in (agent.obey, agent.watch_for_standstills):
        threading.Thread(target=work, daemon=True).start()
    (writer := threading.Thread(target=agent.keep_journal, daemon=True)).start()
    agent.run_plain() if style == "plain" else asyncio.run(agent.run_async())
    agent.write(None)
    writer.join()


if __name__ == "__main__":
    main(*sys.argv[1:])
