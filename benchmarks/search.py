"""Searches a million results for values that one of them holds, with the index and without.

python -m benchmarks.search [COUNT]
"""

import math
import random
import sys
import tempfile
import time
from contextlib import contextmanager

from hookbus.bus.bus import Bus
from hookbus.bus.values import pack
from hookbus.search.filters import Filters
from hookbus.search.results import search
from hookbus.worker.indexer import Indexer
from tests.support import RedisServer

RARE = {
    "id": "5f0c2e9a41b7d683" * 2,
    "trace_id": "c1d2e3f405162738" * 2,
    "batch_id": "nightly-2026-01-05",
    "session": "incident-77",
    "source": "migration-agent",
    "name": "schema.changed",
    "status": "failed",
    "blocked_by": "schema-guard",
    "shadowed": ["new-limits"],
    "data": {"tool": "Bash", "params": {"command": "psql -c 'alter table invoices'", "order": "B-7300412"}},
}
_EXACT = ("id", "trace_id", "batch_id", "session", "source", "name", "blocked_by")
SEARCHES = {
    **{field: Filters(**{field: RARE[field]}) for field in _EXACT},
    "name, as a glob": Filters(name="schema.*"),
    "status": Filters(status=("failed",)),
    "shadowed": Filters(shadowed=True),
    "text: words": Filters(text="ALTER TABLE"),
    "text: part of a number": Filters(text="b-73004"),
    "text: start of an id": Filters(text=RARE["id"][:10]),
}


def usual_record(chance, number):
    """As a worker records a tool call: made ids, three hooks, and one value that no other call has."""
    tool = chance.choice(["find_order", "pay_refund", "send_reply", "get_customer", "track_message"])
    params = {"order": f"A-{chance.randrange(10**7):07}", "amount": chance.randrange(500), "currency": "EUR"}
    return {
        "id": chance.randbytes(16).hex(),
        "trace_id": chance.randbytes(16).hex(),
        "name": "before_tool_call",
        "source": f"agent-{number % 20}",
        "session": f"ticket-{number // 25}",
        "labels": {"team": "support"},
        "created_at": time.time(),
        "status": "allowed",
        "blocked": False,
        "steps": [[hook, "passed", 0.01] for hook in ("permissions", "rate-limit", "protected-files")],
        "policy": "6b1f73e51f75",
        "duration_ms": 0.1,
        "data": {"tool": tool, "params": params},
    }


def fill(bus, count):
    """The rare result is near the start, where a search from the newest comes last."""
    chance, stream = random.Random(1), bus.shards[0].results
    with bus.redis.pipeline(transaction=False) as pipeline:
        for number in range(count):
            record = usual_record(chance, number) | (RARE if number == 1000 else {})
            fields = {"v": 1, "status": record["status"], "blocked": 0, "retries": 0, "result": pack(record)}
            pipeline.xadd(stream, fields)
            if number % 2000 == 0:
                pipeline.execute()
        pipeline.execute()


def build_index(bus):
    Indexer(bus).extend(bus.shards[0], b"0-0", math.inf)


@contextmanager
def work_of(bus):
    """What a block cost: processor seconds here and in the server, and bytes that the server sent."""

    def counters():
        about = bus.redis.info()
        server = about["used_cpu_user"] + about["used_cpu_sys"]
        return {"seconds": time.process_time() + server, "bytes": about["total_net_output_bytes"]}

    before, work = counters(), {}
    yield work
    work.update({name: value - before[name] for name, value in counters().items()})


def work_of_search(bus, filters):
    with work_of(bus) as work:
        found = [result.id for result in search(bus, filters, newest_first=True)]
    assert found == [RARE["id"]], f"{filters} found {found}"
    return work


def main(count):
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as server, Bus(server.url) as bus:
        fill(bus, count)
        scans = {kind: work_of_search(bus, SEARCHES[kind]) for kind in ("id", "text: words")}
        with work_of(bus) as work:
            build_index(bus)
        shard = bus.shards[0]
        index, results = (bus.redis.memory_usage(key, 0) for key in (shard.result_index, shard.results))
        print(f"{count:,} results take {results >> 20} MiB, and their index {index / results:.1%} of that.")
        print(f"Indexing takes {work['seconds'] / count * 1e6:.0f} µs of processor time for each result.")
        bus.redis.config_resetstat()
        print(f"{'processor time':24}{'indexed':>10}{'full scan':>11}{'ratio':>8}")
        for name, filters in SEARCHES.items():
            seconds = work_of_search(bus, filters)["seconds"]
            scan = scans["text: words" if filters.text else "id"]["seconds"]
            print(f"{name:24}{seconds * 1000:7.0f} ms{scan:9.1f} s{scan / seconds:7.0f}×")
        calls = bus.redis.info("commandstats")["cmdstat_evalsha"]
        print(
            f"One look at the index holds the server for {calls['usec_per_call'] / 1000:.2f} ms on average."
        )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
