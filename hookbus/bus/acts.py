"""The record of admin acts: who approved, froze, registered, revoked or dropped what."""

from __future__ import annotations

import getpass
import json
import socket
from collections.abc import Mapping
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.bus.link import as_dict
from hookbus.bus.records import entry_time
from hookbus.bus.versions import refuse_newer
from hookbus.masking.masker import Masker

KEPT_ACTS = 100_000
ACT_VERSION = 1
_DETAIL_BYTES = 8192


def record_act(bus: Bus, actor: str, action: str, **details: Any) -> None:
    """Add an entry with the fields `v`, `actor`, `action` and `details` (masked JSON). Its id is its time."""
    fields = ("v", ACT_VERSION, "actor", actor, "action", action, "details", act_details(bus, details))
    bus.call(bus.keys, "XADD", bus.keys.acts, "MAXLEN", "~", KEPT_ACTS, "*", *fields)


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


def act_details(bus: Bus, details: dict[str, Any]) -> str:
    masked, _ = Masker(bus.mask_key).cut(details, _DETAIL_BYTES)
    return json.dumps(masked, default=str)


def local_actor() -> str:
    """Who is at this terminal, for the record."""
    try:
        user = getpass.getuser()
    except (KeyError, OSError):
        user = "unknown"
    return f"{user} on {socket.gethostname()}"
