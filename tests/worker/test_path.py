"""An event crosses few files, and docs/architecture.md walks through them all."""

import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter

from benchmarks.hooks import checks
from benchmarks.workload import tool_call
from hookbus import Event, Producer
from hookbus.bus.fleet import WorkerInfo
from hookbus.worker import heartbeat as heartbeats
from hookbus.worker.consumer import Consumer
from hookbus.worker.policy import HookSource
from hookbus.worker.tally import Tally
from tests.support.docs import ROOT
from tests.worker.parts import Parts

SOURCE = ("hookbus", "producer", "worker", "handlers")
MOST_FILES = 20


class Checks(HookSource):
    name = "checks"

    def refresh(self, registered):
        return checks


@contextmanager
def tracing(files):
    def note(frame, kind, argument):
        path = Path(frame.f_code.co_filename).resolve()
        if kind == "call" and path.is_relative_to(ROOT) and path.parts[len(ROOT.parts)] in SOURCE:
            files.add(str(path.relative_to(ROOT)))

    files.clear()
    sys.setprofile(note)
    try:
        yield
    finally:
        sys.setprofile(None)


def test_an_allowed_event_crosses_at_most_twenty_files(bus, aside, monkeypatch):
    monkeypatch.setattr(heartbeats, "start_thread", lambda work: None)
    heartbeat = heartbeats.Heartbeat(
        bus, Checks(), Tally(), lambda: WorkerInfo(consumer="w", host="h", pid=1, hooks="checks")
    )
    heartbeat.join(replace=False)
    worker, in_agent, in_worker = Parts(bus, checks, heartbeat=heartbeat, clock=perf_counter), set(), set()
    lane = next(each for each in worker.lanes if not each.is_emitted)
    consumer = Consumer(lane, worker.executor, stopping := threading.Event())
    ids = (str(number) for number in range(10_000) if bus.shard_for("agent", str(number)) is lane.shard)

    def publish(event_id):
        with tracing(in_agent):
            return producer.publish(Event("call", tool_call(1), id=event_id))

    with Producer(bus.url, namespace=bus.namespace, source="agent", timeout=30) as producer:
        for _ in range(2):  # the first also connects, and fills caches
            heartbeat.beat()
            stopping.clear()
            verdict = aside(publish, next(ids))
            with tracing(in_worker):
                while not (decided := consumer.step([])):
                    pass
                stopping.set()
                consumer.step(decided)
            assert verdict.result().data["routed"] == "payments"

    crossed = in_agent | in_worker
    assert {"producer/producer.py", "worker/attempt.py", "hookbus/chain/run.py"} <= crossed
    assert len(crossed) <= MOST_FILES, " ".join(sorted(crossed))
    walk = (ROOT / "docs/architecture.md").read_text().partition("## When that goes wrong")[0]
    assert {name for name in crossed if f"`{name}`" not in walk} == set()
