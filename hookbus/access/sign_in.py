"""The console's sign-ins: one-time links, and sessions. Each stands for a token, and ends when that does.

The bus keeps only their digests. So any gateway honours them, and no browser has to keep a token.
"""

from __future__ import annotations

import json
import secrets
from hashlib import sha256
from typing import Literal

from hookbus.access.tokens import Token, create_token, list_tokens, read_tokens
from hookbus.bus.acts import record_act
from hookbus.bus.bus import Bus
from hookbus.bus.scripts import Script
from hookbus.errors import ConfigError

Kind = Literal["link", "session"]

SIGN_IN_VERSION = 1
LINK_MINUTES = 15
SECONDS: dict[Kind, int] = {"link": LINK_MINUTES * 60, "session": 7 * 86_400}
MOST_SIGN_INS = 50  # of each kind, for one token
LOCAL_ADMIN = "local-admin"
SIGN_IN_PATH = "/console/sign-in"

_ADD = Script(__file__, "add_sign_in")


def create_sign_in(bus: Bus, kind: Kind, token: Token, suffix: str = "") -> str:
    secret = f"hb_{secrets.token_urlsafe(24)}{suffix}"  # a shape that records mask, and that is no token's
    stored = json.dumps({"v": SIGN_IN_VERSION, "token": token.digest})
    keys = _key(bus, kind, secret), bus.keys.sign_ins(kind, token.digest)
    bus.run(_ADD, bus.keys, *keys, stored, SECONDS[kind], MOST_SIGN_INS)
    return secret


def signed_in_token(bus: Bus, kind: Kind, secret: str) -> Token | None:
    """None if the sign-in or its token has ended. This uses a link up."""
    if not (text := bus.call(bus.keys, "GETDEL" if kind == "link" else "GET", _key(bus, kind, secret))):
        return None
    stored = json.loads(text)
    token = read_tokens(bus, [stored["token"]])[0] if stored["v"] == SIGN_IN_VERSION else None
    return None if token is None or token.has_expired else token


def end_session(bus: Bus, secret: str) -> None:
    bus.call(bus.keys, "DEL", _key(bus, "session", secret))


def sign_in_link(bus: Bus, gateway_url: str, name: str = LOCAL_ADMIN, *, by: str) -> str:
    """A link that signs one browser in, as the token with this name or id.

    Its secret is in the fragment, which a browser sends to no server, so it reaches no log.
    """
    token = _find(bus, name)
    if token is None and name == LOCAL_ADMIN:
        create_token(bus, name, "admin", by=by, additional=True)  # nobody keeps its secret
        token = _find(bus, name)
    if token is None:
        raise ConfigError("No valid token has that name or id. `hookbus token list` shows them.")
    if token.role == "agent":
        raise ConfigError(f"{token.name} is an agent's token. The console takes any other role's.")
    record_act(bus, by, "token link", id=token.id, name=token.name, role=token.role)
    return f"{gateway_url.rstrip('/')}{SIGN_IN_PATH}#{create_sign_in(bus, 'link', token)}"


def _find(bus: Bus, name: str) -> Token | None:
    valid = [each for each in list_tokens(bus) if not each.has_expired]
    return next((each for each in reversed(valid) if name in (each.name, each.id)), None)


def _key(bus: Bus, kind: Kind, secret: str) -> str:
    return bus.keys.sign_in(sha256(f"{kind} {secret}".encode(errors="replace")).hexdigest())
