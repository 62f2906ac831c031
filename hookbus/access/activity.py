"""What gateways have seen of tokens: when each was last heard from, and how many were refused."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Literal, NamedTuple, get_args

from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.scripts import Script

ACTIVITY_VERSION = 1

# No token was sent; it was never made, or was revoked; it has expired; its role is not enough.
Refused = Literal["missing", "unknown", "expired", "role"]

_SAVE = Script(__file__, "save_activity")


class Heard(NamedTuple):
    """A token's latest request. The last two are the caller's own claims."""

    at: float
    host: str | None  # the coding agent, such as claude-code
    version: str | None  # of hookbus


def save_activity(
    bus: Bus, heard: Mapping[str, tuple[str | None, str | None]], refused: Mapping[Refused, int]
) -> None:
    """`heard` has a host and a version for each token's digest."""
    now = bus.now()
    stored = {
        digest: json.dumps({"v": ACTIVITY_VERSION, "at": now, "host": host, "version": version})
        for digest, (host, version) in heard.items()
    }
    bus.run(_SAVE, bus.keys, json.dumps(stored), json.dumps(refused))


def last_heard(bus: Bus) -> dict[str, Heard]:
    """By the token's digest. A token that no gateway has seen is left out."""
    stored = as_dict(bus.call(bus.keys, "HGETALL", f"{bus.keys.tokens}:heard"))
    return {key.decode(): Heard(*map(json.loads(text).get, Heard._fields)) for key, text in stored.items()}


def refusal_counts(bus: Bus) -> dict[Refused, int]:
    """How many requests all gateways have ever refused for their token, by reason."""
    counts = bus.call(bus.keys, "HMGET", bus.keys.prefix + "refused-tokens", *get_args(Refused))
    return {reason: int(count or 0) for reason, count in zip(get_args(Refused), counts, strict=True)}
