"""Real Sentinels, a real Cluster and a server behind TLS. Each is a context manager with a `url`."""

import contextlib
from binascii import crc_hqx
from pathlib import Path
from time import monotonic

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support.servers import RedisServer, free_port, server_program
from tests.support.waiting import wait_until

SLOTS = 16384
QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def slot_of(scope):
    return crc_hqx(scope.tag.encode(), 0) % SLOTS


class Node(RedisServer):
    """One server of a group, which a test talks to directly."""

    def __init__(self, folder, *options, password=None):
        secrets = ("--requirepass", password, "--masterauth", password) if password else ()
        super().__init__(folder, *QUICK_SYNC, *secrets, *options)
        self.password = password

    def client(self):
        once = Retry(NoBackoff(), 0)
        return redis.Redis(
            "127.0.0.1", self.port, password=self.password, protocol=2, socket_timeout=10, retry=once
        )

    def call(self, *command):
        with self.client() as client:
            client.response_callbacks.clear()
            return client.execute_command(*command)

    def info(self, section):
        with self.client() as client:
            return client.info(section)

    @property
    def is_running(self):
        return self.process is not None and self.process.poll() is None

    @property
    def is_primary(self):
        return self.is_running and self.info("replication")["role"] == "master"

    @property
    def is_in_step(self):
        return self.is_running and self.info("replication").get("master_link_status") == "up"


class Group:
    """`nodes` are the servers that hold data. Any of them can be stopped and started again."""

    nodes = ()

    def start(self):
        raise NotImplementedError

    def stop(self):
        for node in self.nodes:
            node.stop()

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.stop)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        self.stop()


class Sentinel(Node):
    def command(self):
        return [server_program(), str(self.folder / "sentinel.conf"), "--sentinel"]

    def about(self, *question):
        """The reply to a SENTINEL command, as one dict for each server."""
        reply = self.call("SENTINEL", *question)
        rows = reply if question[0] != "MASTER" else [reply]
        return [{k.decode(): v.decode() for k, v in zip(row[::2], row[1::2], strict=True)} for row in rows]


class SentinelGroup(Group):
    """A primary, its replicas and three Sentinels. `options` go to the primary and the replicas.

    A Sentinel can take a second to reconnect after a switch. `down_after` must be longer than that, or it
    takes the new primary for dead and fails over again.
    """

    service = "bus"

    def __init__(self, folder, *options, replicas=1, password=None, sentinel_password=None, down_after=2000):
        folder = Path(folder)
        self.nodes = [Node(folder / f"node-{n}", *options, password=password) for n in range(replicas + 1)]
        self.sentinels = [Sentinel(folder / f"sentinel-{n}", password=sentinel_password) for n in range(3)]
        self.password, self.down_after = password, down_after
        hosts = ",".join(f"127.0.0.1:{sentinel.port}" for sentinel in self.sentinels)
        self.url = f"redis+sentinel://{f':{password}@' if password else ''}{hosts}/{self.service}"
        self.url += f"?sentinel_password={sentinel_password}" if sentinel_password else ""

    def start(self):
        first, *others = (node.start() for node in self.nodes)
        for node in others:
            node.call("REPLICAOF", "127.0.0.1", first.port)
            wait_until(lambda node=node: node.is_in_step, what="a replica to catch up")
        for sentinel in self.sentinels:
            (sentinel.folder / "sentinel.conf").write_text(self._settings(sentinel))
            sentinel.start()
        self.wait_until_whole()

    def stop(self):
        for server in (*self.sentinels, *self.nodes):
            server.stop()

    @property
    def primary(self):
        """The server that the Sentinels name."""
        asked = next(sentinel for sentinel in self.sentinels if sentinel.is_running)
        _, port = asked.call("SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.service)
        return next(node for node in self.nodes if node.port == int(port))

    def fail_over(self, *, kill=True):
        """Kill the primary, or else ask for a failover. Returns the old one once another has its place."""
        old = self.primary
        old.stop() if kill else self.sentinels[0].call("SENTINEL", "FAILOVER", self.service)

        def has_switched(sentinel):
            return int(sentinel.about("MASTER", self.service)[0]["port"]) != old.port

        running = [sentinel for sentinel in self.sentinels if sentinel.is_running]
        wait_until(lambda: all(map(has_switched, running)), 60, "the Sentinels to promote a replica")
        return old

    def heal(self):
        """Start what was stopped, as replicas, and wait until another failover is possible."""
        for node in self.nodes:
            if not node.is_running:
                usual = node.options
                node.options = [*usual, "--replicaof", "127.0.0.1", str(self.primary.port)]
                node.start()
                node.options = usual
        self.wait_until_whole()

    def wait_until_whole(self):
        def is_whole(sentinel):
            (about,) = sentinel.about("MASTER", self.service)
            replicas = sentinel.about("REPLICAS", self.service)
            ready = [r for r in replicas if (r["flags"], r["master-link-status"]) == ("slave", "ok")]
            agreed = about["flags"] == "master" and int(about["port"]) == self.primary.port
            return agreed and about["num-other-sentinels"] == "2" and len(ready) == len(self.nodes) - 1

        running = [sentinel for sentinel in self.sentinels if sentinel.is_running]
        wait_until(lambda: all(map(is_whole, running)), 60, "the Sentinels to see every server")

    def _settings(self, sentinel):
        lines = [
            "bind 127.0.0.1",
            f"port {sentinel.port}",
            f"sentinel monitor {self.service} 127.0.0.1 {self.nodes[0].port} 2",
            f"sentinel down-after-milliseconds {self.service} {self.down_after}",
            f"sentinel failover-timeout {self.service} 3000",
        ]
        lines += [f"sentinel auth-pass {self.service} {self.password}"] if self.password else []
        lines += [f"requirepass {sentinel.password}"] if sentinel.password else []
        return "\n".join(lines) + "\n"


class ClusterNode(Node):
    def __init__(self, folder, *options, password=None):
        self.gossip_port = free_port()
        gossip = ("--cluster-enabled", "yes", "--cluster-port", self.gossip_port)
        super().__init__(folder, *gossip, *options, password=password)

    @property
    def id(self):
        return self.call("CLUSTER", "MYID")

    def owner_port(self, slot):
        ranges = self.call("CLUSTER", "SLOTS")
        return next((owner[1] for first, last, owner, *_ in ranges if first <= slot <= last), None)


class Cluster(Group):
    """Three primaries, each with `replicas` replicas. `options` go to every node."""

    def __init__(self, folder, *options, replicas=1, password=None, node_timeout=2000):
        # A replica may take over at once after its start, and however stale it is.
        eager = ("--cluster-replica-validity-factor", 0, "--repl-ping-replica-period", 1)
        options = ("--cluster-node-timeout", node_timeout, *eager, *options)
        folders = [Path(folder) / f"node-{n}" for n in range(3 * (replicas + 1))]
        self.nodes = [ClusterNode(each, *options, password=password) for each in folders]
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in self.nodes[:3])
        self.url = f"redis+cluster://{f':{password}@' if password else ''}{hosts}"
        # Redis lets a node stand for election once in four timeouts, and no command tells when that is over.
        self._between_elections = 4 * node_timeout / 1000
        self._eligible_at = dict.fromkeys(self.nodes, 0.0)

    def start(self):
        for number, node in enumerate(self.nodes):
            node.start().call("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
            if number < 3:
                node.call("CLUSTER", "ADDSLOTSRANGE", SLOTS * number // 3, SLOTS * (number + 1) // 3 - 1)
            for other in self.nodes[:number]:
                node.call("CLUSTER", "MEET", "127.0.0.1", other.port, other.gossip_port)
        for number, node in enumerate(self.nodes[3:]):
            primary = self.nodes[number % 3].id
            wait_until(lambda n=node, p=primary: p in n.call("CLUSTER", "NODES"), what="the nodes to meet")
            node.call("CLUSTER", "REPLICATE", primary)
        self.wait_until_whole()

    @property
    def primaries(self):
        return [node for node in self.nodes if node.is_primary]

    def owner(self, scope):
        """The primary that holds a scope's keys: those of `bus.keys`, a shard or a hook's state."""
        port = self.primaries[0].owner_port(slot_of(scope))
        return next(node for node in self.nodes if node.port == port)

    def fail_over(self, scope, *, kill=True):
        """Kill a scope's primary, or else ask its replica to take over. Returns the old one afterwards."""
        old = self.owner(scope)
        if kill:
            old.stop()
        else:
            heirs = (node for node in self.nodes if node.info("replication").get("master_port") == old.port)
            heir = next(heirs)
            wait_until(lambda: monotonic() > self._eligible_at[heir], 60, "the replica to be eligible again")
            heir.call("CLUSTER", "FAILOVER")
        wait_until(lambda: self.owner(scope) is not old and self._is_up(), 60, "a replica to take over")
        self._eligible_at[self.owner(scope)] = monotonic() + self._between_elections
        return old

    def heal(self):
        """Start what was stopped, and wait until another failover is possible."""
        for node in self.nodes:
            if not node.is_running:
                node.start()
        self.wait_until_whole()

    def move_slot(self, scope, *, halfway=lambda: None):
        """Move a scope's slot as `redis-cli --cluster reshard` does. `halfway` runs in mid-move."""
        slot, source = slot_of(scope), self.owner(scope)
        target = next(node for node in self.primaries if node is not source)
        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        signing_in = ("AUTH", target.password) if target.password else ()

        def move_keys(count):
            if keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, count):
                source.call("MIGRATE", "127.0.0.1", target.port, "", 0, 10_000, *signing_in, "KEYS", *keys)
            return keys

        move_keys(min(100, (source.call("CLUSTER", "COUNTKEYSINSLOT", slot) + 1) // 2))
        halfway()
        while move_keys(100):
            pass
        for node in dict.fromkeys([target, source, *self.primaries]):
            node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id)
        return target

    def wait_until_whole(self):
        def is_whole():
            replicas = [node for node in self.nodes if not node.is_primary]
            views = (node.call("CLUSTER", "NODES") for node in self.nodes)
            agreed = all(
                view.count(b"slave") == len(self.nodes) - 3 and b"fail" not in view for view in views
            )
            return agreed and self._is_up() and all(node.is_in_step for node in replicas)

        wait_until(is_whole, 60, "the Cluster to be whole")

    def _is_up(self):
        running = (node for node in self.nodes if node.is_running)
        return all(b"cluster_state:ok" in node.call("CLUSTER", "INFO") for node in running)


class TlsServer(RedisServer):
    """Speaks only TLS, with a certificate from an authority of its own, and asks for a password."""

    password = "tls-pass-7f3a9c"

    def __init__(self, folder, *options, client_certificates=False):
        import trustme

        super().__init__(folder, *options)
        self.ca_file, self.certificate_file = self.folder / "ca.pem", self.folder / "server.pem"
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(self.certificate_file)
        self.client_certificates = client_certificates
        self.url = f"rediss://:{self.password}@127.0.0.1:{self.port}/0?ssl_ca_certs={self.ca_file}"
        self.url += f"&ssl_certfile={self.certificate_file}" if client_certificates else ""

    def command(self):
        settings = {
            "port": 0,
            "tls-port": self.port,
            "tls-cert-file": self.certificate_file,
            "tls-key-file": self.certificate_file,
            "tls-ca-cert-file": self.ca_file,
            "tls-auth-clients": "yes" if self.client_certificates else "no",
            "requirepass": self.password,
        }
        flags = [part for name, value in settings.items() for part in (f"--{name}", str(value))]
        return [*super().command(), *flags]
