"""What the checker goes by: the agents' journals, and what Redis held at the end and before each loss."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from msgpack import unpackb

from hookbus.bus.connection import as_dict
from hookbus.bus.keys import GROUP, LANES, Keys, Shard

VERDICTS = ("allowed", "blocked", "failed")
SHARD = Shard("default", 0)


@dataclass(slots=True)
class Call:
    """One sending of an event. An emitted one ends "confirmed" or "unconfirmed"."""

    id: str
    status: str
    data: dict
    source: str = "agent"
    blocked: bool = True
    blocked_by: str | None = None
    reason: str | None = None
    began: float = 0.0
    ended: float = 0.0
    timeout: float = 1.0

    @property
    def was_accepted(self):
        return self.status in (*VERDICTS, "expired", "confirmed")


@dataclass(slots=True)
class Record:
    """One entry of the result stream."""

    id: str
    status: str
    blocked_by: str | None = None
    at: float = 0.0
    created_at: float = 0.0
    reason: str | None = None
    order: tuple | None = None  # its source and order key
    ran_at: float | None = None  # when a handler began on it, if it has an order key


@dataclass
class Probe:
    """A call that was made during a fault which must not keep it from its verdict."""

    fault: str
    call: Call
    flood: set = field(default_factory=set)  # ids that the bus took earlier, and that must not end first


@dataclass
class Loss:
    """Exactly what Redis itself forgot, read from it in the moment before it did."""

    kind: str  # "flush" or "failover"
    records: list = field(default_factory=list)  # results that went
    events: set = field(default_factory=set)  # events of which no trace stayed
    set_back: set = field(default_factory=set)  # events that stayed, but as they were a moment earlier


@dataclass
class History:
    calls: list = field(default_factory=list)
    records: list = field(default_factory=list)
    losses: list = field(default_factory=list)
    probes: list = field(default_factory=list)
    dead_letters: list = field(default_factory=list)  # ids
    charges: Counter = field(default_factory=Counter)  # how often the budget counts each id
    leftovers: dict = field(default_factory=dict)  # whatever should be empty and is not
    standstills: dict = field(default_factory=dict)  # by source: when its process got no processor
    replicated_sources: set = field(default_factory=set)  # those that wait for a replica

    @property
    def all_records(self):
        return [*(record for loss in self.losses for record in loss.records), *self.records]


def read_history(client, journals):
    history = History(standstills=defaultdict(list))
    for line in (json.loads(line) for path in journals for line in path.read_text().splitlines()):
        if "standstill" in line:
            earlier, (start, end) = history.standstills[line["source"]], line["standstill"]
            while earlier and earlier[-1][1] > start:  # no moment counts twice
                start = min(start, earlier.pop()[0])
            earlier.append((start, end))
        else:
            history.calls.append(Call(**line))
    history.records = records_in(client.xrange(SHARD.results))
    history.dead_letters = [record.id for record in records_in(client.xrange(SHARD.dead))]
    history.charges, history.leftovers = charges(client), leftovers(client)
    return history


def charges(client):
    keys = set(client.scan_iter(f"{Keys('default').state('budget').prefix}*:costs", count=10_000))
    return Counter(occurrence.decode().rpartition(":")[2] for key in keys for occurrence in client.hkeys(key))


def records_in(entries):
    def read(entry_id, fields):
        result = unpackb(as_dict(fields)[b"result"])
        particulars = {name: result.get(name) for name in ("blocked_by", "created_at", "reason")}
        if "order_key" in result:
            particulars |= {
                "order": (result["source"], result["order_key"]),
                "ran_at": result["data"].get("ran_at"),
            }
        return Record(result["id"], result["status"], at=int(entry_id.split(b"-")[0]) / 1000, **particulars)

    return [read(*entry) for entry in entries]


def events_in(*lanes):
    return {unpackb(as_dict(fields)[b"event"])["id"] for entries in lanes for _, fields in entries}


def leftovers(client):
    found = {}
    for lane in LANES:
        stream = SHARD.prefix + lane
        groups = client.xinfo_groups(stream) if client.exists(stream) else []
        found[f"{lane} entries"] = client.xlen(stream)
        found[f"{lane} leases"] = sum(each["pending"] for each in groups if each["name"] == GROUP.encode())
        found[f"{lane} retries"] = client.zcard(SHARD.retries(lane))
        found[f"{lane} progress"] = client.hlen(f"{SHARD.prefix}progress:{lane}")
        found[f"{lane} bytes"] = int(client.hget(SHARD.meter, f"{lane}_bytes") or 0)
        found[f"{lane} shares"] = client.zcard(SHARD.shares(f"{lane}_entries"))
    found["order keys"] = len(set(client.scan_iter(f"{SHARD.prefix}order:*", count=100_000)))
    return {name: count for name, count in found.items() if count}
