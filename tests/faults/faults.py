"""The faults. Each does its harm to a world, and takes the cause away again. Recovering is up to hookbus."""

import os
import signal
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil

from hookbus import Producer
from hookbus.bus import dead_letters
from hookbus.bus.freezes import freeze, freezes, unfreeze
from tests.faults.history import SHARD, Loss, Probe, events_in, records_in
from tests.faults.workload import ALWAYS
from tests.support import wait_until
from tests.support.streams import Gate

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


@contextmanager
def _full_memory(world):
    """So full that trimming results would not help, and none go."""
    with world.server.client() as client:

        def refusals():
            return client.info("errorstats").get("errorstat_OOM", {"count": 0})["count"]

        before = refusals()
        client.config_set("maxmemory", 1)
        wait_until(lambda: refusals() > before + 1, what="Redis to refuse an agent")
        yield
        client.config_set("maxmemory", 0)


def fill_memory(world):
    with _full_memory(world):
        time.sleep(world.random.uniform(0.1, 0.6))


def operate_on_a_full_redis(world):
    world.wait_until_recovered()
    bus, hopeless = world.bus, world.send(failures=ALWAYS).id
    letter = wait_until(lambda: _dead_letter(bus, hopeless), 60, "a dead letter to drop")
    with _full_memory(world):
        freeze(bus, "rogue", by="on-call")
        assert [each.source for each in freezes(bus)] == ["rogue"]
        unfreeze(bus, "rogue", by="on-call")
        assert bus.set_limits(review_age=60).review_age == 60
        assert dead_letters.drop(bus, letter, by="on-call") == [letter]
    world.dropped.append(hopeless)


def make_logs_unwritable(world):
    world.wait_until_recovered()
    processes = [each for machine in world.machines for each in (machine.worker(), machine.worker().parent())]
    usual = processes[0].rlimit(psutil.RLIMIT_FSIZE)
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (0, usual[1]))
    for _ in range(4):
        world.send(timeout=10, failures=1)  # each failed attempt is a line
    world.probe("an unwritable log")
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, usual)  # which fails if it did not live through that


def reload_slowly(world):
    world.wait_until_recovered()
    gate = Gate(world.folder, f"reload-{len(world.probes)}")
    with _policy_with(
        world, f"{{name: slow, event: none, use: 'mishaps:SlowToBuild', with: {{gate: {gate.path}}}}}"
    ):
        gate.wait_for(len(world.machines))
        time.sleep(1)  # by now the policy that workers last read would be stale
        world.probe("a slow reload")
        gate.open()


def save_a_typo_and_lose_the_workers(world):
    world.wait_until_recovered()
    with _policy_with(world, "{name: typo, event: none, use: blokc}"):
        wait_until(lambda: all(each.problem for each in world.live_workers()), what="workers to refuse it")
        for machine in world.machines:
            (worker := machine.worker()).kill()
            wait_until(lambda machine=machine, worker=worker: machine.worker() != worker, 60, "a new worker")
        world.probe("a bad policy")


def fork_in_a_handler(world):
    for how in ("exit", "return"):
        world.send(fork=how)


def flood_the_workers(world):
    """With more slow events than all workers have slots. They are held until another source is served."""
    world.wait_until_recovered()
    gate = Gate(world.folder, f"flood-{len(world.probes)}")
    flood = world.flood(200, gate=gate.path)
    with suppress(AssertionError):  # busy agents may keep the flood below its full share of 48 slots
        wait_until(lambda: len(gate.entered()) >= 48 * len(world.machines), 10)
    quiet = world.send()
    with Producer(world.bus.url, source=quiet.source) as producer:
        producer.result(quiet.id, wait=world.patience)
    gate.open()
    world.probes.append(Probe("a flood of slow events", quiet, flood))


def flush_scripts(world):
    world.server.call("SCRIPT", "FLUSH")


def flush_data(world):
    with world.server.client() as client:
        results, *lanes, _ = _read_streams(client.pipeline()).flushall().execute()
    records, world.dropped = records_in(results), []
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


ON_PROCESSES = (
    kill_worker,
    kill_supervisor,
    kill_machine,
    pause_worker,
    send_crashing_event,
    save_a_typo_and_lose_the_workers,
)
ON_ONE_SERVER = (
    *ON_PROCESSES,
    kill_redis,
    fill_memory,
    operate_on_a_full_redis,
    make_logs_unwritable,
    reload_slowly,
    fork_in_a_handler,
    flood_the_workers,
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


def _dead_letter(bus, event_id):
    return next((each for each in dead_letters.dead_letters(bus) if each.result.id == event_id), None)


@contextmanager
def _policy_with(world, hook):
    def save(text):
        (draft := world.policy.with_suffix(".draft")).write_text(text)
        draft.replace(world.policy)

    usual = world.policy.read_text()
    save(f"{usual}  - {hook}\n")
    yield
    save(usual)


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
