"""Joins the bus, tells it that this worker lives, and learns its freezes, limits and registered hooks."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, Literal

import structlog

from hookbus.bus.acts import ACT_VERSION, act_details, local_actor
from hookbus.bus.bus import FORMAT_VERSION, Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.fleet import HEARTBEAT_VERSION, WorkerInfo, live_workers
from hookbus.bus.freezes import read_freezes
from hookbus.bus.policies import TOOLS_HANDLER
from hookbus.bus.scripts import Script
from hookbus.errors import ConfigError
from hookbus.threads import start_thread
from hookbus.worker.policy import HookSource, LoadedPolicy, PolicyLoader, PolicySnapshot
from hookbus.worker.tally import Tally

_HEARTBEAT, _RESTORE = Script(__file__, "heartbeat"), Script(__file__, "restore")
_STALE_SECONDS = 0.9  # a freeze holds within a second

Stance = Literal["first", "join", "replace", "stay", "leave"]

log = structlog.get_logger()


class OtherHooksError(ConfigError):
    """The bus's live workers run another policy."""


class Heartbeat:
    """A bus has one policy. Workers that run it, in whichever revision, hold the same `claim`, which the bus
    keeps. A worker that finds another claim there has been replaced.
    """

    snapshot: PolicySnapshot  # from `join` on

    def __init__(
        self, bus: Bus, source: HookSource, tally: Tally, describe: Callable[[], WorkerInfo]
    ) -> None:
        self._bus, self._source, self._tally, self._describe = bus, source, tally, describe
        self._loader = PolicyLoader(bus, source)
        self._lock = threading.RLock()
        self._read_at = -_STALE_SECONDS
        self._claim = source.name
        self._described: LoadedPolicy | None = None
        self._epoch = b""  # changes when Redis loses its data
        self._stored: dict[str, dict[str, str]] = {}  # the hashes to put back then
        self._freezes = read_freezes({})
        self.is_replaced = False
        self.has_approvals = threading.Event()

    def fresh_snapshot(self) -> PolicySnapshot:
        """Never older than a second: after a pause or an outage, the bus is asked first."""
        if monotonic() - self._read_at > _STALE_SECONDS:
            with self._lock:
                if monotonic() - self._read_at > _STALE_SECONDS:
                    self.beat()
        return self.snapshot

    fresh_rules = fresh_snapshot

    @property
    def rules(self) -> PolicySnapshot:
        return self.snapshot

    @property
    def ruling_hooks(self) -> str:
        return "" if self.is_replaced else self._source.name

    def join(self, *, replace: bool) -> None:
        """Raises `OtherHooksError` if live workers run another policy, unless it is to `replace` that."""
        bus = self._bus
        loaded = self._loader.follow(_texts(bus.call(bus.keys, "HGETALL", bus.keys.registered)))
        claim = (bus.call(bus.keys, "GET", bus.keys.hooks_name) or b"").decode()
        others = [worker for worker in live_workers(bus) if (worker.claim or worker.hooks) == claim]
        difference = _difference(self._source.name, loaded, others)
        if others and not difference:
            self._claim = claim
            self.beat("join")
        elif replace:
            is_taken = bool(others) and claim == self._source.name
            self._claim = self._source.name + (f" {loaded.hooks.policy}" if is_taken else "")
            self.beat("replace")
        elif not others:
            self._claim = self._source.name
            self.beat("first")
        if self.is_replaced or (difference and not replace):
            raise OtherHooksError(
                f"This bus's workers run {difference or 'other hooks'}, and a bus has one policy. Start "
                f"{self._source.name} with --replace to take over, give it another --namespace, or put both "
                "policies in one folder."
            )
        self._loader.record_versions()
        start_thread(self._loader.keep_reloading)

    def leave(self) -> None:
        self._loader.record_versions()
        self.beat("leave")

    def beat(self, stance: Stance = "stay") -> None:
        with self._lock:
            bus, asked_at, loaded = self._bus, monotonic(), self._loader.loaded
            description = ("", "") if loaded is self._described else (loaded.handlers_json, loaded.info_json)
            counts = (part for counter in self._tally.take().items() for part in counter)
            self._swap(loaded)  # before the bus is told that it is in force
            consumer, about = self._about(loaded)
            of_bus = (FORMAT_VERSION, len(bus.shards), bus.mask_key, self._epoch)
            reply = bus.run(
                _HEARTBEAT, bus.keys, consumer, self._claim, stance, about, *description, *of_bus, *counts
            )
            if reply == b"lost":
                self._restore()
                return self.beat(stance)
            if reply in (b"left", b"refused"):
                self.is_replaced = reply == b"refused"
                return None
            claim, is_described, bus.mask_key, self._epoch, record, frozen, registered, has_approvals = reply
            self.is_replaced, self._described = (
                claim.decode() != self._claim,
                loaded if is_described else None,
            )
            bus.adopt(as_dict(record))
            self._stored = {"bus": _texts(record), "frozen": _texts(frozen), "registered": _texts(registered)}
            self._freezes = read_freezes(as_dict(frozen))
            self._swap(self._loader.follow(self._stored["registered"]))
            self._read_at = asked_at
            if has_approvals:
                self.has_approvals.set()
            return None

    def _swap(self, loaded: LoadedPolicy) -> None:
        limits = self._bus.known_limits
        self.snapshot = PolicySnapshot(loaded.hooks, limits, self._freezes, loaded.recorders, loaded.secrets)

    def _about(self, loaded: LoadedPolicy) -> tuple[str, str]:
        about, problem = self._describe(), self._source.problem
        about.claim, about.policy, about.registered = (
            self._claim,
            loaded.hooks.policy,
            sorted(loaded.registered),
        )
        about.problem = problem and loaded.secrets.text(problem)  # it may quote the policy
        said = {name: value for name, value in vars(about).items() if name != "policy_info"}
        return about.consumer, json.dumps({"v": HEARTBEAT_VERSION, **said})

    def _restore(self) -> None:
        """Redis has lost its data. Its freezes and registered hooks must not end in silence."""
        bus, stored = self._bus, self._stored
        put_back: dict[str, list[Any]] = {
            "freezes": list(self._freezes),
            "registered": sorted(stored["registered"]),
        }
        counts = json.dumps({"v": HEARTBEAT_VERSION} | {what: len(each) for what, each in put_back.items()})
        act = (
            "v",
            ACT_VERSION,
            "actor",
            local_actor(),
            "action",
            "restore",
            "details",
            act_details(bus, put_back),
        )
        self._epoch = bus.run(_RESTORE, bus.keys, self._epoch, bus.mask_key, json.dumps(stored), counts, *act)
        self._loader.record_again()
        log.error(
            "Redis has lost its data. Freezes, registered hooks and limits are put back; "
            "tokens, counters, reviews, results and unfinished events are gone",
            **put_back,
        )


def _difference(hooks_name: str, loaded: LoadedPolicy, others: list[WorkerInfo]) -> str | None:
    """What the other workers run, if that is another policy and not a revision of this one."""
    name, their_names = loaded.details.info.name, {each.policy_info.name for each in others} - {None}
    if name and their_names:
        return None if name in their_names else f"the policy {their_names.pop()!r}, not {name!r}"
    own = _own_hooks(json.loads(loaded.handlers_json), list(loaded.registered))
    for worker in others:
        theirs = _own_hooks(worker.handlers, worker.registered)
        if (name or their_names or worker.hooks == hooks_name) and (own & theirs or own == theirs):
            return None
    if not others:
        return None
    return (
        others[0].hooks
        if others[0].hooks != hooks_name
        else f"a {hooks_name} that shares no hook with this one"
    )


def _own_hooks(handlers: list[dict[str, str]], registered: list[str]) -> set[str]:
    names = {handler["name"] for handler in handlers} - {TOOLS_HANDLER}
    return names - {
        f"{name} (registered)" if f"{name} (registered)" in names else name for name in registered
    }


def _texts(stored: Mapping[bytes, bytes] | list[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in as_dict(stored).items()}
