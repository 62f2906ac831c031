"""The gateway's tokens. The bus keeps only their digests, so a token is shown once, when it is made."""

from __future__ import annotations

import json
import re
import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cache
from hashlib import sha256
from typing import Any

from hookbus.access.roles import ROLES, Role
from hookbus.bus.acts import do_act, pack_act
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.message import LONGEST_TEXT, MOST_LABELS
from hookbus.bus.scripts import Script
from hookbus.bus.versions import refuse_newer
from hookbus.errors import ConfigError

TOKEN_VERSION = 2  # only a token that expires is stored as 2, so that 0.1 refuses it and takes all others
LONGEST_LIFE = 3650 * 86_400
MOST_TOKENS = 10_000
ANONYMOUS = "anonymous"  # the source of what is published without a token
# A gateway trusts what it read of a token for this long, which keeps Redis off a verdict's path.
# Revoking waits as long, so no gateway still knows the token when it returns.
LEASE_SECONDS = 0.2

_LONGEST_NAME = 128
_SHAPE = re.compile(r"hb_[A-Za-z0-9_-]{43}")
_ADD = Script(__file__, "add_token", uses=["acts"])


@dataclass(frozen=True, slots=True)
class Token:
    """What is known of a token. Its name and labels are the source and labels of all that it publishes."""

    digest: str
    name: str
    role: Role
    labels: dict[str, str]
    created_at: float
    created_by: str
    expires_at: float | None = None
    has_expired: bool = False  # when it was read, by the server's clock

    @property
    def id(self) -> str:
        """Tells apart the tokens of one name. It gives no access."""
        return self.digest[:12]

    def to_dict(self) -> dict[str, Any]:
        return {"id": self.id} | {name: value for name, value in asdict(self).items() if name != "digest"}


def create_token(
    bus: Bus,
    name: str,
    role: Role = "agent",
    labels: Mapping[str, str] | None = None,
    *,
    by: str,
    additional: bool = False,
    seconds: float | None = None,
) -> str:
    """The new token, which expires after `seconds`. A name in use takes only an `additional` one."""
    labels = dict(labels or {})
    _check(name, role, labels)
    if seconds is not None and not 1 <= seconds <= LONGEST_LIFE:
        raise ConfigError("A token expires after 1s to 3650d. Leave --expires out for one that never does.")
    secret = "hb_" + secrets.token_urlsafe(32)
    digest, now = _digest(secret), bus.now()
    about = {"name": name, "role": role, "labels": labels} | (
        {"expires_at": now + seconds} if seconds else {}
    )
    stored = json.dumps({"v": TOKEN_VERSION if seconds else 1, **about, "created_at": now, "created_by": by})
    act = pack_act(bus, by, "token create", id=digest[:12], source=name, **about)
    match bus.run(_ADD, bus.keys, act, digest, stored, int(additional), MOST_TOKENS):
        case b"full":
            raise ConfigError(f"The bus has {MOST_TOKENS:,} tokens, which is the limit. Revoke some.")
        case b"taken":
            raise ConfigError(
                f"A token named {name!r} exists. Choose another name, revoke that token, "
                "or pass --additional to have both while you replace it."
            )
        case b"other role":
            raise ConfigError(f"The token named {name!r} has another role. Choose another name.")
    return secret


def list_tokens(bus: Bus) -> list[Token]:
    stored = as_dict(bus.call(bus.keys, "HGETALL", bus.keys.tokens))
    now = bus.now()
    tokens = (_read(digest.decode(), text, lambda: now) for digest, text in stored.items())
    return sorted(tokens, key=lambda token: (token.name, token.created_at))


def revoke_tokens(bus: Bus, name_or_id: str, *, by: str) -> list[Token]:
    """Revoke one token by its id or its own text, or all of a name. Returns once no gateway takes them."""
    digest = digest_of(name_or_id)
    found = [each for each in list_tokens(bus) if name_or_id in (each.name, each.id) or each.digest == digest]
    for token in found:
        about = {"id": token.id, "name": token.name, "role": token.role, "labels": token.labels}
        act = pack_act(bus, by, "token revoke", source=token.name, **about)
        do_act(bus, act, "HDEL", bus.keys.tokens, token.digest)
        bus.call(bus.keys, "HDEL", f"{bus.keys.tokens}:heard", token.digest)
    if found:
        time.sleep(LEASE_SECONDS)
    return found


def find_token(bus: Bus, secret: str) -> Token | None:
    """None if it was never made on this bus, or was revoked. One that `has_expired` gives no access."""
    return read_tokens(bus, [digest])[0] if (digest := digest_of(secret)) else None


def read_tokens(bus: Bus, digests: Sequence[str], deadline: float | None = None) -> list[Token | None]:
    stored = bus.call(bus.keys, "HMGET", bus.keys.tokens, *digests, deadline=deadline)
    now = cache(bus.now)  # asked only if one of them expires
    return [_read(digest, text, now) if text else None for digest, text in zip(digests, stored, strict=True)]


def digest_of(secret: str) -> str | None:
    """None for text that cannot be a token."""
    return _digest(secret) if _SHAPE.fullmatch(secret) else None


def _digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()  # 256 random bits need neither salt nor a slow hash


def _read(digest: str, text: bytes, now: Callable[[], float]) -> Token:
    stored = json.loads(text)
    refuse_newer("A token", stored["v"], TOKEN_VERSION)
    about = {key: stored[key] for key in ("name", "role", "labels", "created_at", "created_by")}
    expires_at = stored.get("expires_at")
    return Token(digest, **about, expires_at=expires_at, has_expired=bool(expires_at and expires_at <= now()))


def _check(name: str, role: str, labels: Mapping[str, str]) -> None:
    if not 0 < len(name) <= _LONGEST_NAME or not name.isprintable() or name != name.strip():
        raise ConfigError(
            f"A token's name is 1 to {_LONGEST_NAME} printable characters with no space at either end, "
            "such as billing-agent."
        )
    if name == ANONYMOUS:
        raise ConfigError(f"{ANONYMOUS!r} is the source of callers without a token. Choose another name.")
    if role not in ROLES:
        raise ConfigError(f"A token's role is one of {', '.join(ROLES)}, not {role!r}.")
    if len(labels) > MOST_LABELS:
        raise ConfigError(f"A token has at most {MOST_LABELS} labels.")
    for key, value in labels.items():
        if not key or max(len(key), len(value)) > LONGEST_TEXT or not (key + value).isprintable():
            raise ConfigError(
                f"A label needs a key, and its key and value are up to {LONGEST_TEXT} printable characters."
            )
