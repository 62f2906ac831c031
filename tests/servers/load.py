"""Steady load on hooks.yaml, and a comparison of what agents were told with what the bus recorded."""

import itertools
import signal
import threading
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from hookbus import Event, HookbusError, Producer
from tests.support import wait_until
from tests.support.streams import recorded, unfinished

HOOKS = Path(__file__).with_name("hooks.yaml")
BUDGET, TRIES = 5, 8  # each session tries for more than hooks.yaml gives it
ROUNDS = [1, pytest.param(2, marks=pytest.mark.long)]  # of a disturbance


def with_options(url, **options):
    query = "&".join(f"{name}={value}" for name, value in options.items())
    return f"{url}{'&' if '?' in url else '?'}{query}"


@contextmanager
def paused(*servers):
    for server in servers:
        server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for server in servers:
            server.process.send_signal(signal.SIGCONT)


class Load:
    """Agents that wait, emit and send batches, for as long as the `with` block lasts."""

    def __init__(self, bus, timeout=30):
        self.bus, self.verdicts, self.emitted = bus, [], []
        self._producer = Producer(bus.url, namespace=bus.namespace, source="load", timeout=timeout)
        self._numbers, self._name = itertools.count(), uuid.uuid4().hex[:6]
        self._stopping, self._threads = threading.Event(), ThreadPoolExecutor(4)
        self._rounds = [0] * 4

    def __enter__(self):
        steps = enumerate([self._publish, self._publish, self._emit, self._publish_batch])
        self._agents = [self._threads.submit(self._repeat, *step) for step in steps]
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._threads.shutdown()
        self._producer.close()
        for agent in self._agents:
            agent.result()

    def carry_on(self):
        """Return once every agent has been served many more times."""
        before = list(self._rounds)
        wait_until(
            lambda: all(now > then + 20 for now, then in zip(self._rounds, before, strict=True)),
            60,
            "the agents to be served",
        )

    def check(self):
        """Nothing accepted is lost or doubled, and nothing is allowed that should not be.

        Returns how many calls each session was allowed, for the sessions that made all their tries.
        """
        wait_until(lambda: unfinished(self.bus) == 0, 60, "the backlog to be worked off")
        results = [result for result in recorded(self.bus) if result.source == "load"]
        statuses = {result.id: result.status for result in results}
        assert len(statuses) == len(results), "an event has two results"
        assert [event_id for event_id in self.emitted if event_id not in statuses] == []
        told = [verdict for verdict in self.verdicts if verdict.status not in ("expired", "unavailable")]
        assert [verdict for verdict in told if statuses.get(verdict.id) != verdict.status] == []
        assert not any(result.status == "allowed" for result in results if result.data["tool"] == "wipe")
        allowed = Counter(result.session for result in results if result.status == "allowed")
        assert max(allowed.values()) == BUDGET
        tries = Counter(result.session for result in results)
        return [allowed[session] for session, count in tries.items() if count == TRIES]

    def _repeat(self, number, step):
        while not self._stopping.wait(0.005):
            self._rounds[number] += step()

    def _event(self):
        session, attempt = divmod(next(self._numbers), TRIES)
        return Event("pay", {"tool": "refund" if attempt else "wipe"}, session=f"{self._name}-{session}")

    def _publish(self):
        return self._note([self._producer.publish(self._event())])

    def _publish_batch(self):
        return self._note(self._producer.publish_batch([self._event() for _ in range(4)]))

    def _emit(self):
        try:
            self.emitted.append(self._producer.emit(self._event()))
        except HookbusError:
            return False
        return True

    def _note(self, verdicts):
        self.verdicts += verdicts
        return all(verdict.status in ("allowed", "blocked") for verdict in verdicts)
