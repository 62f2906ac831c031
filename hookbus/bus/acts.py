"""The record of admin acts: who approved, froze, registered, revoked or dropped what."""

from __future__ import annotations

import getpass
import json
import socket
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.masking.masker import Masker

KEPT_ACTS = 100_000
ACT_VERSION = 1
_DETAIL_BYTES = 8192


def record_act(bus: Bus, actor: str, action: str, **details: Any) -> None:
    """Add an entry with the fields `v`, `actor`, `action` and `details` (masked JSON). Its id is its time."""
    fields = ("v", ACT_VERSION, "actor", actor, "action", action, "details", act_details(bus, details))
    bus.call(bus.keys, "XADD", bus.keys.acts, "MAXLEN", "~", KEPT_ACTS, "*", *fields)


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
