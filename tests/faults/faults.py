"""The faults. Each does its harm to a world, and takes the cause away again. Recovering is up to hookbus."""

import os
import signal
import time
from contextlib import ExitStack, suppress

import psutil
import redis

from tests.faults.history import SHARD, Loss, events_in, records_in
from tests.support import wait_until

LANES = (SHARD.waiting, SHARD.emitted)


def kill_worker(world):
    worker = _machine(world).worker()
    with suppress(psutil.NoSuchProcess):
        worker.suspend()  # for a moment, so that it dies with events on their way to it as well
        time.sleep(0.05)
        worker.kill()


def kill_supervisor(world):
    """Its worker is left an orphan, and has to finish and leave by itself."""
    machine = _machine(world)
    world.orphans.append(machine.worker())
    machine.supervisor.process.kill()
    machine.supervisor.process.wait()
    machine.start()


def kill_machine(world):
    """Nobody is left to report the death, so its events wait for their leases to run out."""
    machine = _machine(world)
    with suppress(psutil.NoSuchProcess):
        machine.worker().suspend()
    time.sleep(0.05)
    machine.supervisor.kill()
    machine.start()


def pause_worker(world):
    """With its supervisor, as when a virtual machine is suspended. It wakes to find its events taken over."""
    machine = _machine(world)
    machine.worker()
    os.killpg(machine.supervisor.process.pid, signal.SIGSTOP)
    time.sleep(world.lease + world.random.uniform(0.4, 1.0))
    os.killpg(machine.supervisor.process.pid, signal.SIGCONT)


def send_crashing_event(world):
    event_id = world.send(crash=True).id

    def has_ended():
        with world.server.client() as client:
            return event_id in {record.id for record in records_in(client.xrevrange(SHARD.dead, count=100))}

    wait_until(has_ended, 90, "the crashing event to be a dead letter")


def kill_redis(world):
    world.server.stop()
    time.sleep(world.random.uniform(0, 1.5))
    world.server.start()


def fill_memory(world):
    with world.server.client() as client:

        def refusals():
            return client.info("errorstats").get("errorstat_OOM", {"count": 0})["count"]

        before = refusals()
        client.config_set("maxmemory", client.info("memory")["used_memory"] + (4 << 20))
        with suppress(redis.OutOfMemoryError):
            client.setrange("ballast", 32 << 20, "x")
        wait_until(lambda: refusals() > before + 1, what="Redis to refuse an agent")
        time.sleep(world.random.uniform(0.1, 0.6))
        client.delete("ballast")
        client.config_set("maxmemory", 0)


def flush_scripts(world):
    world.server.call("SCRIPT", "FLUSH")


def flush_data(world):
    with world.server.client() as client:
        results, *lanes, _ = _read_streams(client.pipeline()).flushall().execute()
    records = records_in(results)
    world.losses.append(Loss("flush", records, events_in(*lanes) | {record.id for record in records}))


def skew_clock(world):
    seconds = world.random.choice([-1, 1]) * world.random.choice([90, 3600, 400 * 86_400])
    world.random.choice(world.agents).skew_clock(seconds)


def disturb(proxies, trouble, seconds):
    with ExitStack() as troubles:
        for proxy in proxies:
            troubles.enter_context(getattr(proxy, trouble)())
        time.sleep(seconds)


def cut_links(world):
    disturb(_some_proxies(world), "refusing", world.random.uniform(0, 1.0))


def silence_links(world):
    disturb(_some_proxies(world), "silenced", world.random.uniform(0.1, 1.0))


def stall_links(world):
    """What was written arrives late, at times after its writer has given up and written it again."""
    disturb(_some_proxies(world), "stalled", world.random.uniform(0.5, 2.5))


def drop_replies_to_agents(world):
    _drop_replies(world, [world.agents_proxy], [b"$7\r\nwaiting\r\n", b"$7\r\nemitted\r\n"])


def drop_replies_to_workers(world):
    reads, endings, charges, refunds = b"XREADGROUP", b"duration_ms", b"charge", b"refund"
    _drop_replies(world, [machine.proxy for machine in world.machines], [reads, endings, charges, refunds])


def fail_over(world):
    """The replica has everything when its primary is killed, so nothing may be lost."""
    primary, replica = _pair(world)
    primary.call("CLIENT", "PAUSE", 60_000, "WRITE")

    def offset(node):
        return node.info("replication")["master_repl_offset"]

    wait_until(lambda: offset(primary) <= offset(replica), what="the replica to catch up")
    world.group.fail_over()
    world.group.heal()


def fail_over_to_a_lagging_replica(world):
    """Replication breaks, the primary goes on for a moment, and then it is killed."""
    primary, replica = _pair(world)
    replica.call("CONFIG", "SET", "masterauth", "not-the-password")  # so that it cannot connect again
    replica.call("CLIENT", "KILL", "TYPE", "master")
    copied = replica.call("XLEN", SHARD.results)
    wait_until(lambda: primary.call("XLEN", SHARD.results) > copied + 100, what="the replica to fall behind")
    with replica.client() as client:
        kept_results, *kept_lanes = _read_streams(client.pipeline()).execute()
    with primary.client() as client:
        results, *lanes, _ = _read_streams(client.pipeline()).client_pause(60_000).execute()
    world.group.fail_over()
    replica.call("CONFIG", "SET", "masterauth", "")
    records, set_back = records_in(results[len(kept_results) :]), events_in(*kept_lanes)
    gone = (events_in(*lanes) | {record.id for record in records}) - set_back
    world.losses.append(Loss("failover", records, gone, set_back))
    world.group.heal()


ON_PROCESSES = (kill_worker, kill_supervisor, kill_machine, pause_worker, send_crashing_event)
ON_ONE_SERVER = (
    *ON_PROCESSES,
    kill_redis,
    fill_memory,
    flush_scripts,
    flush_data,
    skew_clock,
    cut_links,
    silence_links,
    stall_links,
    drop_replies_to_agents,
    drop_replies_to_workers,
)
WITH_SENTINEL = (fail_over, fail_over_to_a_lagging_replica)


def _machine(world):
    return world.random.choice(world.machines)


def _some_proxies(world):
    """The agents' links, one machine's, or any mix of the three."""
    proxies = [world.agents_proxy, *(machine.proxy for machine in world.machines)]
    return world.random.sample(proxies, world.random.randint(1, len(proxies)))


def _drop_replies(world, proxies, writes):
    for write in writes:
        silently = world.random.random() < 0.25
        traps = [proxy.drop_reply(write, silently=silently) for proxy in proxies]
        wait_until(lambda traps=traps: any(trap.is_set() for trap in traps), what=f"a write of {write}")


def _pair(world):
    primary = world.server
    [replica] = [node for node in world.group.nodes if node is not primary]
    wait_until(lambda: replica.is_in_step, what="the replica to connect")
    return primary, replica


def _read_streams(transaction):
    for stream in (SHARD.results, *LANES):
        transaction.xrange(stream)
    return transaction
