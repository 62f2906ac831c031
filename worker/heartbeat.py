"""Joins the bus, tells it that this worker lives, and learns its freezes, limits and registered hooks."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, Literal, NamedTuple

import structlog

from hookbus.bus.acts import local_actor, pack_act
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

_HEARTBEAT, _RESTORE = Script(__file__, "heartbeat"), Script(__file__, "restore", uses=["acts"])
_STALE_SECONDS = 0.9  # a freeze holds within a second

Stance = Literal["first", "join", "replace", "stay", "leave"]

log = structlog.get_logger()


class OtherHooksError(ConfigError):
    """The bus's live workers run another policy."""


class _Reply(NamedTuple):
    """What heartbeat.lua returns."""

    claim: bytes
    was_live: int
    mask_key: bytes
    epoch: bytes
    bus: list[bytes]
    frozen: list[bytes]
    registered: list[bytes]
    has_approvals: int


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
        self._last_reply: _Reply | None = None  # most are alike, and need not be read again
        self._was_away = self.is_replaced = False
        self.has_approvals = threading.Event()

    def fresh_snapshot(self) -> PolicySnapshot:
        """Never older than a second: after a pause or an outage, the bus is asked first."""
        if monotonic() - self._read_at > _STALE_SECONDS:
            with self._lock:
                if monotonic() - self._read_at > _STALE_SECONDS:
                    self.beat()
        return self.snapshot

    def join(self, *, replace: bool) -> None:
        """Raises `OtherHooksError` if live workers run another policy, unless it is to `replace` that."""
        bus, name = self._bus, self._source.name
        loaded = self._loader.follow(_texts(bus.call(bus.keys, "HGETALL", bus.keys.registered)))
        claim = (bus.call(bus.keys, "GET", bus.keys.hooks_name) or b"").decode()
        others = self._others_with(claim)
        difference = _difference(name, loaded, others)
        if others and not difference:
            self._claim = claim
            self.beat("join")
        elif replace:
            self._claim = f"{name} {loaded.hooks.policy}" if others and claim == name else name
            self.beat("replace")
        elif not others:
            self._claim = name
            self.beat("first")
        if self.is_replaced or (difference and not replace):
            raise OtherHooksError(
                f"This bus's workers run {difference or 'other hooks'}, and a bus has one policy. Start "
                f"{name} with --replace to take over, give it another --namespace, or put both policies in "
                "one folder."
            )
        self._loader.record_versions()
        self._source.peers = lambda: self._others_with(self._claim)
        start_thread(self._loader.keep_reloading)

    def leave(self) -> None:
        self._loader.record_versions()
        self.beat("leave")

    def beat(self, stance: Stance = "stay") -> None:
        with self._lock:
            asked_at, loaded = monotonic(), self._loader.loaded
            self._swap(loaded)  # before the bus is told that it is in force
            while (reply := self._send(stance, loaded)) in (b"lost", b"undescribed"):
                self._described = None
                if reply == b"lost":
                    self._restore()
            if reply in (b"left", b"refused"):
                self.is_replaced = reply == b"refused"
                return
            self._obey(_Reply(*reply), loaded, stance)
            self._read_at = asked_at

    def _send(self, stance: Stance, loaded: LoadedPolicy) -> Any:
        bus, about = self._bus, self._describe()
        about.claim, about.policy = self._claim, loaded.hooks.policy
        about.registered, about.problem = sorted(loaded.registered), self._loader.problem
        about.renaming_to = self._source.renaming_to
        said = {name: value for name, value in vars(about).items() if name != "policy_info"}
        of_worker = (about.consumer, self._claim, stance, json.dumps({"v": HEARTBEAT_VERSION, **said}))
        of_policy = ("", "", "")  # the bus has it already
        if loaded is not self._described:
            of_policy = (loaded.handlers_json, loaded.info_json, loaded.recorders.to_json())
        of_bus = (FORMAT_VERSION, len(bus.shards), bus.mask_key, self._epoch)
        counts = (part for counter in self._tally.take().items() for part in counter)
        return bus.run(_HEARTBEAT, bus.keys, *of_worker, *of_policy, *of_bus, *counts)

    def _obey(self, reply: _Reply, loaded: LoadedPolicy, stance: Stance) -> None:
        self._was_away |= stance == "stay" and not reply.was_live
        self._described = loaded
        self._bus.mask_key, self._epoch = reply.mask_key, reply.epoch
        if reply != self._last_reply:
            self._bus.adopt(as_dict(reply.bus))
            self._stored = {name: _texts(getattr(reply, name)) for name in ("bus", "frozen", "registered")}
            self._freezes, self._last_reply = read_freezes(as_dict(reply.frozen)), reply
        self._swap(self._loader.follow(self._stored["registered"]))
        if reply.has_approvals:
            self.has_approvals.set()
        # While it was away, another policy with the same file name may have found the bus unclaimed.
        others = self._others_with(self._claim) if self._was_away else []
        self._was_away = any(_difference(self._source.name, loaded, [each]) for each in others)
        self.is_replaced = self._was_away or reply.claim.decode() != self._claim

    def _others_with(self, claim: str) -> list[WorkerInfo]:
        own = self._describe().consumer
        serving = (each for each in live_workers(self._bus) if each.consumer != own)
        return [each for each in serving if (each.claim or each.hooks) == claim]

    def _swap(self, loaded: LoadedPolicy) -> None:
        limits = self._bus.known_limits
        self.snapshot = PolicySnapshot(loaded.hooks, limits, self._freezes, loaded.recorders, loaded.secrets)

    def _restore(self) -> None:
        """Redis has lost its data. Its freezes and registered hooks must not end in silence."""
        bus, stored = self._bus, self._stored
        put_back: dict[str, Any] = {
            "freezes": list(self._freezes),
            "registered": sorted(stored["registered"]),
        }
        counts = json.dumps({"v": HEARTBEAT_VERSION} | {what: len(each) for what, each in put_back.items()})
        act = pack_act(bus, local_actor(), "restore", **put_back)
        self._epoch = bus.run(_RESTORE, bus.keys, self._epoch, bus.mask_key, json.dumps(stored), counts, act)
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
    own, difference = _own_hooks(json.loads(loaded.handlers_json), list(loaded.registered)), None
    for worker in others:
        theirs = _own_hooks(worker.handlers, worker.registered)
        if worker.hooks != hooks_name and not (name or their_names):
            difference = worker.hooks
        elif own != theirs and own.isdisjoint(theirs):
            difference = f"a {worker.hooks} that shares no hook with this one"
        else:
            return None
    return difference


def _own_hooks(handlers: list[dict[str, str]], registered: list[str]) -> set[str]:
    """The names of a worker's hooks, but for the registered ones, which all workers of a bus share."""
    names = {handler["name"] for handler in handlers} - {TOOLS_HANDLER}
    renamed = {name for name in registered if f"{name} (registered)" in names}
    return names - {f"{name} (registered)" if name in renamed else name for name in registered}


def _texts(stored: Mapping[bytes, bytes] | list[bytes]) -> dict[str, str]:
    return {name.decode(): value.decode() for name, value in as_dict(stored).items()}
