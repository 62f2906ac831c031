"""Tells the bus that this worker lives, and learns from it the freezes, limits and registered hooks."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from time import monotonic

from hookbus.bus.bus import FORMAT_VERSION, Bus
from hookbus.bus.fleet import HEARTBEAT_VERSION, WorkerInfo
from hookbus.bus.freezes import read_freezes
from hookbus.bus.link import as_dict
from hookbus.bus.records import Recorder
from hookbus.bus.scripts import Script
from hookbus.chain.manager import HookManager
from hookbus.errors import ConfigError
from hookbus.logs import mask_logs_with
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker
from hookbus.worker.hook_source import HookSource
from hookbus.worker.policy import PolicySnapshot
from hookbus.worker.tally import Tally

_HEARTBEAT = Script(__file__, "heartbeat")
_STALE_SECONDS = 0.9  # a freeze holds within a second


class OtherHooksError(ConfigError):
    """The bus's live workers run HOOKS of another name."""


class Heartbeat:
    snapshot: PolicySnapshot  # from the first beat on

    def __init__(
        self, bus: Bus, source: HookSource, tally: Tally, describe: Callable[[], WorkerInfo]
    ) -> None:
        self._bus, self._source, self._tally, self._describe = bus, source, tally, describe
        self._lock = threading.RLock()
        self._read_at = -_STALE_SECONDS
        self._registered: list[str] = []
        self._handlers_told: tuple[HookManager, int] | None = None
        self._masking: tuple[bytes, tuple[str, ...], tuple[str, ...]] | None = None
        self.ruling_hooks = source.name  # another name means that this worker has been replaced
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
    def is_replaced(self) -> bool:
        return self.ruling_hooks != self._source.name

    def leave(self) -> None:
        self.beat("leave")

    def join(self, *, replace: bool) -> None:
        self.beat("replace" if replace else "join")
        if self.ruling_hooks != self._source.name:
            raise OtherHooksError(
                f"This bus's workers run {self.ruling_hooks}, and a bus has one set of hooks. Start "
                f"{self._source.name} with --replace to take over, or give it another --namespace."
            )

    def beat(self, stance: str = "stay") -> None:
        with self._lock:
            bus, asked_at, told = self._bus, monotonic(), self._handlers_now()
            about = self._describe()
            problem = self._source.problem  # may quote the policy, as the handlers' descriptions do
            about.registered, about.problem = self._registered, problem and self._masked(problem)
            about.policy = told and told[0].policy
            handlers = self._describe_handlers(told[0]) if told and told != self._handlers_told else ""
            counts = (part for counter in self._tally.take().items() for part in counter)
            said = (
                about.consumer,
                about.hooks,
                stance,
                json.dumps({"v": HEARTBEAT_VERSION, **vars(about)}),
                handlers,
            )
            reply = bus.run(
                _HEARTBEAT, bus.keys, *said, FORMAT_VERSION, len(bus.shards), bus.mask_key, *counts
            )
            if stance == "leave":
                return
            ruling, has_handlers, bus.mask_key, record, frozen, registered, has_approvals = reply
            self.ruling_hooks, self._handlers_told = ruling.decode(), told if has_handlers else None
            bus.adopt(as_dict(record))
            self._obey(as_dict(frozen), as_dict(registered))
            self._read_at = asked_at
            if has_approvals:
                self.has_approvals.set()
            if stance != "stay" and self.ruling_hooks == self._source.name:
                self.beat()  # so that the worker's handlers are known from its first moment

    def _obey(self, frozen: dict[bytes, bytes], registered: dict[bytes, bytes]) -> None:
        texts = {name.decode(): hook.decode() for name, hook in registered.items()}
        hooks, key = self._source.refresh(texts), self._bus.mask_key
        self._registered = sorted(texts)
        patterns = hooks.patterns
        if self._masking == (key, hooks.keep, patterns):
            recorder, secrets = self.snapshot.recorder, self.snapshot.secrets
        else:
            try:
                recorder = Recorder(Masker(key, keep=hooks.keep, patterns=patterns))
            except ValueError as error:
                raise ConfigError(str(error)) from None
            secrets = Masker(key, kinds=SECRETS, patterns=patterns, show_operators=True)
            mask_logs_with(recorder.masker)
        self.snapshot = PolicySnapshot(hooks, self._bus.known_limits, read_freezes(frozen), recorder, secrets)
        self._masking = key, hooks.keep, patterns

    def _handlers_now(self) -> tuple[HookManager, int] | None:
        return self._masking and (self.snapshot.hooks, self.snapshot.hooks.handler_count)

    def _describe_handlers(self, hooks: HookManager) -> str:
        return json.dumps(
            [
                {"name": each.name, "priority": each.priority, "mode": each.mode, "on_error": each.on_error}
                | {"timeout": each.timeout, "matcher": self._masked(repr(each.matcher))[:500]}
                for each in hooks.handlers
            ]
        )

    def _masked(self, text: str) -> str:
        return (self.snapshot.secrets if self._masking else Masker(self._bus.mask_key, kinds=SECRETS)).text(
            text
        )
