"""The record of admin acts: who approved, froze, registered, revoked or dropped what.

An act and its record are one script, which Redis runs even when it is out of memory.
"""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from msgpack import packb

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.records import entry_time
from hookbus.bus.scripts import Argument, Script
from hookbus.bus.versions import refuse_newer
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker

KEPT_ACTS = 100_000
ACT_VERSION = 1
LISTED_IN_BULK = 100
_DETAIL_BYTES = 8192

_ACT = Script(__file__, "act", uses=["acts"])


def act_details(bus: Bus, details: dict[str, Any]) -> str:
    masked, _ = Masker(bus.mask_key).cut(details, _DETAIL_BYTES)
    return json.dumps(masked, default=str)


def pack_act(bus: Bus, actor: str, action: str, **details: Any) -> bytes:
    """For Lua's `record_act`: an entry with `v`, `actor`, `action` and `details` (masked JSON)."""
    fields = ("v", ACT_VERSION, "actor", actor, "action", action, "details", act_details(bus, details))
    return pack_for_lua(("MAXLEN", "~", KEPT_ACTS, "*", *fields))


def do_act(bus: Bus, act: bytes, *command: Argument) -> Any:
    """Run a command on the bus's own keys. It is recorded unless it answers 0, as HDEL does for nothing."""
    return bus.run(_ACT, bus.keys, act, *command)


def record_act(bus: Bus, actor: str, action: str, **details: Any) -> None:
    """For an act that changes nothing else in Redis."""
    do_act(bus, pack_act(bus, actor, action, **details))


def about_call(call: Result) -> dict[str, Any]:
    """The details by which an act on one call is found, under the names that its result has."""
    names = ("id", "name", "source", "session", "trace_id", "labels", "blocked_by")
    tool = call.data.get("tool")
    return {name: getattr(call, name) for name in names} | {"tool": tool if isinstance(tool, str) else None}


def about_calls(calls: Sequence[Result]) -> dict[str, Any]:
    """The details of one act on many calls: what they all share, and the first of what they do not."""
    first, *others = map(about_call, calls)
    shared = {name: value for name, value in first.items() if all(each[name] == value for each in others)}
    labels = set(calls[0].labels.items()).intersection(*(call.labels.items() for call in calls))
    for name, plural in (("source", "sources"), ("tool", "tools"), ("labels", "label_sets")):
        if name not in shared:
            distinct = {repr(each[name]): each[name] for each in (first, *others)}
            shared[plural] = [*distinct.values()][:LISTED_IN_BULK]
    ids = [call.id for call in calls[:LISTED_IN_BULK]]
    return {"count": len(calls), **shared, "labels": dict(sorted(labels)), "ids": ids}


def pack_for_lua(arguments: Iterable[Argument]) -> bytes:
    """A command's arguments as one value, in the old msgpack that Lua reads."""
    texts = [each if isinstance(each, bytes) else str(each).encode(errors="replace") for each in arguments]
    return packb(texts, use_bin_type=False)


def read_act(fields: Mapping[bytes, bytes]) -> dict[str, Any]:
    refuse_newer("An admin act", fields[b"v"], ACT_VERSION)
    actor, action = fields[b"actor"].decode(), fields[b"action"].decode()
    return {"actor": actor, "action": action, "details": json.loads(fields[b"details"])}


def latest_acts(bus: Bus, limit: int, before: str | None = None) -> list[dict[str, Any]]:
    """Newest first, each with its `id` and the time `at` which it was done."""
    newest = f"({before}" if before else "+"
    return [
        {"id": entry_id.decode(), "at": entry_time(entry_id), **read_act(as_dict(fields))}
        for entry_id, fields in bus.call(bus.keys, "XREVRANGE", bus.keys.acts, newest, "-", "COUNT", limit)
    ]


def local_actor() -> str:
    """The account that runs this process. $USER and its like are not read, as anybody can set them."""
    try:
        import pwd

        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # containers often run as a number with no account
        user = f"uid {os.getuid()}"
    except ImportError:
        user = os.getlogin()  # Windows asks the system
    return f"{user} on {socket.gethostname()}"
