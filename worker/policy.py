"""The policy snapshot that events are judged by, and the thread that loads the next one."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import structlog

from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import WorkerInfo
from hookbus.bus.freezes import Freeze
from hookbus.bus.limits import Limits
from hookbus.bus.message import Header
from hookbus.bus.policies import KEPT_VERSIONS, PolicyInfo, RecordRules, record_policy
from hookbus.bus.records import Recorder
from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError, HookbusError, describe
from hookbus.logs import mask_logs_with
from hookbus.masking.kinds import SECRETS
from hookbus.masking.masker import Masker
from hookbus.worker.settings import TICK

_ACT_BYTES = 1 << 20
_SLOW_RELOAD_SECONDS = 30.0

log = structlog.get_logger()


class TeamRecords(NamedTuple):
    """What a team adds to the company's `records`, for the events in its scopes."""

    scopes: Sequence[Mapping[str, Any]]
    matcher: BaseMatcher
    rules: RecordRules


@dataclass(frozen=True)
class PolicyDetails:
    """What a policy has besides its handlers. `texts` are its files, by name."""

    info: PolicyInfo = field(default_factory=PolicyInfo)
    texts: Mapping[str, str] = field(default_factory=dict)
    team_records: Sequence[TeamRecords] = ()


class HookSource:
    """Where a worker gets its hooks from. It is sent to each worker process by pickle, and opened there."""

    name: str  # of the HOOKS, without folders
    problem: str | None = None  # why the latest change was refused, while the last good hooks stay in force
    details = PolicyDetails()  # of the hooks that `refresh` last returned
    last_good: str | None = None  # kept by the supervisor, so that `open` can fall back on it
    renaming_to: str | None = None  # as in `WorkerInfo`
    peers: Callable[[], list[WorkerInfo]] = list  # the other workers that run its policy, once it has joined

    def open(self, bus: Bus) -> None:
        """Load the hooks, or raise `ConfigError`."""

    def reload(self) -> None:
        """Load what has changed. It may take long, and runs beside `refresh`."""

    def refresh(self, registered: Mapping[str, str]) -> HookManager:
        """The loaded hooks, joined by those registered on the bus. The same object while nothing changed."""
        raise NotImplementedError

    def close(self) -> None:
        pass


class Recorders:
    """The company's recorder, and those that add teams' `records` for the events in their scope."""

    def __init__(self, key: bytes, company: RecordRules, teams: Sequence[TeamRecords]) -> None:
        self._key, self._company_rules, self._teams = key, company, teams
        self.company = Recorder(Masker(key, keep=company.keep, patterns=company.patterns), drop=company.drop)
        self._for_teams = functools.lru_cache(256)(self._adding)

    def for_event(self, header: Header) -> Recorder:
        if not self._teams:
            return self.company
        agent = Event("any", source=header.get("source"), labels=header.get("labels") or {})
        in_scope = [team.rules for team in self._teams if team.matcher.match(agent)]
        return self._for_teams(*in_scope) if in_scope else self.company

    def to_json(self) -> str:
        return json.dumps([self._company_rules, [(team.scopes, team.rules) for team in self._teams]])

    def _adding(self, *teams: RecordRules) -> Recorder:
        """A team's patterns leave the session and the labels alone, since auditors find records by them."""
        keep, patterns, drop = RecordRules.together([self._company_rules, *teams])
        return Recorder(
            Masker(self._key, keep=keep, patterns=patterns), drop=drop, header_masker=self.company.masker
        )


@dataclass(frozen=True, slots=True)
class PolicySnapshot:
    """What a worker goes by at one moment. An event sees one whole snapshot, whatever changes meanwhile."""

    hooks: HookManager
    limits: Limits
    freezes: dict[str | None, Freeze]
    recorders: Recorders
    secrets: Masker  # for what agents and reviewers read, who need to see personal data

    def recorder_for(self, header: Header) -> Recorder:
        return self.recorders.for_event(header)

    def freeze_of(self, source: str | None) -> Freeze | None:
        return self.freezes.get(None) or self.freezes.get(source)


class LoadedPolicy(NamedTuple):
    """The part of a snapshot that is slow to make, and the JSON that describes it on the bus."""

    hooks: HookManager
    recorders: Recorders
    secrets: Masker
    details: PolicyDetails
    registered: Mapping[str, str]
    handlers_json: str
    info_json: str


class PolicyLoader:
    """Keeps `loaded` up to date. Reading files and building classes holds no lock that a verdict needs."""

    loaded: LoadedPolicy  # from the first `follow` on

    def __init__(self, bus: Bus, source: HookSource) -> None:
        self._bus, self._source = bus, source
        self._lock = threading.Lock()
        self._stored: tuple[Mapping[str, str], bytes] | None = None
        self._made_from: tuple[object, ...] = (None,)
        self._unrecorded: deque[tuple[str, dict[str, Any], Masker]] = deque(maxlen=KEPT_VERSIONS)
        self._latest_digest: str | None = None
        self._trouble: str | None = None
        self._reloading_since = math.inf

    @property
    def problem(self) -> str | None:
        """Why the hooks in force may not be the latest. It can quote the policy, so it is masked."""
        is_stuck = time.monotonic() - self._reloading_since > _SLOW_RELOAD_SECONDS
        stuck = f"Reloading has taken over {_SLOW_RELOAD_SECONDS:g} s. A hook's code, or the disk, may hang."
        problems = [self._source.problem, self._trouble, stuck if is_stuck else None]
        return self.loaded.secrets.text("\n".join(filter(None, problems))) or None

    def follow(self, registered: Mapping[str, str]) -> LoadedPolicy:
        """Take in the hooks that are registered on the bus, and its masking key."""
        if (stored := (registered, self._bus.mask_key)) != self._stored:
            with self._lock:
                self._update(*stored)
                self._stored = stored
        return self.loaded

    def keep_reloading(self) -> None:
        while True:
            time.sleep(TICK)
            self.reload()

    def reload(self) -> None:
        self._reloading_since = time.monotonic()
        try:
            self._source.reload()
            with self._lock:
                assert self._stored is not None
                self._update(*self._stored)
            self.record_versions()
            self._trouble = None
        except Exception as error:  # the hooks in force serve on
            if self._trouble != (trouble := describe(error)):
                self._trouble = trouble
                log.exception("Cannot reload the policy")

    def record_again(self) -> None:
        """For when the bus has lost its acts."""
        self._note_version(self.loaded)

    def record_versions(self) -> None:
        """Make an act of each version that came into force. What the bus does not take now, it gets later."""
        while self._unrecorded:
            version = digest, details, masker = self._unrecorded.popleft()
            masked, is_cut = masker.cut(details, _ACT_BYTES)
            masked = masked | {"truncated": True} if is_cut else masked
            try:
                record_policy(self._bus, local_actor(), digest, masked)
            except HookbusError:
                self._unrecorded.appendleft(version)
                return

    def _update(self, registered: Mapping[str, str], key: bytes) -> None:
        hooks, details = self._source.refresh(registered), self._source.details
        made_from = (hooks, hooks.handler_count, details, key)  # Python hooks can gain handlers as they run
        if made_from == self._made_from:
            return
        try:
            recorders = Recorders(key, RecordRules.of(hooks), details.team_records)
        except ValueError as error:
            raise ConfigError(str(error)) from None
        secrets = Masker(key, kinds=SECRETS, patterns=hooks.patterns, show_operators=True)
        handlers = json.dumps([_described(handler, secrets) for handler in hooks.handlers])
        info = json.dumps(secrets.value(dataclasses.asdict(details.info)))
        mask_logs_with(recorders.company.masker)
        self.loaded = LoadedPolicy(hooks, recorders, secrets, details, registered, handlers, info)
        self._made_from = made_from
        if hooks.policy != self._latest_digest:
            self._note_version(self.loaded)

    def _note_version(self, loaded: LoadedPolicy) -> None:
        self._latest_digest = digest = loaded.hooks.policy
        if digest is None:
            return
        details: dict[str, Any] = {"name": loaded.details.info.name, "hooks": self._source.name}
        if loaded.details.texts:
            details["files"] = [{"name": name, "text": text} for name, text in loaded.details.texts.items()]
        else:
            details["handlers"] = json.loads(loaded.handlers_json)
        if loaded.registered:
            details["registered"] = [*map(_parsed, loaded.registered.values())]
        self._unrecorded.append((digest, details, Masker(self._bus.mask_key, patterns=loaded.hooks.patterns)))


def _described(handler: Handler, secrets: Masker) -> dict[str, Any]:
    usual = {name: getattr(handler, name) for name in ("name", "priority", "mode", "on_error", "timeout")}
    given = {name: getattr(handler, name) for name in ("owner", "description", "reviewers")}
    more = {name: secrets.value(value) for name, value in given.items() if value}
    func = handler.func
    traits = {
        "can_stop": getattr(func, "can_stop", True),
        "keeps_state": bool(getattr(func, "needs_redis", False)),
    }
    return usual | more | traits | {"matcher": secrets.text(repr(handler.matcher))[:500]}


def _parsed(stored: str) -> Any:
    try:
        return json.loads(stored)
    except ValueError:
        return stored
