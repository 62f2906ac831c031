"""What one token may use of one gateway, so that a runaway agent cannot crowd out the others."""

from __future__ import annotations

import math
from time import monotonic

from hookbus.bus.limits import format_bytes
from hookbus.gateway.responses import HttpError
from hookbus.gateway.settings import Settings

BURST_SECONDS = 2  # a token that was quiet may use this many seconds' worth at once
BODIES_IN_HAND = 8  # a token's unanswered requests may hold this many times --max-body
_REQUEST_BYTES = 16_384  # about what a waiting request costs beside its body
_LEAST_ROOM = 64 << 20


class Allowance:
    """A token bucket for the rate, and a count of the memory that unanswered requests hold."""

    def __init__(self, settings: Settings) -> None:
        self._rate = settings.rate
        self._burst = self._credit = max(settings.rate * BURST_SECONDS, 1)
        self._counted_at = monotonic()
        self.room = max(settings.max_body * BODIES_IN_HAND, _LEAST_ROOM)
        self.held = 0

    def spend(self, count: int, *, paid: int = 0) -> None:
        """A batch that is larger than the burst passes when the bucket was full, and leaves a debt."""
        self._refill()
        if (short := min(count, self._burst) - paid - self._credit) > 0:
            seconds = round((short + paid) / self._rate + 0.0005, 3)
            raise HttpError(
                429,
                f"This token is past its rate of {self._rate:g} a second. "
                "Slow down, or raise the gateway's --rate.",
                {"retry-after": str(math.ceil(seconds))},
                retry_after=seconds,
            )
        self._credit -= count - paid

    def is_unused(self) -> bool:
        self._refill()
        return not self.held and self._credit >= self._burst

    def _refill(self) -> None:
        now = monotonic()
        self._credit = min(self._credit + (now - self._counted_at) * self._rate, self._burst)
        self._counted_at = now


class Hold:
    """One request's share of an allowance, until `release`."""

    __slots__ = ("_allowance", "_size")

    def __init__(self, allowance: Allowance) -> None:
        self._allowance, self._size = allowance, 0

    def add(self, size: int = _REQUEST_BYTES) -> None:
        allowance = self._allowance
        if allowance.held + size > allowance.room:
            raise HttpError(
                429,
                f"This token's unanswered requests hold {format_bytes(allowance.room)}, which is the limit. "
                "Wait for their answers.",
                {"retry-after": "1"},
                retry_after=1.0,
            )
        allowance.held += size
        self._size += size

    def release(self) -> None:
        self._allowance.held -= self._size
        self._size = 0


class Allowances:
    """By token. Those that are as good as new are forgotten, so revoked tokens do not pile up."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._by_token: dict[str, Allowance] = {}
        self._tidy_at = 1000

    def of(self, token_id: str) -> Allowance:
        if (allowance := self._by_token.get(token_id)) is None:
            if len(self._by_token) >= self._tidy_at:
                self._by_token = {key: each for key, each in self._by_token.items() if not each.is_unused()}
                self._tidy_at = 1000 + 2 * len(self._by_token)
            allowance = self._by_token[token_id] = Allowance(self._settings)
        return allowance
