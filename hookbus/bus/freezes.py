"""Freezes: one agent, or all, blocked at once. Workers read them with every heartbeat."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

from hookbus.bus.acts import do_act, pack_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.message import LONGEST_TEXT
from hookbus.bus.scripts import Script
from hookbus.errors import ConfigError
from hookbus.masking.masker import Masker

FREEZE_VERSION = 1
MOST_FREEZES = 1000

_FREEZE = Script(__file__, "freeze", uses=["acts"])


class Freeze(NamedTuple):
    source: str | None  # None for the whole bus
    by: str
    at: float
    reason: str | None

    def explain(self) -> str:
        """What a blocked agent reads."""
        who = "All agents are" if self.source is None else "This agent is"
        return f"{who} frozen by an operator" + (f": {self.reason}" if self.reason else ".")


def freeze(bus: Bus, source: str | None, *, by: str, reason: str | None = None) -> Freeze:
    field = _field(source)
    if len(reason or "") > LONGEST_TEXT:
        raise ConfigError(f"A freeze's reason may have up to {LONGEST_TEXT} characters.")
    frozen = Freeze(source, by, bus.now(), reason and Masker(bus.mask_key).text(reason))
    act = pack_act(bus, by, "freeze", source=source, reason=reason)
    stored = json.dumps({"v": FREEZE_VERSION, **frozen._asdict()})
    if not bus.run(_FREEZE, bus.keys, act, field, stored, MOST_FREEZES):
        raise ConfigError(f"{MOST_FREEZES} agents are frozen, which is the limit. Freeze all instead.")
    return frozen


def unfreeze(bus: Bus, source: str | None, *, by: str) -> bool:
    """Lift exactly that freeze. False if there was none."""
    field, act = _field(source), pack_act(bus, by, "unfreeze", source=source)
    return bool(do_act(bus, act, "HDEL", bus.keys.frozen, field))


def freezes(bus: Bus) -> list[Freeze]:
    stored = as_dict(bus.call(bus.keys, "HGETALL", bus.keys.frozen))
    return sorted(read_freezes(stored).values(), key=lambda each: each.at)


def read_freezes(stored: Mapping[bytes, bytes]) -> dict[str | None, Freeze]:
    found = (Freeze(*map(json.loads(text).get, Freeze._fields)) for text in stored.values())
    return {each.source: each for each in found}


def _field(source: str | None) -> str:
    if source is not None and not 0 < len(source) <= LONGEST_TEXT:
        raise ConfigError(f"A source has 1 to {LONGEST_TEXT} characters. Leave it out to mean all agents.")
    if source is not None and source.encode(errors="replace").decode() != source:
        raise ConfigError(f"No agent can be called {source!r}, which is not UTF-8. Check its spelling.")
    return "all" if source is None else f"source:{source}"
