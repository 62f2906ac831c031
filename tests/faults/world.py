"""A small deployment to break: Redis, two machines' workers, and agents that keep it busy."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from random import Random

import psutil
import redis

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from tests.faults.history import SHARD, Call, Probe, leftovers, read_history
from tests.support import wait_until
from tests.support.docs import ROOT
from tests.support.processes import have_ended
from tests.support.proxy import Proxy
from tests.support.topologies import Node, SentinelGroup
from tests.support.workers import WorkerProcess

POLICY = Path(__file__).with_name("policy.yaml")
LEASE, TIMEOUTS = 1.0, (0.5, 1.5, 1.5, 4.0)
# Each write is in the file before its reply is sent, so a killed server loses none. Only a power cut could.
DURABLE = ("--appendonly", "yes", "--appendfsync", "no")


def environment_for(product):
    return {"PYTHONPATH": os.pathsep.join(str(each) for each in (product, ROOT) if each)}


class Machine:
    """A supervisor with one worker process, and the proxy that stands between it and Redis."""

    def __init__(self, world, name):
        self.world, self.log_path = world, world.folder / f"{name}.log"
        self.proxy, self.url = world.new_route()
        self.env = world.env

    def start(self):
        options = ("--lease", self.world.lease, "--retry-delay", "20ms", "--url", self.url)
        self.supervisor = WorkerProcess(
            self.world.bus, self.world.policy, *options, log_path=self.log_path, env=self.env
        )

    def worker(self):
        """Its process that serves the bus, once there is one."""

        def find():
            assert self.supervisor.process.poll() is None, self.log_path.read_text()[-3000:]
            own = {child.pid: child for child in psutil.Process(self.supervisor.process.pid).children()}
            serving = (each.pid for each in self.world.live_workers() if each.state == "serving")
            return next((own[pid] for pid in serving if pid in own), None)

        return wait_until(find, 60, "a worker to serve the bus")

    def kill(self):
        self.supervisor.kill()


class AgentProcess:
    def __init__(self, world, url, name, style, rate, env):
        self.journal, self.log_path = world.folder / f"{name}.jsonl", world.folder / f"{name}.log"
        self.journal.touch()
        arguments = map(str, (url, name, style, world.seed, rate, self.journal, *world.timeouts))
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tests.faults.agent", *arguments],
                stdin=subprocess.PIPE,
                stderr=log,
                env=os.environ | env,
                bufsize=0,
            )

    def skew_clock(self, seconds):
        self.process.stdin.write(f"{seconds}\n".encode())

    def has_called(self):
        assert self.process.poll() is None, self.log_path.read_text()
        return b'"status"' in self.journal.read_bytes()

    def stop(self):
        """It ends once each of its calls has returned, and may not have complained on the way."""
        self.process.stdin.close()
        assert (self.process.wait(60), self.log_path.read_text()) == (0, "")

    def kill(self):
        self.process.kill()
        self.process.wait()


class World:
    """One Redis, reached through proxies. `product` is a folder with another copy of hookbus to run."""

    patience = 20  # seconds, for what must not wait at all

    def __init__(self, folder, seed, *, rate=400, lease=LEASE, machines=2, timeouts=TIMEOUTS, product=None):
        self.folder, self.seed, self.rate, self.lease = Path(folder), seed, rate, lease
        self.random, self.timeouts, self._machine_count = Random(seed), timeouts, machines
        self.env = environment_for(product)
        shutil.copy(POLICY.with_name("mishaps.py"), folder)
        self.policy = Path(shutil.copy(POLICY, folder))
        self.losses, self.own_calls, self.replicated_sources, self.agents = [], [], set(), []
        self.orphans, self.probes, self.dropped = [], [], []
        self._numbers = itertools.count()

    def __enter__(self):
        with ExitStack() as self._stack:
            self.bus = self._stack.enter_context(Bus(self.start_servers()))
            self.machines = [Machine(self, f"workers-{number}") for number in range(self._machine_count)]
            for machine in self.machines:
                machine.start()
                self._stack.callback(machine.kill)
            for machine in self.machines:
                machine.worker()
            self.agents_proxy, url = self.new_route()
            self.start_agents(url)
            wait_until(lambda: all(agent.has_called() for agent in self.agents), 60, "the agents to start")
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *exception):
        for orphan in self.orphans:
            with suppress(psutil.NoSuchProcess):
                orphan.kill()
        self._stack.close()

    def start_servers(self):
        self.server = self._stack.enter_context(Node(self.folder / "redis", *DURABLE))
        return self.server.url

    def new_route(self):
        proxy = self._stack.enter_context(Proxy(self.server.port))
        return proxy, proxy.url

    def start_agents(self, url):
        self.add_agent(url, "plain-agent", "plain", self.rate * 0.25)
        self.add_agent(url, "async-agent", "async", self.rate * 0.75)

    def add_agent(self, url, name, style, rate, env=None):
        self.agents.append(agent := AgentProcess(self, url, name, style, rate, env or self.env))
        self._stack.callback(agent.kill)

    def live_workers(self):
        with suppress(Exception):  # Redis is away
            return live_workers(self.bus)
        return []

    def send(self, timeout=None, **params):
        """Publish an event past the proxies, or with no timeout emit it. The checker hears of it too."""
        data = {"tool": "search", "params": params}
        event = Event("before_tool_call", data, id=f"suite-{next(self._numbers)}")
        with Producer(self.bus.url, source="suite", timeout=timeout or 30) as producer:
            status = producer.publish(event).status if timeout else producer.emit(event) and "confirmed"
        # Its timing is left out, as the proxies keep this process busy.
        call = Call(event.id, status, data, "suite", event.blocked or not timeout, event.blocked_by)
        call.began = call.ended = time.time()
        self.own_calls.append(call)
        return call

    def flood(self, count, **params):
        """Emit so many events from a source of their own. Returns their ids."""
        data, ids = (
            {"tool": "search", "params": params},
            [f"flood-{next(self._numbers)}" for _ in range(count)],
        )
        with Producer(self.bus.url, source="noisy", timeout=30) as producer:
            for event_id in ids:
                producer.emit(Event("before_tool_call", data, id=event_id))
                self.own_calls.append(Call(event_id, "confirmed", data, "noisy"))
        return set(ids)

    def probe(self, fault):
        self.probes.append(Probe(fault, self.send(timeout=10)))

    def wait_until_recovered(self):
        """Every machine serves again, and a caller gets a verdict, with no help from the suite."""
        for machine in self.machines:
            machine.worker()
        wait_until(lambda: self.send(timeout=2).status == "allowed", 60, "verdicts to come again")

    def result_count(self):
        with self.server.client() as client:
            return client.xlen(SHARD.results) + sum(len(loss.records) for loss in self.losses)

    def finish(self, patience=60):
        """Stop the agents, let the workers drain the bus, and return all that happened."""
        for agent in self.agents:
            agent.stop()
        wait_until(lambda: have_ended(self.orphans), 60, "workers to leave after their supervisors")
        with self.server.client() as client:
            with suppress(AssertionError):  # the checker says what is left
                wait_until(lambda: not leftovers(client) and self._is_idle(), patience)
            history = read_history(client, [agent.journal for agent in self.agents])
        history.calls += self.own_calls
        history.probes, history.dead_letters = self.probes, history.dead_letters + self.dropped
        history.losses, history.replicated_sources = self.losses, self.replicated_sources
        return history

    def _is_idle(self):
        return not any(worker.in_hand for worker in self.live_workers())


class SentinelWorld(World):
    """A primary, a replica and three Sentinels. One of the agents waits for the replica."""

    def start_servers(self):
        self.group = self._stack.enter_context(SentinelGroup(self.folder / "redis"))
        return self.group.url

    @property
    def server(self):
        def primary():
            with suppress(redis.RedisError):
                return (node := self.group.primary).is_primary and node

        return wait_until(primary, what="a primary")

    def new_route(self):
        return None, self.group.url

    def start_agents(self, url):
        super().start_agents(url)
        self.add_agent(f"{url}?replicas=1", "careful-agent", "async", self.rate * 0.25)
        self.replicated_sources.add("careful-agent")
