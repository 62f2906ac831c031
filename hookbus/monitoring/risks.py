"""What in a bus's status should worry an operator, each with its remedy."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple

from hookbus.bus.limits import format_bytes
from hookbus.monitoring.servers import ServerInfo
from hookbus.monitoring.status import Status
from hookbus.text.amounts import counted
from hookbus.text.durations import format_period

_NEARLY_FULL = 0.8
_WELL_BEHIND = 0.5  # of the way to being trimmed
_SOON_SECONDS = 7 * 86_400
_RECENT_SECONDS = 3600
_CAPS = {  # by the warning's code: its caps, what they hold, and the remedy
    "backlog_full": (
        ("waiting_entries", "waiting_bytes", "emitted_entries", "emitted_bytes"),
        "The backlog is",
        "Run more workers.",
    ),
    "dead_letters_full": (("dead_entries", "dead_bytes"), "Dead letters are", "See `hookbus dlq`."),
    "reviews_full": (("review_entries", "review_bytes"), "Reviews are", "See `hookbus reviews`."),
    "recent_full": (("recent_bytes",), "Recent verdicts are", "Raise it with `hookbus limits`."),
}


class Risk(NamedTuple):
    code: str  # for programs; it does not change
    message: str


def find_risks(status: Status) -> list[Risk]:
    """Those that nobody has acknowledged."""
    return [risk for risk in _all_risks(status) if risk.code not in status.acknowledged]


def acknowledged_risks(status: Status) -> list[Risk]:
    return [risk for risk in _all_risks(status) if risk.code in status.acknowledged]


def _all_risks(status: Status) -> Iterator[Risk]:
    for find in (_of_workers, _of_policy, _of_load, _of_state, _of_results, _for_people):
        yield from find(status)
    for server in status.servers:
        yield from _of_server(server, len(status.servers) > 1)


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
        who = counted(count, "worker")
        yield Risk("policy_refused", f"{who} refused a change, and kept the last good policy: {problem}")
    if stuck := sum(worker.stuck_threads for worker in status.workers):
        what = counted(stuck, "handler call")
        yield Risk(
            "stuck_handlers", f"{what} ran out of time and never returned. The workers' logs say which."
        )


def _of_policy(status: Status) -> Iterator[Risk]:
    if (policy := status.policy) is None or policy.digest is None:  # a worker that is just joining has none
        return
    if not policy.enforces:
        why = "Every hook is in shadow or only watches" if policy.handlers else "The policy has no hooks"
        yield Risk("nothing_enforces", f"{why}, so nothing is stopped or masked.")
    for each in policy.exceptions:
        if 0 < (left := each["until"] - status.now) < _SOON_SECONDS:
            which = f"The exception to {each['hook']} ({each['why']})"
            yield Risk(
                "exception_ending", f"{which} ends in {format_period(left)}. Extend it, or let it end."
            )


def _of_load(status: Status) -> Iterator[Risk]:
    for code, (names, what, remedy) in _CAPS.items():
        cap = max((status.usage.caps[name] for name in names), key=lambda each: each.fraction)
        if cap.fraction >= _NEARLY_FULL:
            refused = "One agent is refused from 91%, and all at 100%."
            yield Risk(code, f"{what} at {cap.fraction:.0%} of {cap.limit}. {refused} {remedy}")
    for each in (source for source in status.usage.sources if source.is_noisy):
        name, share = max(each.caps.items(), key=itemgetter(1), default=("", 0.0))
        signs = [
            f"holds {share:.0%} of {status.usage.caps[name].limit}" if share >= 0.05 else None,
            f"has {counted(each.deferred, 'event')} waiting for its turn" if each.deferred else None,
        ]
        what = f"{each.source or 'An agent with no name'} {' and '.join(filter(None, signs))}"
        yield Risk("noisy_agent", f"{what}. Other agents go first. `hookbus freeze` stops an agent.")


def _of_state(status: Status) -> Iterator[Risk]:
    for hook, (held, source) in status.state_keys.items():
        if (share := held / status.limits.state_keys) >= _NEARLY_FULL:
            most = f", most of them for {source}" if source else ""
            remedy = "Check its `by`, or raise state_keys with `hookbus limits`."
            yield Risk("state_full", f"{hook} keeps {share:.0%} of the keys that it may{most}. {remedy}")
    for row in (each for each in status.spending if each.unreadable):
        what = f"{row.hook} could not charge the last {counted(row.unreadable, 'call')} of {row.source}"
        yield Risk("spending_unknown", f"{what}, which reported no usage. See that the agent sends it.")


def _of_results(status: Status) -> Iterator[Risk]:
    lags = status.lags
    followers = [("archive_behind", "The archive", lags.archive)]
    followers += (("reader_behind", f"The reader group {name}", lag) for name, lag in lags.groups.items())
    remedy = "See that it runs, or raise results_bytes and results_age with `hookbus limits`."
    for code, who, lag in followers:
        if lag and lag.missed:
            yield Risk(code, f"{who} missed {counted(lag.missed, 'result')}, now trimmed. {remedy}")
        elif lag and lag.danger >= _WELL_BEHIND:
            unseen = f"{counted(lag.unseen, 'result')} of the last {format_period(lag.seconds)}"
            yield Risk(code, f"{who} has not seen {unseen}, which will soon be trimmed. {remedy}")
    if (ago := status.now - status.total.results_gave_way_at) < _RECENT_SECONDS:
        what = f"Redis was full {format_period(ago)} ago, so results were trimmed early"
        yield Risk("results_gave_way", f"{what}. Raise its maxmemory, or lower `hookbus limits`.")
    if loss := status.data_loss:
        back = f"{counted(loss.freezes, 'freeze')} and {counted(loss.registered, 'registered hook')}"
        lost = "Tokens, counters, reviews and results are gone."
        when = format_period(status.now - loss.at)
        yield Risk("data_lost", f"Redis lost its data {when} ago. Workers put back {back}. {lost}")


def _for_people(status: Status) -> Iterator[Risk]:
    for each in status.freezes:
        who = "All agents are" if each.source is None else f"{each.source} is"
        ago = format_period(status.now - each.at)
        why = f" ({each.reason})" if each.reason else ""
        yield Risk(
            "frozen", f"{who} frozen, by {each.by}, {ago} ago{why}. `hookbus unfreeze` lifts a freeze."
        )
    if status.reviews:
        yield Risk("reviews_waiting", f"{counted(status.reviews, 'call')} to decide: `hookbus reviews list`.")
    if count := status.total.dead_letters:
        yield Risk("dead_letters", f"{counted(count, 'event')} failed for good: `hookbus dlq list`.")
    if names := _tokens_ending(status):
        which = ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")
        yield Risk("token_expiring", f"Tokens expire within a week: {which}. See `hookbus token list`.")
    if status.alerts.error:
        yield Risk("alerts_failing", f"An alert waits to be delivered. {status.alerts.error}")


def _tokens_ending(status: Status) -> list[str]:
    """The names whose last token is about to expire."""
    last: dict[str, float] = {}
    for token in status.tokens:
        last[token.name] = max(last.get(token.name, 0), token.expires_at or math.inf)
    return [name for name, end in last.items() if 0 < end - status.now < _SOON_SECONDS]


def _of_server(server: ServerInfo, is_one_of_several: bool) -> Iterator[Risk]:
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
