"""What in a bus's status should worry an operator, each with its remedy."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hookbus.bus.limits import format_bytes
from hookbus.monitoring.servers import Server
from hookbus.monitoring.status import Status
from hookbus.text.durations import format_duration

_NEARLY_FULL = 0.8


class Risk(NamedTuple):
    code: str  # for programs; it does not change
    message: str


def find_risks(status: Status) -> list[Risk]:
    of_servers = (risk for server in status.servers for risk in _of_server(server, len(status.servers) > 1))
    return [*_of_workers(status), *_of_caps(status), *_for_people(status), *of_servers]


def _of_workers(status: Status) -> Iterator[Risk]:
    serving = [worker for worker in status.workers if worker.state == "serving"]
    if not serving:
        yield Risk("no_workers", "No worker runs, so no event gets a verdict. Start `hookbus worker HOOKS`.")
    # A worker that is just joining has no policy yet.
    policies = Counter(f"{worker.hooks} {worker.policy}" for worker in serving if worker.policy)
    if len(policies) > 1:
        which = ", ".join(f"{count} on {policy}" for policy, count in policies.items())
        yield Risk("policies_differ", f"Workers run different policies: {which}. Give all the same file.")
    for problem, count in Counter(worker.problem for worker in serving if worker.problem).items():
        who = _counted(count, "worker")
        yield Risk("policy_refused", f"{who} refused a change, and kept the last good policy: {problem}")
    if stuck := sum(worker.stuck_threads for worker in status.workers):
        what = _counted(stuck, "handler call")
        yield Risk(
            "stuck_handlers", f"{what} ran out of time and never returned. The workers' logs say which."
        )


def _of_caps(status: Status) -> Iterator[Risk]:
    """Each shard has an even share of a cap, so the fullest one decides."""
    limits, shards = status.limits, status.shards
    lanes = [lane for shard in shards for lane in shard.lanes.values()]
    backlog = max(
        max(each.unfinished / limits.backlog_entries, each.bytes / limits.backlog_bytes) for each in lanes
    )
    dead = max(
        max(each.dead_letters / limits.dead_entries, each.dead_bytes / limits.dead_bytes) for each in shards
    )
    for code, what, share, remedy in (
        ("backlog_full", "The backlog is", backlog * len(shards), "Run more workers."),
        (
            "dead_letters_full",
            "Dead letters are",
            dead * len(shards),
            "Retry or drop some with `hookbus dlq`.",
        ),
    ):
        if share >= _NEARLY_FULL:
            yield Risk(code, f"{what} at {share:.0%} of the cap, at which publishing is refused. {remedy}")


def _for_people(status: Status) -> Iterator[Risk]:
    for each in status.freezes:
        who = "All agents are" if each.source is None else f"{each.source} is"
        ago = format_duration(max(round(status.now - each.at), 1))
        why = f" ({each.reason})" if each.reason else ""
        yield Risk(
            "frozen", f"{who} frozen, by {each.by}, {ago} ago{why}. `hookbus unfreeze` lifts a freeze."
        )
    if status.reviews:
        yield Risk(
            "reviews_waiting", f"{_counted(status.reviews, 'call')} to decide: `hookbus reviews list`."
        )
    if count := status.total.dead_letters:
        yield Risk("dead_letters", f"{_counted(count, 'event')} failed for good: `hookbus dlq list`.")
    if status.alerts.error:
        yield Risk("alerts_failing", f"An alert waits to be delivered. {status.alerts.error}")


def _of_server(server: Server, is_one_of_several: bool) -> Iterator[Risk]:
    name = f"The server on port {server.port}" if is_one_of_several else "The server"
    if server.eviction not in (None, "noeviction"):
        danger = f"may evict events and counters ({server.eviction})"
        yield Risk("eviction", f"{name} {danger}. Set maxmemory-policy noeviction.")
    if server.aof is False:
        yield Risk("no_persistence", f"{name} has no AOF, so a restart loses events. Set appendonly yes.")
    elif server.aof_is_failing:
        yield Risk("aof_failing", f"{name} cannot write its AOF. Check its disk and its log.")
    elif server.fsync == "no":
        yield Risk("no_fsync", f"{name} leaves flushing its AOF to the system. Set appendfsync everysec.")
    if server.max_memory_bytes and (server.memory_bytes or 0) >= server.max_memory_bytes * _NEARLY_FULL:
        use = f"{format_bytes(server.memory_bytes or 0)} of {format_bytes(server.max_memory_bytes)}"
        yield Risk("memory", f"{name} uses {use}. Raise its maxmemory, or lower `hookbus limits`.")
    settings = {"maxmemory-policy": server.eviction, "appendonly": server.aof, "appendfsync": server.fsync}
    if unknown := ", ".join(setting for setting, value in settings.items() if value is None):
        asked = "CONFIG" if server.version else "INFO"
        yield Risk("settings_unknown", f"{name} forbids {asked}. Check with its provider: {unknown}.")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
