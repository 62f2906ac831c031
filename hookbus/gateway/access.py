"""Who is calling, and whether they may. Every request to a route with a role is decided here."""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic
from urllib.parse import urlsplit

import structlog
from starlette.requests import Request

from hookbus.access.activity import Refused, save_activity
from hookbus.access.roles import ROLES_FOR, Need
from hookbus.access.tokens import ANONYMOUS, LEASE_SECONDS, MOST_TOKENS, Token, digest_of, read_tokens
from hookbus.bus.bus import Bus
from hookbus.errors import HookbusError, SetupError, UnavailableError
from hookbus.gateway.quiet_log import QuietLog
from hookbus.gateway.responses import JSON, MSGPACK, HttpError
from hookbus.gateway.settings import is_loopback

NOBODY = Token(digest="", name=ANONYMOUS, role="agent", labels={}, created_at=0, created_by="")

_TRUST_SECONDS = LEASE_SECONDS * 0.9  # two machines' clocks need not run at quite the same speed
_READ_SECONDS = _SAVE_SECONDS = 1.0
_LONGEST_CLAIM = 64
_CHALLENGE = {"www-authenticate": 'Bearer realm="hookbus"'}
_FROM_A_PAGE = ("origin", "sec-fetch-site")  # not sec-fetch-mode, which Node's fetch sends too
_FROM_A_PROXY = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via")
_NO_TOKEN = (
    "This needs a token from `hookbus token create`. Send `Authorization: Bearer TOKEN`; "
    "for hookbus's own clients, set HOOKBUS_TOKEN."
)

_Reading = dict[str, Token | None] | HookbusError

log = structlog.get_logger()


class TokenError(HttpError):
    def __init__(self, why: Refused, error: str, name: str | None = None) -> None:
        super().__init__(403 if why == "role" else 401, error, None if why == "role" else _CHALLENGE)
        self.why, self.name = why, name


class Gatekeeper:
    def __init__(self, bus: Bus, allow_anonymous: bool) -> None:
        self.tokens, self.activity = KnownTokens(bus), Activity(bus)
        self._allow_anonymous = allow_anonymous

    async def admit(self, request: Request, headers: Mapping[str, str], need: Need) -> Token:
        """The caller's token, if it has a role that the route takes."""
        if need == "nobody":
            return NOBODY
        if "authorization" not in headers and need == "publisher" and self._allow_anonymous:
            _check_anonymous(request, headers)
            return NOBODY
        try:
            token = await self.token_for(_digest_in(headers))
            self.activity.heard(token, headers)
            if token.role not in ROLES_FOR[need]:
                roles = " or ".join(ROLES_FOR[need])
                problem = f"This needs a token with the role {roles}, and yours has {token.role}."
                raise TokenError("role", problem, token.name)
        except TokenError as refusal:
            self.activity.refused(refusal, request)
            raise
        return token

    async def token_for(self, digest: str | None) -> Token:
        return usable(await self.tokens.find(digest) if digest else None)

    async def close(self) -> None:
        await self.activity.save()
        self.tokens.close()


def usable(token: Token | None) -> Token:
    if token is None:
        problem = "This token is unknown or was revoked. `hookbus token create` makes a new one."
        raise TokenError("unknown", problem)
    if token.has_expired:
        problem = f"The token of {token.name} has expired. `hookbus token create` makes a new one."
        raise TokenError("expired", problem, token.name)
    return token


class KnownTokens:
    """The tokens that were lately read from the bus. Each is trusted for one short lease.

    One read at a time serves all who wait, so a flood of wrong tokens is no flood for Redis.
    """

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._thread = ThreadPoolExecutor(1, "hookbus-tokens")  # slow admin requests must not hold it up
        self._leases: dict[str, tuple[Token, float]] = {}
        self._wanted: set[str] = set()
        self._next: asyncio.Future[_Reading] | None = None
        self._one_at_a_time = asyncio.Lock()
        self._log = QuietLog()

    async def find(self, digest: str) -> Token | None:
        """Raises if the bus cannot say: an outage lets no token in."""
        token, until = self._leases.get(digest, (None, 0.0))
        if monotonic() < until:
            return token
        self._wanted.add(digest)
        if self._next is None:
            self._next = asyncio.ensure_future(self._read())
        if isinstance(found := await asyncio.shield(self._next), HookbusError):
            raise found.with_traceback(None)  # many requests share it
        return found[digest]

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _read(self) -> _Reading:
        async with self._one_at_a_time:
            digests, self._wanted, self._next = list(self._wanted), set(), None
            until = monotonic() + _TRUST_SECONDS  # from before the read, which may cross a revocation
            read = partial(read_tokens, self._bus, digests, monotonic() + _READ_SECONDS)
            try:
                tokens = await asyncio.get_running_loop().run_in_executor(self._thread, read)
            except HookbusError as error:
                return self._without_address(error)
        if len(self._leases) > MOST_TOKENS:
            self._leases.clear()
        self._leases |= {token.digest: (token, until) for token in tokens if token}
        return dict(zip(digests, tokens, strict=True))

    def _without_address(self, error: HookbusError) -> HookbusError:
        """These callers are not known yet, so Redis's address goes only to the log."""
        self._log.write(log.error, "Cannot read the bus", error=str(error))
        if isinstance(error, UnavailableError) and not isinstance(error, SetupError):
            problem = "The gateway cannot reach its Redis. Check that Redis runs; its log says more."
            return UnavailableError(problem)
        return HookbusError("The gateway cannot read the tokens in its Redis. Its log says why.")


class Activity:
    """Notes who was heard from and who was refused, and tells the bus once a second."""

    def __init__(self, bus: Bus) -> None:
        self._bus, self._log = bus, QuietLog()
        self._heard: dict[str, Mapping[str, str]] = {}  # by digest, the headers of the latest request
        self._refused: Counter[Refused] = Counter()
        self._saving: asyncio.Task[None] | None = None

    def heard(self, token: Token, headers: Mapping[str, str]) -> None:
        self._heard[token.digest] = headers
        self._saving = self._saving or asyncio.create_task(self._keep_saving())

    def refused(self, refusal: TokenError, request: Request) -> None:
        self._refused[refusal.why] += 1
        self._saving = self._saving or asyncio.create_task(self._keep_saving())
        about = {"why": refusal.why, "name": refusal.name, "client": request.client and request.client.host}
        if forwarded := request.headers.get("x-forwarded-for"):
            about["forwarded_for"] = forwarded[-_LONGEST_CLAIM:]
        self._log.write(log.warning, "Refused a token", (refusal.why, refusal.name), **about)

    async def save(self) -> None:
        heard = {digest: _host_and_version(headers) for digest, headers in self._heard.items()}
        self._heard, refused, self._refused = {}, self._refused, Counter()
        if heard or refused:
            try:
                await asyncio.to_thread(save_activity, self._bus, heard, refused)
            except HookbusError:
                self._refused += refused

    async def _keep_saving(self) -> None:
        while self._heard or self._refused:
            await asyncio.sleep(_SAVE_SECONDS)
            await self.save()
        self._saving = None


def media_type(headers: Mapping[str, str]) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def _digest_in(headers: Mapping[str, str]) -> str | None:
    if "authorization" not in headers:
        raise TokenError("missing", _NO_TOKEN)
    scheme, _, secret = headers["authorization"].partition(" ")
    if scheme.lower() != "bearer":
        raise TokenError("missing", "Send the token as `Authorization: Bearer TOKEN`.")
    return digest_of(secret.strip())


def _host_and_version(headers: Mapping[str, str]) -> tuple[str | None, str | None]:
    program, _, version = headers.get("user-agent", "").partition(" ")[0].partition("/")
    host = headers.get("hookbus-host", "")[:_LONGEST_CLAIM] or None
    return host, (version[:_LONGEST_CLAIM] or None) if program == "hookbus" else None


def _check_anonymous(request: Request, headers: Mapping[str, str]) -> None:
    """Only a program on this machine may go without a token. A page in its browser is no such program."""
    if any(name in headers for name in _FROM_A_PAGE):
        raise HttpError(403, "Web pages cannot publish without a token.")
    is_local = request.client is not None and is_loopback(request.client.host)
    if not is_local or any(name in headers for name in _FROM_A_PROXY):
        raise HttpError(403, "Only programs on the gateway's own machine can publish without a token.")
    if not is_loopback(_host_name(headers.get("host", ""))):  # a page whose name was made to point here
        raise HttpError(403, "Without a token, address the gateway as localhost or 127.0.0.1.")
    if media_type(headers) not in (JSON, MSGPACK):  # a page can send these only with the gateway's consent
        raise HttpError(415, f"Without a token, send `Content-Type: {JSON}`.")


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""
