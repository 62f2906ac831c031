"""The tokens that a gateway has lately read from the bus. Each is trusted for one short lease."""

from __future__ import annotations

import asyncio
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from time import monotonic

import structlog

from hookbus.access.tokens import LEASE_SECONDS, Token, read_tokens
from hookbus.bus.bus import Bus
from hookbus.errors import HookbusError, UnavailableError

_TRUST_SECONDS = LEASE_SECONDS * 0.9  # two machines' clocks need not run at quite the same speed
_READ_SECONDS = 1.0
_MOST_KEPT = 1000
_LOG_SECONDS = 10

_Reading = dict[str, Token | None] | HookbusError

log = structlog.get_logger()


class KnownTokens:
    """One read at a time serves all who wait, so a flood of wrong tokens is no flood for Redis."""

    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._thread = ThreadPoolExecutor(1, "hookbus-tokens")  # slow admin requests must not hold it up
        self._leases: dict[str, tuple[Token, float]] = {}
        self._wanted: set[str] = set()
        self._next: asyncio.Future[_Reading] | None = None
        self._turn = asyncio.Lock()
        self._quiet_until = 0.0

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
        async with self._turn:
            digests, self._wanted, self._next = list(self._wanted), set(), None
            until = monotonic() + _TRUST_SECONDS  # from before the read, which may cross a revocation
            read = partial(read_tokens, self._bus, digests, monotonic() + _READ_SECONDS)
            try:
                tokens = await asyncio.get_running_loop().run_in_executor(self._thread, read)
            except HookbusError as error:
                return self._for_strangers(error)
        if len(self._leases) > _MOST_KEPT:
            self._leases.clear()
        self._leases |= {token.digest: (token, until) for token in tokens if token}
        return dict(zip(digests, tokens, strict=True))

    def _for_strangers(self, error: HookbusError) -> HookbusError:
        """These callers have proved nothing yet, so where Redis is goes only to the log."""
        if monotonic() > self._quiet_until:
            self._quiet_until = monotonic() + _LOG_SECONDS
            log.error("Cannot read the bus", error=str(error))
        if isinstance(error, UnavailableError):
            return UnavailableError(
                "The gateway cannot reach its Redis. Check that Redis runs; its log says more."
            )
        return HookbusError("The gateway cannot read the tokens in its Redis. Its log says why.")
