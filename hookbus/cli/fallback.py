"""The policy that `install --fallback` names, by which the hook judges while the gateway is away.

A policy needs the `server` extra and the commands that import this file do not, so it is imported late.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from msgpack import unpackb

from hookbus.adapters.hosts.config import HookError
from hookbus.bus.records import Recorder, unpack_record
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Edit
from hookbus.chain.event import Event
from hookbus.errors import HookbusError
from hookbus.extras import MissingExtraError
from hookbus.masking.masker import Masker

if TYPE_CHECKING:
    from hookbus.bus.bus import Bus
    from hookbus.chain.manager import HookManager

RECORD_DATA_BYTES = 8192
_HEADER = ("id", "name", "session", "source", "labels", "trace_id", "created_at")


def check_policy(path: str) -> None:
    with _loaded(path):
        pass


def judge(path: str, body: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The verdict on an event as a gateway would give it, and its masked record."""
    packed = pack(body["data"])
    particulars: dict[str, Any] = {name: body.get(name) for name in ("session", "source", "labels")}
    event = Event(body["event_name"], unpackb(packed), **particulars)
    try:
        with _loaded(path) as (hooks, bus):
            [result] = hooks.publish_batch([event])
            masker = Masker(bus.mask_key, patterns=hooks.patterns, keep=hooks.keep)
    except HookbusError as error:
        raise HookError(f"The gateway is away, and the fallback policy cannot be used. {error}") from None

    asking = {step.name for step in result.steps if step.outcome == "review"}
    if result.status == "blocked" and result.blocked_by in asking:
        result.status = "pending"
        result.ask = all(handler.mode == "ask" for handler in hooks.handlers if handler.name in asking)
    verdict = result.to_dict() | {"batch_id": None}
    fields = {name: value for name, value in verdict.items() if value and name != "data"}
    header = {name: fields.pop(name) for name in _HEADER if name in fields}
    edit = Edit(packed, result.data, pack(result.data))
    record = Recorder(masker, RECORD_DATA_BYTES, hooks.drop).record(header, fields, edit)
    return verdict, unpack_record(record).to_dict()


@contextmanager
def _loaded(path: str) -> Iterator[tuple[HookManager, Bus]]:
    """On a bus that cannot be reached, so that hooks which need one fail as their `on_error` says."""
    try:
        from hookbus.policy.builder import Builder
        from hookbus.policy.offline import OfflineBus, quietly
        from hookbus.policy.policy import Policy
    except ModuleNotFoundError:
        raise MissingExtraError.of("server", "A fallback policy") from None
    with quietly(), OfflineBus() as bus, Builder(bus) as builder:
        yield Policy(path).build(builder), bus
