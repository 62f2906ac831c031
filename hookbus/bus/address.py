"""A Redis URL, taken apart once. No message or repr made here holds a password."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Literal
from urllib.parse import quote, unquote

from hookbus import places
from hookbus.errors import ConfigError

if TYPE_CHECKING:
    from ssl import SSLContext

Node = tuple[str, int]
Kind = Literal["single", "unix", "sentinel", "cluster"]

_KINDS: dict[str, Kind] = {
    "redis": "single",
    "rediss": "single",
    "unix": "unix",
    "redis+sentinel": "sentinel",
    "rediss+sentinel": "sentinel",
    "redis+cluster": "cluster",
    "rediss+cluster": "cluster",
}
_NUMBERS = {"db": (0, 1 << 20), "protocol": (2, 3), "shards": (1, 256), "replicas": (0, 64)}
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_cert_reqs", "ssl_check_hostname")
_ESCAPING = "Write a password's / as %2F, its ? as %3F, its & as %26 and its @ as %40."
_TEXTS = ("username", "password", "sentinel_username", "sentinel_password")


@dataclass(frozen=True)
class Address:
    """Where a bus's server is, and how to greet it."""

    scheme: str
    nodes: tuple[Node, ...] = ()
    path: str = ""  # the socket, or the Sentinel service
    db: int = 0
    protocol: int = 2
    shards: int | None = None  # for a bus that does not exist yet
    replicas: int = 0  # how many must have an event before it counts as accepted
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)
    tls_options: dict[str, str] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return _KINDS[self.scheme]

    @property
    def is_embedded(self) -> bool:
        return self.kind == "unix" and self.path == places.embedded_socket()

    @cached_property
    def tls(self) -> SSLContext | None:
        if not self.scheme.startswith("rediss"):
            return None
        import ssl

        options = self.tls_options
        try:
            context = ssl.create_default_context(cafile=options.get("ssl_ca_certs"))
            if "ssl_certfile" in options:
                context.load_cert_chain(options["ssl_certfile"], options.get("ssl_keyfile"))
        except OSError as error:
            raise ConfigError(f"Cannot read the TLS files that the Redis URL names: {error}.") from None
        verifies = options.get("ssl_cert_reqs", "").lower() != "none"
        context.check_hostname = verifies and options.get("ssl_check_hostname", "").lower() != "false"
        context.verify_mode = ssl.CERT_REQUIRED if verifies else ssl.CERT_NONE
        return context

    def __str__(self) -> str:
        if self.kind == "unix":
            return f"unix://{self.path}"
        nodes = ",".join(f"[{host}]:{port}" if ":" in host else f"{host}:{port}" for host, port in self.nodes)
        return f"{self.scheme}://{nodes}/{self.path or self.db}"


def default_url(url: str | None = None) -> str:
    """`url`, else `HOOKBUS_URL`, else the embedded server."""
    return (url or os.environ.get("HOOKBUS_URL") or f"unix://{quote(places.embedded_socket())}").strip()


def is_gateway(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def without_passwords(text: str) -> str:
    """For a message that repeats what a user typed, which may be a URL in the wrong place."""
    return re.sub(r"(:/+[^\s:/@]*:)\S+(?=@)|(password=)[^\s&]+", r"\1\2***", text)


def parse_address(url: str) -> Address:
    if is_gateway(url):
        raise ConfigError("This needs the bus's Redis URL. A gateway's URL serves only to publish.")
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in _KINDS:
        raise ConfigError(f"The URL must start with one of: {', '.join(f'{each}://' for each in _KINDS)}.")
    rest, _, query = rest.partition("?")
    place, slash, path = rest.partition("/")
    credentials, _, hosts = place.rpartition("@")
    username, _, password = credentials.partition(":")
    # Not parse_qsl, which would drop what it cannot read, and turn a password's + into a space.
    pairs = (part.partition("=") for part in query.split("&") if part)
    options = {"username": unquote(username), "password": unquote(password)}
    options |= {name: unquote(value) for name, _, value in pairs}

    kind = _KINDS[scheme]
    if "@" in path and (kind != "unix" or ":" in place):  # what looks like a host is part of a password
        raise ConfigError(f"The URL has an @ after its host. {_ESCAPING}")
    nodes = _nodes(hosts, kind, has_stray_at="@" in query)
    if kind == "unix":
        path = hosts + slash + path
    elif kind == "sentinel":
        path, _, db = path.partition("/")
        options.setdefault("db", db or "0")
    else:
        options.setdefault("db", path.strip("/") or "0")
        path = ""
    if kind in ("unix", "sentinel") and not path:
        raise ConfigError("The URL needs a path: unix:///run/redis.sock, or redis+sentinel://HOST/SERVICE.")
    if options.keys() - {*_NUMBERS, *_TLS_OPTIONS, *_TEXTS}:
        known = ", ".join([*_NUMBERS, *_TEXTS, *_TLS_OPTIONS])
        raise ConfigError(f"The URL has an option that hookbus does not know. It knows: {known}. {_ESCAPING}")
    settings = {name: _number(name, options[name]) for name in _NUMBERS if name in options}
    if kind == "cluster" and settings["db"]:
        raise ConfigError("A Cluster has only database 0. Keep buses apart by their namespace.")
    texts = {name: options[name] for name in _TEXTS if options.get(name)}
    tls_options = {name: options[name] for name in _TLS_OPTIONS if name in options}
    if tls_options and not scheme.startswith("rediss"):
        raise ConfigError("The URL has TLS options, but would not use TLS. Start it with rediss.")
    return Address(scheme, nodes, unquote(path), tls_options=tls_options, **settings, **texts)  # type: ignore[arg-type]


def _nodes(hosts: str, kind: Kind, has_stray_at: bool) -> tuple[Node, ...]:
    if kind == "unix":
        return ()
    nodes = []
    for each in hosts.split(","):
        has_port = ":" in each and not each.endswith("]")
        host, port = each.rsplit(":", 1) if has_port else (each, "26379" if kind == "sentinel" else "6379")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            hint = f" {_ESCAPING}" if has_stray_at else ""
            raise ConfigError(f"The URL's port must be a number from 1 to 65535.{hint}")
        nodes.append((host.strip("[]") or "localhost", int(port)))
    if len(nodes) > 1 and kind == "single":
        raise ConfigError("The URL names several hosts. Use redis+sentinel:// or redis+cluster:// for that.")
    return tuple(nodes)


def _number(name: str, text: str) -> int:
    lowest, highest = _NUMBERS[name]
    if not (text.isdecimal() and lowest <= int(text) <= highest):
        raise ConfigError(f"The URL's {name} must be a number from {lowest} to {highest}.")
    return int(text)
