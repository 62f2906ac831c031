"""How a gateway listens, and what it takes."""

from __future__ import annotations

from dataclasses import dataclass
from ipaddress import ip_address

from hookbus.errors import ConfigError

DEFAULT_PORT = 8750
SHORTEST_TIMEOUT, LONGEST_TIMEOUT = 0.05, 600
LONGEST_REVIEW_WAIT = 86_400


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `hookbus gateway`, by the same names."""

    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    allow_anonymous: bool = False
    tls_cert: str | None = None
    tls_key: str | None = None
    max_body: int = 16 << 20  # bytes; twice a bus's usual event_bytes, as JSON is longer than msgpack
    max_batch: int = 1000
    rate: float = 5000  # events a second, for each token on this gateway
    read_timeout: float = 30  # seconds for a request to arrive whole

    def __post_init__(self) -> None:
        if self.allow_anonymous and not is_loopback(self.host):
            raise ConfigError(
                f"--allow-anonymous works on loopback only, and --host is {self.host!r}. "
                "Leave out one of the two; `hookbus token create` makes tokens."
            )
        if self.tls_key and not self.tls_cert:
            raise ConfigError("--tls-key needs --tls-cert.")
        for name in ("max_body", "max_batch", "rate", "read_timeout"):
            if not 0 < getattr(self, name) < float("inf"):
                raise ConfigError(f"--{name.replace('_', '-')} must be a number above 0.")


def is_loopback(host: str) -> bool:
    """Judged by the text alone: what a name resolves to is in the hands of the name's owner."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
