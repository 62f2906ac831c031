import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from hookbus import ConfigError, Event, Producer, ResultReader, UnavailableError
from hookbus.bus.bus import Bus
from tests.servers.load import BUDGET, HOOKS, ROUNDS, Load, paused, with_options
from tests.support import wait_until
from tests.support.gateways import start_gateway
from tests.support.streams import recorded, unfinished
from tests.support.topologies import Cluster

pytestmark = pytest.mark.servers


@pytest.fixture(scope="module")
def shared_cluster(each_server, tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), password="of-the-nodes", node_timeout=3000) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.heal()
    return shared_cluster


@pytest.fixture
def redis_url(cluster):
    return cluster.url


def items(finished):
    assert finished.returncode == 0, finished.stderr
    return [json.loads(line) for line in finished.stdout.splitlines()]


def event_on(bus, shard, name, **details):
    ids = (f"{name}-{number}" for number in range(10_000))
    return Event(name, id=next(each for each in ids if bus.shard_for("test-agent", each) is shard), **details)


@pytest.mark.parametrize("rounds", ROUNDS)
def test_moving_slots_under_load_loses_nothing_and_keeps_limits_exact(cluster, bus, start_worker, rounds):
    start_worker(HOOKS, "--processes", 2)
    with Load(bus) as load:
        for scope in [bus.shards[0], bus.keys.state("budget"), bus.keys] * rounds:
            load.carry_on()
            assert cluster.move_slot(scope) is cluster.owner(scope)
        load.carry_on()
    assert set(load.check()) == {BUDGET}
    assert {verdict.status for verdict in load.verdicts} == {"allowed", "blocked"}


def test_a_shard_pauses_while_its_slot_moves_and_the_others_go_on(cluster, bus, producer, start_worker):
    start_worker(HOOKS)
    producer.publish_batch([Event("warm-up") for _ in range(200)])
    moving, other = bus.shards[:2]
    with ThreadPoolExecutor() as threads:
        patient = []

        def halfway():
            patient.append(threads.submit(producer.publish, event_on(bus, moving, "patient")))
            hasty = producer.publish(event_on(bus, moving, "hasty"), timeout=2)
            assert (hasty.status, hasty.blocked) == ("unavailable", True)
            assert "moving this part of the bus" in hasty.reason
            assert producer.publish(event_on(bus, other, "elsewhere")).status == "allowed"
            assert not patient[0].done()

        cluster.move_slot(moving, halfway=halfway)
        assert patient[0].result().status == "allowed"
    assert len(recorded(bus)) == 202


@pytest.mark.parametrize("rounds", ROUNDS)
def test_with_replicas_in_the_url_killing_a_primary_loses_nothing(cluster, namespace, start_worker, rounds):
    with Bus(with_options(cluster.url, replicas=1), namespace) as bus:
        start_worker(HOOKS, "--processes", 2, bus=bus)
        with Load(bus) as load:
            for scope in (bus.keys.state("budget"), bus.keys)[:rounds]:
                load.carry_on()
                cluster.fail_over(scope)
                cluster.heal()
            load.carry_on()
        assert load.check().count(BUDGET) > 10


@pytest.mark.long
def test_a_failover_that_was_asked_for_loses_nothing(cluster, bus, start_worker):
    start_worker(HOOKS)
    with Load(bus) as load:
        for scope in (bus.keys.state("budget"), bus.shards[0]):
            load.carry_on()
            cluster.fail_over(scope, kill=False)
            cluster.wait_until_whole()
        load.carry_on()
    assert set(load.check()) == {BUDGET}
    assert {verdict.status for verdict in load.verdicts} == {"allowed", "blocked"}
    assert [verdict.reason for verdict in load.verdicts if "Redis" in (verdict.reason or "")] == []


@pytest.mark.long
def test_a_node_that_has_not_heard_of_a_failover_yet_is_asked_again(cluster, bus, monkeypatch):
    shard = bus.shards[0]
    bus.close()
    demoted = cluster.fail_over(shard, kill=False)
    cluster.wait_until_whole()
    stale_answers, ask = [("127.0.0.1", demoted.port)] * 3, bus.topology._ask_cluster
    monkeypatch.setattr(
        bus.topology,
        "_ask_cluster",
        lambda *question: stale_answers.pop() if stale_answers else ask(*question),
    )
    assert bus.call(shard, "XLEN", shard.results) == 0
    assert stale_answers == []

    bus.close()
    stale_answers += [("127.0.0.1", demoted.port)] * 10_000
    with pytest.raises(UnavailableError, match="is a replica"):
        bus.call(shard, "XLEN", shard.results)


def test_a_charge_that_its_replica_lacks_allows_nothing(cluster, namespace, start_worker):
    with Bus(with_options(cluster.url, replicas=1), namespace) as bus:
        start_worker(HOOKS, bus=bus)
        keeper = cluster.owner(bus.keys.state("budget"))
        replica = next(n for n in cluster.nodes if n.info("replication").get("master_port") == keeper.port)
        elsewhere = next(shard for shard in bus.shards if cluster.owner(shard) is not keeper)
        with (
            Producer(bus.url, namespace=namespace, source="test-agent", timeout=30) as agent,
            paused(replica),
        ):
            verdict = agent.publish(event_on(bus, elsewhere, "pay", session="one"))
    assert (verdict.status, verdict.blocked_by) == ("blocked", "budget")
    assert "Only 0 of the 1 replica" in verdict.reason


def test_commands_and_readers_see_all_shards_as_one(cluster, bus, producer, start_worker, cli, tmp_path):
    start_worker(HOOKS, "--retries", 0)
    (trouble := tmp_path / "trouble").touch()
    with ResultReader(bus.url, namespace=bus.namespace, group="billing") as reader:
        verdicts = producer.publish_batch([Event("fragile", {"file": str(trouble)}) for _ in range(100)])
        ids = sorted(verdict.id for verdict in verdicts)
        assert sorted(reader.read(30).id for _ in ids) == ids
    assert sorted(item["id"] for item in items(cli("results", "--limit", 0, "--json"))) == ids
    assert sorted(item["id"] for item in items(cli("dlq", "list", "--json"))) == ids

    [status] = items(cli("status", "--json"))
    assert (status["shards"], status["results"], status["dead_letters"]) == (16, 100, 100)
    holders = {cluster.owner(scope).port for scope in (bus.keys, *bus.shards)}
    assert {server["port"] for server in status["servers"]} == holders

    trouble.unlink()
    assert cli("dlq", "retry", "--all").returncode == 0
    wait_until(lambda: unfinished(bus) == 0)
    assert sorted(result.id for result in recorded(bus) if result.status == "allowed") == ids


@pytest.mark.long
def test_an_approval_outlives_a_move_and_is_spent_once(cluster, bus, start_worker, cli, tmp_path):
    start_worker(HOOKS)
    with start_gateway(bus, tmp_path) as gateway:
        token = gateway.token("billing-agent")
        with Producer(gateway.url, token=token, timeout=30) as agent:
            asked = agent.publish(Event("refund", {"amount": 900}))
            cluster.move_slot(bus.keys)
            assert [item["review_id"] for item in items(cli("reviews", "list", "--json"))] == [
                asked.review_id
            ]
            assert cli("reviews", "approve", asked.review_id).returncode == 0
            again = agent.publish_batch([Event("refund", {"amount": 900}) for _ in range(20)])
            assert sorted(verdict.status for verdict in again) == ["allowed"] + ["pending"] * 19
            assert agent.result(again[0].id).status == again[0].status


def test_the_state_of_handlers_follows_its_slot(cluster, bus, producer, start_worker):
    start_worker(HOOKS)
    producer.publish(Event("tested", session="one"))
    producer.publish(Event("after_tool_call", {"tool": "search", "error": "down"}))
    for count in (1, 2):
        assert [producer.publish(Event(name)).data["count"] for name in ("count", "count.async")] == [
            count
        ] * 2
        assert [producer.publish(Event("deploy", session=s)).blocked for s in ("one", "two")] == [False, True]
        assert producer.publish(Event("before_tool_call", {"tool": "search"})).blocked_by == "breaker"
        for hook in ("count", "count-async", "first", "breaker"):
            cluster.move_slot(bus.keys.state(hook))


@pytest.mark.long
def test_one_node_in_the_url_leads_to_the_rest_even_after_it_is_gone(cluster, namespace):
    seed = cluster.primaries[0]
    with Bus(f"redis+cluster://:of-the-nodes@127.0.0.1:{seed.port}?shards=64", namespace) as bus:
        shard = next(shard for shard in bus.shards if cluster.owner(shard) is seed)
        cluster.fail_over(shard)
        assert bus.call(shard, "XLEN", shard.results) == 0
    with Bus(cluster.url, namespace) as later:
        assert len(later.shards) == 64
    with pytest.raises(UnavailableError, match="Cannot reach"):
        Bus(bus.url).load()


def test_a_plain_url_for_a_cluster_gets_its_remedy(cluster):
    with pytest.raises(ConfigError, match=r"redis\+cluster://"):
        Bus(f"redis://:of-the-nodes@127.0.0.1:{cluster.nodes[0].port}").load()
