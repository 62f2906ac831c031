"""Results written straight onto the stream, for tests of what reads it."""

from hookbus.bus.values import pack


def add_result(bus, id, *, shard=0, at="*", **fields):
    record = {"id": id, "name": "tick", "status": "allowed", "data": {}} | fields
    record["blocked"] = record["status"] != "allowed"
    shard = bus.shards[shard]
    entry = ("v", 1, "status", record["status"], "blocked", int(record["blocked"]), "retries", 0)
    bus.call(shard, "XADD", shard.results, at, *entry, "result", pack(record))


def with_shards(bus, count):
    """Give a bus that has not been used yet this many shards."""
    bus.call(bus.keys, "HSET", bus.keys.record, "v", 1, "shards", count)
    return bus
