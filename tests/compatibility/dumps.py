"""A bus's keys as JSON Lines, which any version of Redis or Valkey can be filled from.

Each byte of a key or value stands as the character with that number.
"""

import json
import re

HOUR = 3600


def dump(bus):
    """The first line says when it was taken. Each further line is one key."""
    lines = [{"taken_at": int(bus.now())}]
    for key in sorted(bus.redis.scan_iter(f"hookbus:{{{bus.namespace}*")):
        kind, lifetime = bus.redis.type(key).decode(), bus.redis.pttl(key)
        if not 0 <= lifetime < 10_000 and kind != "none":  # those only say that some process is alive
            value = _READERS[kind](bus.redis, key)
            lines.append({"key": key, "type": kind, "lifetime_ms": max(lifetime, 0), "value": value})
    return "".join(json.dumps(_as_text(each)) + "\n" for each in lines)


def restore(bus, text, *, age=None):
    """With an `age`, times are moved so that the dump is that many seconds old, whatever today's date."""
    taken_at = json.loads(text.partition("\n")[0])["taken_at"]
    if age is not None:
        text = _moved(text, taken_at, int(bus.now()) - age - taken_at)
    for each in map(json.loads, text.splitlines()[1:]):
        key = each["key"]
        for command, *arguments in _commands(key, each["type"], each["value"]):
            bus.redis.execute_command(*command.split(), *(str(part).encode("latin-1") for part in arguments))
        if each["lifetime_ms"]:
            bus.redis.pexpire(key, each["lifetime_ms"])


def _moved(text, taken_at, seconds):
    """Times are written in decimal: ten digits of seconds, and then perhaps a fraction's."""
    first_digits = range((taken_at - HOUR) // 10_000, (taken_at + 48 * HOUR) // 10_000 + 1)
    times = rf"(?:{'|'.join(map(str, first_digits))})\d{{4}}"
    return re.sub(times, lambda found: str(int(found[0]) + seconds), text)


def _read_stream(redis, key):
    about, groups = redis.xinfo_stream(key), redis.xinfo_groups(key)
    assert not any(group["pending"] for group in groups), f"{key} has entries in somebody's hand"
    return {
        "entries": redis.xrange(key),
        "last": [about["last-generated-id"], about["entries-added"], about["max-deleted-entry-id"]],
        "groups": {group["name"]: group["last-delivered-id"] for group in groups},
    }


_READERS = {
    "string": lambda redis, key: redis.get(key),
    "hash": lambda redis, key: redis.hgetall(key),
    "list": lambda redis, key: redis.lrange(key, 0, -1),
    "set": lambda redis, key: sorted(redis.smembers(key)),
    "zset": lambda redis, key: {
        name: int(score) for name, score in redis.zrange(key, 0, -1, withscores=True)
    },
    "stream": _read_stream,
}


def _commands(key, kind, value):
    match kind:
        case "string":
            yield "SET", key, value
        case "hash":
            yield "HSET", key, *_flat(value.items())
        case "list" | "set":
            yield "RPUSH" if kind == "list" else "SADD", key, *value
        case "zset":
            yield "ZADD", key, *_flat((score, name) for name, score in value.items())
        case "stream":
            for entry_id, fields in value["entries"]:
                yield "XADD", key, entry_id, *_flat(fields.items())
            for group, delivered in value["groups"].items():
                yield "XGROUP CREATE", key, group, delivered, "MKSTREAM"
            last, added, deleted = value["last"]
            yield "XSETID", key, last, "ENTRIESADDED", added, "MAXDELETEDID", deleted


def _flat(pairs):
    return [part for pair in pairs for part in pair]


def _as_text(value):
    if isinstance(value, dict):
        return {_as_text(key): _as_text(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_as_text(item) for item in value]
    return value.decode("latin-1") if isinstance(value, bytes) else value
