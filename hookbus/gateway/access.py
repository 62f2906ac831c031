"""Who is calling, and whether they may. Every request to a route with a role is decided here."""

from __future__ import annotations

from collections.abc import Mapping
from urllib.parse import urlsplit

from starlette.requests import Request

from hookbus.access.roles import ROLES_FOR, Need
from hookbus.access.tokens import ANONYMOUS, Token, digest_of
from hookbus.gateway.answers import JSON, MSGPACK, Refusal
from hookbus.gateway.known_tokens import KnownTokens
from hookbus.gateway.settings import is_loopback

NOBODY = Token(digest="", name=ANONYMOUS, role="agent", labels={}, created_at=0, created_by="")

_CHALLENGE = {"www-authenticate": 'Bearer realm="hookbus"'}
_FROM_A_PAGE = ("origin", "sec-fetch-site")  # not sec-fetch-mode, which Node's fetch sends too
_FROM_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")


class Gatekeeper:
    def __init__(self, tokens: KnownTokens, allow_anonymous: bool) -> None:
        self._tokens, self._allow_anonymous = tokens, allow_anonymous

    async def admit(self, request: Request, headers: Mapping[str, str], need: Need) -> Token:
        """The caller's token, if it has a role that the route takes."""
        if need == "nobody":
            return NOBODY
        token = await self.identify(request, headers)
        if token is None:
            if need != "publisher" or not self._allow_anonymous:
                raise Refusal(
                    401,
                    "This needs a token from `hookbus token create`. Send `Authorization: Bearer TOKEN`; "
                    "for hookbus's own clients, set HOOKBUS_TOKEN.",
                    _CHALLENGE,
                )
            _check_anonymous(request, headers)
            return NOBODY
        if token.role not in ROLES_FOR[need]:
            roles = " or ".join(ROLES_FOR[need])
            raise Refusal(403, f"This needs a token with the role {roles}, and yours has {token.role}.")
        return token

    async def identify(self, request: Request, headers: Mapping[str, str]) -> Token | None:
        """The token that a request's credentials stand for. None if it has none; wrong ones are refused."""
        if (authorization := headers.get("authorization")) is None:
            return None
        scheme, _, secret = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refusal(401, "Send the token as `Authorization: Bearer TOKEN`.", _CHALLENGE)
        return await self.token_for(digest_of(secret.strip()))

    async def token_for(self, digest: str | None) -> Token:
        if digest and (token := await self._tokens.find(digest)):
            return token
        raise Refusal(
            401, "This token is unknown or was revoked. `hookbus token create` makes a new one.", _CHALLENGE
        )


def _check_anonymous(request: Request, headers: Mapping[str, str]) -> None:
    """Only a program on this machine may go without a token. A page in its browser is no such program."""
    if any(name in headers for name in _FROM_A_PAGE):
        raise Refusal(403, "Web pages cannot publish without a token.")
    is_local = request.client is not None and is_loopback(request.client.host)
    if not is_local or any(name in headers for name in _FROM_A_PROXY):
        raise Refusal(403, "Only programs on the gateway's own machine can publish without a token.")
    if not is_loopback(_host_name(headers.get("host", ""))):  # a page whose name was made to point here
        raise Refusal(403, "Without a token, address the gateway as localhost or 127.0.0.1.")
    if media_type(headers) not in (JSON, MSGPACK):  # a page can send these only with the gateway's consent
        raise Refusal(415, f"Without a token, send `Content-Type: {JSON}`.")


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
