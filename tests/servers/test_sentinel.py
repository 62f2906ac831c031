import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from hookbus import AccessError, AsyncProducer, ConfigError, Event, Producer, ResultReader, UnavailableError
from hookbus.bus.bus import Bus
from tests.servers.load import BUDGET, HOOKS, ROUNDS, Load, paused, with_options
from tests.support import wait_until
from tests.support.streams import Gate, recorded, result_count, unfinished
from tests.support.topologies import SentinelGroup

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def groups(tmp_path_factory):
    """A group takes seconds to start, so each serves until a test has changed it."""
    with ExitStack() as running:

        def start_each():
            while True:
                passwords = {"password": "of-the-servers", "sentinel_password": "of-the-sentinels"}
                group = running.enter_context(SentinelGroup(tmp_path_factory.mktemp("group"), **passwords))
                first = group.primary
                while (
                    all(each.is_running for each in (*group.nodes, *group.sentinels))
                    and group.primary is first
                ):
                    yield group
                running.close()

        yield start_each()


@pytest.fixture
def group(groups):
    return next(groups)


@pytest.fixture
def redis_url(group):
    return group.url


@pytest.mark.parametrize("rounds", ROUNDS)
def test_with_replicas_in_the_url_killing_the_primary_loses_nothing(
    each_server, tmp_path, start_worker, rounds
):
    with (
        SentinelGroup(tmp_path / "two", replicas=2) as group,
        Bus(with_options(group.url, replicas=1)) as bus,
    ):
        start_worker(HOOKS, "--processes", 2, bus=bus)
        with Load(bus) as load:
            for _ in range(rounds):
                load.carry_on()
                group.fail_over()
                load.carry_on()
                group.heal()
        load.check()
        assert {verdict.status for verdict in load.verdicts} == {"allowed", "blocked"}


@pytest.mark.long
def test_shutting_the_primary_down_in_good_order_loses_nothing(group, bus, start_worker):
    start_worker(HOOKS)
    with Load(bus) as load:
        load.carry_on()
        old = group.primary
        old.process.terminate()
        wait_until(lambda: group.primary is not old, 60, "the failover")
        load.carry_on()
    assert load.check().count(BUDGET) > 10


def test_clients_leave_an_old_primary_before_it_is_demoted(group, bus, producer, start_worker):
    start_worker(HOOKS)
    producer.publish(Event("warm-up"))
    producer.publish_batch([Event("warm-up")])
    old = group.fail_over(kill=False)

    def has_left():
        clients = old.call("CLIENT", "LIST", "TYPE", "NORMAL").splitlines()
        return all(b"name=sentinel-" in line or b"cmd=client|list" in line for line in clients)

    wait_until(has_left, what="every client to leave")
    assert old.is_primary  # so it was not Sentinel that sent them away
    verdicts = [producer.publish(Event("after")), *producer.publish_batch([Event("after")])]
    assert [verdict.status for verdict in verdicts] == ["allowed"] * 2
    assert {verdict.id for verdict in verdicts} <= {result.id for result in recorded(bus)}


@pytest.mark.long
def test_a_primary_that_hangs_is_left_for_its_successor(group, bus, producer, start_worker):
    start_worker(HOOKS)
    producer.publish(Event("warm-up"))
    with paused(group.primary):
        assert producer.publish(Event("call")).status == "allowed"


@pytest.mark.long
def test_a_reader_and_handlers_own_clients_follow_a_failover(group, bus, producer, start_worker):
    start_worker(HOOKS, "--retries", 8)
    with ResultReader(bus.url, namespace=bus.namespace, group="billing") as reader:
        for name in ("count", "count.async"):
            assert producer.publish(Event(name)).data["count"] == 1
            reader.ack(next(iter(reader)))
        bus.call(bus.keys, "SET", "mark", 1)
        assert bus.call(bus.keys, "WAIT", 1, 1500) == 1
        group.fail_over()
        for name in ("count", "count.async"):
            verdict = producer.publish(Event(name))
            assert (verdict.data["count"], next(iter(reader)).id) == (2, verdict.id)


def test_one_sentinel_is_enough_to_find_the_primary(group, bus, start_worker):
    start_worker(HOOKS)
    group.sentinels[0].stop()
    with paused(group.sentinels[1]), Producer(bus.url, namespace=bus.namespace, timeout=30) as newcomer:
        assert newcomer.publish(Event("call")).status == "allowed"


def test_an_event_is_not_accepted_until_the_replica_has_it(group, bus):
    replica = next(node for node in group.nodes if node is not group.primary)
    with Producer(with_options(bus.url, replicas=1), namespace=bus.namespace, timeout=3) as careful:
        event = Event("call")
        with paused(replica), pytest.raises(UnavailableError, match="Only 0 of the 1 replica"):
            careful.emit(event)
        wait_until(lambda: group.primary.call("WAIT", 1, 100) == 1)
        careful.emit(event)
    assert unfinished(bus) == 1


def test_a_verdict_is_not_given_until_the_replica_has_it(group, bus, start_worker, tmp_path):
    replica, gate = next(node for node in group.nodes if node is not group.primary), Gate(tmp_path)
    start_worker(HOOKS)
    careful = Producer(with_options(bus.url, replicas=1), namespace=bus.namespace, timeout=4)
    with careful, ThreadPoolExecutor() as threads:
        verdict = threads.submit(careful.publish, Event("gated", {"gate": gate.path}))
        gate.wait_for()
        careful.emit(Event("behind-it"))  # on the same connection, so the first has been accepted by now
        with paused(replica):
            gate.open()
            wait_until(lambda: result_count(bus) == 2)
            assert (verdict.result().status, verdict.result().blocked) == ("unavailable", True)


def test_the_watch_on_sentinel_ends_with_its_producer(group):
    def watches():
        return {thread for thread in threading.enumerate() if thread.name == "hookbus-sentinel"}

    async def emit():
        async with AsyncProducer(group.url) as producer:
            await producer.emit(Event("call"))
            return watches() - before

    before = watches()
    [watch] = asyncio.run(emit())
    wait_until(lambda: not watch.is_alive())


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_has_a_watch_of_its_own(producer):
    producer.emit(Event("call"))
    if (child := os.fork()) == 0:
        try:
            producer.emit(Event("call"))
        finally:
            os._exit(0 if "hookbus-sentinel" in [thread.name for thread in threading.enumerate()] else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_each_mistake_in_a_sentinel_url_gets_its_remedy(group):
    server, sentinel = f"127.0.0.1:{group.primary.port}", f"127.0.0.1:{group.sentinels[0].port}"
    mistakes = [
        (group.url.replace("of-the-sentinels", "wrong"), AccessError, "sentinel_password"),
        (group.url.partition("?")[0], AccessError, "sentinel_password"),
        (group.url.replace("of-the-servers", "wrong"), AccessError, "user and password"),
        (group.url.replace("/bus", "/other"), UnavailableError, "no service of that name"),
        (f"redis+sentinel://{server}/bus?sentinel_password=of-the-servers", ConfigError, "no Sentinel"),
        (f"redis://:of-the-sentinels@{sentinel}", ConfigError, r"redis\+sentinel://"),
    ]
    for url, kind, remedy in mistakes:
        with pytest.raises(kind, match=remedy):
            Bus(url).load()
