import asyncio
import itertools
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

import pytest

from hookbus import (
    AccessError,
    AsyncProducer,
    ConfigError,
    Event,
    InvalidEventError,
    Producer,
    UnavailableError,
    load_policy,
)
from hookbus.bus import values
from hookbus.bus.bus import Bus
from hookbus.chain.scalars import as_scalar
from hookbus.producer.redis import RedisTransport
from tests.support import RedisServer, free_port, wait_until
from tests.support.records import with_shards
from tests.support.reviews import decide
from tests.support.streams import SCRIPTED, Gate, recorded, unfinished


@dataclass
class Row:
    id: int
    note: str


@pytest.fixture
def own_bus(tmp_path):
    with RedisServer(tmp_path / "redis") as server, Bus(server.url) as bus:
        bus.server = server
        yield bus


def nowhere():
    return f"redis://:hunter2@127.0.0.1:{free_port()}"


def test_with_redis_down_an_event_is_blocked_and_emit_raises(connect):
    producer, event = connect(nowhere()), Event("call", {"n": 1})
    verdict = producer.publish(event)
    assert (verdict.status, verdict.blocked, event.blocked, verdict.data) == (
        "unavailable",
        True,
        True,
        {"n": 1},
    )
    assert "Cannot reach Redis" in verdict.reason
    assert "hunter2" not in verdict.reason
    assert [each.status for each in producer.publish_batch([Event("call"), Event("call")])] == [
        "unavailable"
    ] * 2
    with pytest.raises(UnavailableError):
        producer.emit(Event("call"))


def test_a_silent_link_is_blocked_and_says_so(connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        verdict = connect(f"redis://127.0.0.1:{silent.getsockname()[1]}").publish(Event("call"), timeout=0.2)
    assert (verdict.status, verdict.blocked) == ("unavailable", True)
    assert "did not answer" in verdict.reason


def test_with_no_worker_an_event_is_blocked_and_says_so(connect, bus):
    verdict = connect(bus.url, namespace=bus.namespace).publish(Event("call"), timeout=1)
    assert (verdict.status, verdict.blocked) == ("expired", True)
    assert "no worker is running" in verdict.reason


def test_failing_open_is_for_outages_only(connect, tmp_path):
    assert not connect(nowhere(), fail_open=True).publish(Event("call")).blocked
    assert connect(nowhere(), fail_open=True).publish(Event("call", blocked=True)).blocked
    with RedisServer(tmp_path, "--requirepass", "right") as server:
        producer = connect(server.url.replace("//", "//:wrong@"), fail_open=True)
        verdict = producer.publish(Event("call"))
        assert (verdict.status, verdict.blocked) == ("invalid", True)
        with pytest.raises(AccessError):
            producer.emit(Event("call"))


def test_with_no_url_it_points_to_hookbus_up(connect):
    assert "hookbus up" in connect().publish(Event("call")).reason


@pytest.mark.parametrize(
    "options", [{"fail_open": "false"}, {"timeout": 0}, {"timeout": float("nan")}, {"url": "host"}]
)
def test_wrong_options_are_refused_at_once(connect, options):
    with pytest.raises(ConfigError):
        connect(**options)


def test_an_event_past_a_limit_raises_until_the_limit_is_raised(connect, bus):
    producer, event = (
        connect(bus.url, namespace=bus.namespace),
        Event("call", {"params": {"text": "x" * (8 << 20)}}),
    )
    with pytest.raises(InvalidEventError, match=r"data\.params\.text"):
        producer.publish(event)
    bus.set_limits(event_bytes=9 << 20)
    assert producer.emit(event) == event.id
    bus.set_limits(event_bytes=1024)
    with pytest.raises(InvalidEventError, match="event_bytes"):
        producer.emit(Event("call", {"text": "x" * 2000}))


ROWS = {
    "plain": lambda n: {"id": n, "name": "Ada Lovelace", "note": "x" * 400},
    "with dates": lambda n: (n, date(2026, 1, 2), "x" * 420),
    "objects": lambda n: Row(n, "x" * 420),
}


@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_a_huge_event_is_refused_without_a_walk_through_it(bus, row, monkeypatch):
    """Walking 50 MiB in Python takes many times a timeout. Calls are counted, as time is no fit measure."""
    event, steps, ticks = Event("call", {"params": {"rows": [row(7)] * 125_000}}), [], itertools.count()
    monkeypatch.setattr(values, "_sorted", lambda *arguments: pytest.fail("it was sorted"))
    monkeypatch.setattr(values, "as_scalar", lambda value: steps.append(1) or as_scalar(value))
    monkeypatch.setattr(values, "monotonic", lambda: time.monotonic() + 10 * next(ticks))
    producer = Producer(bus.url, namespace=bus.namespace, timeout=15, fail_open=True)
    with (
        producer,
        pytest.raises(InvalidEventError, match=r"data\.params\.rows, and the limit|within its timeout"),
    ):
        producer.publish(event)
    assert len(steps) < 20_000


def test_a_decimal_gets_one_verdict_everywhere_and_keeps_its_digits(connect, bus, start_worker, tmp_path):
    (policy := tmp_path / "hooks.yaml").write_text("""
version: 1
hooks:
  - {name: exact, event: pay, match: {data.cost: 7}, use: block}
  - {name: large, event: pay, when: data.cost > 50, use: block}
  - {name: budget, event: pay, use: rate_limit, with: {limit: 100, per: 1h, cost: data.cost}}
""")
    start_worker(policy)
    costs = [Decimal("5"), Decimal("7.00"), Decimal("50.01"), Decimal(1) / 3, Decimal("NaN")]
    producer = connect(bus.url, namespace=bus.namespace, timeout=30)
    on_the_bus = [producer.publish(Event("pay", {"cost": cost, "all": (cost,)})) for cost in costs]
    hooks = load_policy(policy, url=bus.url, namespace=bus.namespace)
    in_process = hooks.publish_batch([Event("pay", {"cost": cost}) for cost in costs])
    assert [each.blocked_by for each in on_the_bus] == [None, "exact", "large", None, "large"]
    assert [each.blocked_by for each in in_process] == [each.blocked_by for each in on_the_bus]
    assert [each.data for each in on_the_bus] == [{"cost": str(c), "all": [str(c)]} for c in costs]


def test_a_hooks_change_to_a_decimal_counts_and_half_an_emoji_is_judged(connect, bus, start_worker):
    start_worker(SCRIPTED)
    producer = connect(bus.url, namespace=bus.namespace, timeout=30)
    assert producer.publish(Event("call", {"cost": Decimal(900), "set": {"cost": 500}})).data["cost"] == 500
    half = "no \ud83d"
    verdict = producer.publish(Event("call", {"stop": half}, id=half, session=half, labels={half: half}))
    assert (verdict.status, verdict.reason, verdict.session) == ("blocked", "no \ufffd", "no \ufffd")
    assert producer.result(half).status == "blocked"


def test_an_ordered_batch_runs_in_order_and_its_results_are_found_on_any_shard(
    connect, bus, start_worker, tmp_path
):
    with_shards(bus, 4)
    start_worker(SCRIPTED)
    producer, log = connect(bus.url, namespace=bus.namespace, timeout=60), tmp_path / "runs"
    ids = [str(n) for n in range(40)]
    events = [Event("async", {"log": str(log), "sleep": 0.001}, id=each, order_key="cart") for each in ids]
    assert {each.status for each in producer.publish_batch(events)} == {"allowed"}
    assert log.read_text().split() == ids
    assert [producer.result(each).id for each in ids[:8]] == ids[:8]


def test_a_cancelled_wait_leaves_the_approval_for_the_next_try(bus, producer, start_worker):
    start_worker(SCRIPTED)
    cancelled = threading.Event()
    with ThreadPoolExecutor(1) as aside:
        waiting = aside.submit(producer.publish, Event("review"), review_wait=30, cancelled=cancelled)
        review_id = wait_until(lambda: recorded(bus))[0].review_id
        cancelled.set()
        decide(bus, review_id, approve=True, by="on-call")
        assert (waiting.result().status, waiting.result().review) == ("pending", "approved")
    assert producer.publish(Event("review")).status == "allowed"


def test_many_waits_for_reviews_share_their_reads(own_bus, start_worker):
    start_worker(SCRIPTED, bus=own_bus)
    transport = RedisTransport(own_bus, None)
    with Producer(own_bus.url, timeout=30) as producer:
        ids = [
            each.review_id for each in producer.publish_batch([Event("review", {"n": n}) for n in range(100)])
        ]
    decide(own_bus, ids[0], approve=False, by="on-call")
    reads, exchange = [], own_bus.exchange
    own_bus.exchange = lambda *arguments: reads.append(1) or exchange(*arguments)

    async def wait_for_all():
        until = time.monotonic() + 1
        return await asyncio.gather(*(transport.decision(each, until) for each in ids))

    first, *others = asyncio.run(wait_for_all())
    assert (first["review"], first["decided_by"], others) == ("rejected", "on-call", [{}] * 99)
    assert len(reads) < 20


def test_a_failed_emit_keeps_its_id_and_a_resend_is_one_event(connect, bus):
    event = Event("call")
    with pytest.raises(UnavailableError):
        connect(nowhere()).emit(event)
    first_id, producer = event.id, connect(bus.url, namespace=bus.namespace)
    assert [producer.emit(event), producer.emit(Event("call", id=first_id))] == [first_id] * 2
    assert unfinished(bus) == 1


def test_a_batch_keeps_its_order_and_a_bad_event_costs_only_itself(connect, bus, start_worker):
    start_worker(SCRIPTED)
    events = [Event("call", {"n": n, "bad": object() if n == 7 else None}) for n in range(1500)]
    results = connect(bus.url, namespace=bus.namespace, timeout=60).publish_batch(events)
    assert [each.data["n"] for each in results] == list(range(1500))
    assert [(each.data["n"], each.status) for each in results if each.blocked] == [(7, "invalid")]
    assert events[7].blocked


def test_a_thousand_waiting_tasks_and_many_threads_share_a_few_connections(own_bus, start_worker, tmp_path):
    gate = Gate(tmp_path)

    def connections():
        return len(own_bus.redis.client_list())

    async def crowd():
        async with AsyncProducer(own_bus.url, timeout=60) as producer:
            return await asyncio.gather(*(producer.publish(Event("call", {"n": n})) for n in range(1000)))

    with Producer(own_bus.url, timeout=60) as producer, ThreadPoolExecutor(101) as threads:
        tasks = threads.submit(asyncio.run, crowd())
        plain = [
            threads.submit(producer.publish, Event("call", {"n": n, "gate": gate.path})) for n in range(100)
        ]
        wait_until(lambda: unfinished(own_bus) == 1100)
        assert len([each for each in own_bus.redis.client_list() if each["cmd"] == "xread"]) <= 6
        assert connections() < 40
        gate.open()
        start_worker(SCRIPTED, bus=own_bus)
        assert [(each.status, each.data["n"]) for each in tasks.result()] == [
            ("allowed", n) for n in range(1000)
        ]
        assert [each.result().data["n"] for each in plain] == list(range(100))


def test_a_waiting_caller_rides_out_a_restart_of_redis(connect, own_bus, start_worker):
    with ThreadPoolExecutor(1) as aside:
        verdict = aside.submit(connect(own_bus.url, timeout=60).publish, Event("call"))
        wait_until(lambda: unfinished(own_bus) == 1)
        own_bus.server.stop()
        own_bus.server.start()
        start_worker(SCRIPTED, bus=own_bus)
        assert verdict.result().status == "allowed"
    assert len(recorded(own_bus)) == 1


FORKING = """
import os, sys
from hookbus import Event, Producer
bus = Producer(sys.argv[1], namespace=sys.argv[2], timeout=30)

def work():
    for n in range(20):
        data = {"pid": os.getpid(), "n": n}
        for verdict in (bus.publish(Event("call", data)), *bus.publish_batch([Event("call", data)])):
            assert (verdict.status, verdict.data) == ("allowed", data), verdict

work()
if child := os.fork():
    work()
    assert os.waitpid(child, 0)[1] == 0
    work()
else:
    work()
    bus.close()
"""


def test_a_producer_survives_a_fork(bus, start_worker):
    start_worker(SCRIPTED)
    subprocess.run([sys.executable, "-P", "-W", "ignore", "-c", FORKING, bus.url, bus.namespace], check=True)
    assert len(recorded(bus)) == 160


def test_importing_the_library_is_light_and_configures_no_logging():
    program = """
import logging, sys
from hookbus import HookManager, Producer, AsyncProducer
Producer("redis://localhost")
assert not {"asyncio", "redis", "structlog", "click", "pydantic"} & set(sys.modules), set(sys.modules)
assert not logging.root.handlers and not logging.getLogger("hookbus").handlers
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
