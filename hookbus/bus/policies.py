"""What the bus knows of its policy: what workers say of the one in force, and every version as an act."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple, Self, TypedDict

from hookbus.bus.acts import ACT_VERSION, KEPT_ACTS, read_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.records import entry_time
from hookbus.bus.scripts import Script
from hookbus.chain.manager import HookManager

POLICY_ACTION = "policy"
KEPT_VERSIONS = 100
TOOLS_HANDLER = "(tools)"  # gives tools the kinds that a policy names, and is no hook of anyone's

_RECORD = Script(__file__, "record_policy")


class RecordRules(NamedTuple):
    """A policy's `records`."""

    keep: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    @classmethod
    def of(cls, hooks: HookManager) -> Self:
        return cls(hooks.keep, hooks.patterns, hooks.drop)

    @classmethod
    def together(cls, rules: Iterable[RecordRules]) -> Self:
        return cls(*(tuple(dict.fromkeys(chain(*parts))) for parts in zip(*rules, strict=True)))


class FileInfo(TypedDict):
    name: str
    owner: str | None
    scope: dict[str, Any] | None  # None for a file of the company's
    shadow: bool
    hooks: list[str]


class ExceptionInfo(TypedDict):
    hook: str
    file: str
    match: dict[str, Any]
    until: float  # seconds since 1970; it may have passed
    why: str


@dataclass(frozen=True)
class PolicyInfo:
    """What a worker says of its policy's files. Python hooks, and workers of 0.1, leave it empty."""

    name: str | None = None
    files: list[FileInfo] = field(default_factory=list)
    exceptions: list[ExceptionInfo] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class PolicyVersion(NamedTuple):
    digest: str
    at: float
    act_id: str


def record_policy(bus: Bus, actor: str, digest: str, masked: Mapping[str, Any]) -> None:
    """Add the act, unless this is the latest version already: all workers report each change."""
    act = ("v", ACT_VERSION, "actor", actor, "action", POLICY_ACTION)
    details = json.dumps({"digest": digest, **masked})
    bus.run(_RECORD, bus.keys, digest, KEPT_VERSIONS, KEPT_ACTS, *act, "details", details)


def policy_versions(bus: Bus) -> list[PolicyVersion]:
    """The latest versions, newest first. Older ones are among the acts, and in the archive."""
    stored = bus.call(bus.keys, "LRANGE", bus.keys.prefix + "policy-versions", 0, -1)
    pairs = (each.decode().split(" ", 1) for each in stored)
    return [PolicyVersion(digest, entry_time(act_id), act_id) for act_id, digest in pairs]


def read_version(bus: Bus, version: PolicyVersion) -> dict[str, Any] | None:
    """The act's details, with the masked text under `files`. None if the act has been trimmed."""
    entries = bus.call(bus.keys, "XRANGE", bus.keys.acts, version.act_id, version.act_id)
    return read_act(as_dict(entries[0][1]))["details"] if entries else None
