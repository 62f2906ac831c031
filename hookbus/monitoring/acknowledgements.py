"""Warnings that an operator has accepted, since a managed service gives no way to clear them."""

from __future__ import annotations

import json
from typing import NamedTuple

from hookbus.bus.acts import do_act, pack_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.versions import refuse_newer
from hookbus.errors import ConfigError
from hookbus.masking.masker import Masker

ACKNOWLEDGEMENT_VERSION = 1
# Each is about a setting. A warning of something that is going wrong now cannot be acknowledged.
CODES = ("no_persistence", "no_fsync", "eviction", "settings_unknown", "nothing_enforces", "archive_behind")
LONGEST_REASON = 500


class Acknowledgement(NamedTuple):
    by: str
    at: float
    why: str


def read_acknowledgements(bus: Bus) -> dict[str, Acknowledgement]:
    """By the warning's code."""
    found = {}
    for code, stored in as_dict(bus.call(bus.keys, "HGETALL", _key(bus))).items():
        fields = json.loads(stored)
        refuse_newer("An acknowledged warning", fields["v"], ACKNOWLEDGEMENT_VERSION)
        found[code.decode()] = Acknowledgement(*map(fields.get, Acknowledgement._fields))
    return found


def acknowledge(bus: Bus, code: str, *, by: str, why: str) -> None:
    if not 0 < len(why.strip()) <= LONGEST_REASON:
        raise ConfigError(f"Say why the warning is acceptable, in up to {LONGEST_REASON} characters.")
    fields = Acknowledgement(by, bus.now(), Masker(bus.mask_key).text(why))._asdict()
    stored = json.dumps({"v": ACKNOWLEDGEMENT_VERSION, **fields})
    do_act(bus, pack_act(bus, by, "acknowledge", code=code, reason=why), "HMSET", _key(bus), code, stored)


def withdraw(bus: Bus, code: str, *, by: str) -> bool:
    """False if it was not acknowledged."""
    return bool(do_act(bus, pack_act(bus, by, "acknowledge undo", code=code), "HDEL", _key(bus), code))


def _key(bus: Bus) -> str:
    return bus.keys.prefix + "acknowledged"
