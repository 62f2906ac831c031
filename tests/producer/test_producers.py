import asyncio
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import (
    AccessError,
    AsyncProducer,
    ConfigError,
    Event,
    InvalidEventError,
    Producer,
    UnavailableError,
)
from hookbus.bus.bus import Bus
from tests.support import RedisServer, free_port, wait_until
from tests.support.streams import SCRIPTED, Gate, recorded, unfinished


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
