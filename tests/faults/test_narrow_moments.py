"""Faults at exactly the wrong moment, which a run at random meets too seldom to rely on."""

import asyncio
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import AsyncProducer, Event, Producer, UnavailableError
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from tests.faults.history import SHARD, charges
from tests.faults.world import POLICY
from tests.support import wait_until
from tests.support.proxy import Proxy
from tests.support.streams import SCRIPTED, Gate, recorded, unfinished
from tests.support.topologies import Node

pytestmark = pytest.mark.faults


@pytest.fixture
def server(tmp_path):
    with Node(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def proxy(server):
    with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
def bus(server):
    with Bus(server.url) as bus:
        yield bus


def payment(currency="EUR", **params):
    params = {"account": "a", "amount": 5, "currency": currency, **params}
    return Event("before_tool_call", {"tool": "pay", "params": params})


def is_idle(bus):
    """Waits for a heartbeat that is newer than this call."""
    asked_at = bus.now() * 1000
    wait_until(lambda: bus.redis.zcount(bus.keys.workers, asked_at, "+inf") == len(live_workers(bus)) > 0)
    return not any(worker.in_hand or worker.stuck_threads for worker in live_workers(bus))


@pytest.mark.parametrize("silently", [False, True], ids=["cut", "silent"])
def test_an_event_whose_acceptance_is_never_heard_of_runs_once(bus, proxy, start_worker, tmp_path, silently):
    start_worker(SCRIPTED)
    with Producer(proxy.url, timeout=30) as producer:
        for send in (producer.emit, producer.publish):
            dropped = proxy.drop_reply(b"marked", silently=silently)
            send(Event("call", {"marked": True, "log": str(tmp_path / "runs")}))
            assert dropped.is_set()
    wait_until(lambda: unfinished(bus) == 0)
    assert [result.status for result in recorded(bus)] == ["allowed"] * 2
    assert len((tmp_path / "runs").read_text().split()) == 2


def test_a_verdict_is_found_beside_that_of_a_call_which_had_expired(bus, start_worker):
    with Producer(bus.url) as producer, ThreadPoolExecutor() as aside:
        assert producer.publish(Event("call"), timeout=0.3).status == "expired"
        verdict = aside.submit(producer.publish, Event("call"), timeout=15)
        wait_until(lambda: unfinished(bus) == 2)
        start_worker(SCRIPTED)  # which finishes both in one step
        assert verdict.result().status == "allowed"


def test_a_deadline_holds_after_the_servers_clock_was_set_back(bus, producer, start_worker):
    earlier = bus.redis.xadd(SHARD.waiting, {"v": 1}, id=f"{int(bus.now() + 600) * 1000}-0")
    bus.redis.xdel(SHARD.waiting, earlier)  # new ids are now ten minutes ahead of the clock
    assert producer.publish(Event("call"), timeout=0.3).status == "expired"
    start_worker(SCRIPTED)
    assert [result.status for result in wait_until(lambda: recorded(bus))] == ["expired"]


def test_a_caller_whose_event_was_accepted_gets_its_verdict_though_redis_fills(bus, start_worker, tmp_path):
    start_worker(SCRIPTED)
    gate = Gate(tmp_path)

    async def call():
        async with AsyncProducer(bus.url, timeout=30) as producer:
            accepted = asyncio.create_task(producer.publish(Event("call", {"gate": gate.path})))
            await asyncio.to_thread(gate.wait_for)
            bus.redis.config_set("maxmemory", 1)
            refused = await producer.publish(Event("call"))
            await asyncio.wait([accepted], timeout=0.3)
            gate.open()
            return refused.status, (await accepted).status

    assert asyncio.run(call()) == ("unavailable", "allowed")


def test_one_silent_link_tells_of_the_idle_ones_beside_it(proxy):
    with Bus(proxy.url) as bus, ThreadPoolExecutor(8) as aside:
        list(aside.map(lambda _: bus.call(bus.keys, "BLPOP", "nothing", 0.3), range(8)))
        with proxy.silenced():
            pass
        with pytest.raises(UnavailableError):
            bus.call(bus.keys, "PING", deadline=time.monotonic() + 0.2)
        assert bus.call(bus.keys, "PING") == b"PONG"


def test_a_charge_is_given_back_though_redis_is_out_of_memory(bus, producer, start_worker):
    start_worker(POLICY)
    kept, blocked = producer.publish(payment()).id, producer.emit(payment("XTS", seconds=1))
    wait_until(lambda: blocked in charges(bus.redis))
    bus.redis.config_set("maxmemory", 1)
    wait_until(lambda: unfinished(bus) == 0)
    assert charges(bus.redis) == {kept: 1}


def test_a_refund_that_never_arrives_is_made_again(bus, proxy, producer, start_worker):
    start_worker(POLICY, "--url", proxy.url)
    dropped = proxy.drop_write(b"$6\r\nrefund\r\n")
    assert producer.publish(payment("XTS")).blocked_by == "currencies"
    assert dropped.is_set()
    wait_until(lambda: not charges(bus.redis), 10)


def test_a_worker_that_wakes_after_a_takeover_leaves_no_charge(bus, producer, start_worker):
    paused = start_worker(POLICY)
    wait_until(lambda: bus.redis.info("clients")["blocked_clients"] >= 2)
    os.killpg(paused.process.pid, signal.SIGSTOP)
    producer.emit(payment("XTS"))  # it lies in the paused worker's socket
    start_worker(POLICY, "--lease", 0.5)
    wait_until(lambda: bus.redis.xlen(SHARD.results))
    os.killpg(paused.process.pid, signal.SIGCONT)
    assert paused.terminate() == 0
    assert (len(recorded(bus)), charges(bus.redis)) == (1, {})


def test_a_handler_that_charges_after_its_timeout_leaves_no_charge(bus, producer, start_worker, tmp_path):
    (tmp_path / "slow.py").write_text(SLOW_BUDGET)
    (tmp_path / "hooks.yaml").write_text(
        "version: 1\nhooks:\n- {name: budget, event: '*', use: 'slow:Budget', timeout: 0.1, on_error: block,"
        " with: {limit: 9, per: 1h, cost: data.cost}}"
    )
    start_worker(tmp_path / "hooks.yaml")
    gate = tmp_path / "gate"
    assert "timed out" in producer.publish(Event("call", {"cost": 1, "gate": str(gate)})).reason
    gate.touch()
    wait_until(lambda: not gate.exists())
    wait_until(lambda: not charges(bus.redis), 10)


SLOW_BUDGET = """
import os, time
from hookbus.handlers.rate_limit import RateLimit

class Budget(RateLimit):
    def __call__(self, event):
        while not os.path.exists(event.get("gate")):
            time.sleep(0.01)
        super().__call__(event)
        os.remove(event.get("gate"))
"""


def test_handlers_that_overrun_for_a_moment_do_not_cost_the_process(bus, producer, start_worker):
    worker = start_worker(POLICY)
    before = worker.pids()
    verdicts = producer.publish_batch([payment(seconds=1.5) for _ in range(20)], timeout=0.5)
    assert all(verdict.blocked for verdict in verdicts)
    wait_until(lambda: is_idle(bus))
    assert worker.pids() == before
