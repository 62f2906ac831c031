"""A Redis URL, taken apart once. No message or repr made here holds a password."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote, unquote

from hookbus import places
from hookbus.errors import AccessError, ConfigError
from hookbus.network.sockets import Node as Node
from hookbus.text.files import read_text

if TYPE_CHECKING:
    from ssl import SSLContext

Password = str | Callable[[], str]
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
_TLS_FILES = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
# The words for off, and for on. To a client, an optional certificate is a required one.
_TLS_SWITCHES = {
    "ssl_cert_reqs": (
        ("none", "cert_none", "0"),
        ("required", "cert_required", "2", "optional", "cert_optional", "1"),
    ),
    "ssl_check_hostname": (("false", "no", "f", "n", "0"), ("true", "yes", "t", "y", "1")),
}
_ESCAPING = "Write a password's / as %2F, its ? as %3F, its & as %26 and its @ as %40."
_TEXTS = tuple(
    f"{whose}{name}" for whose in ("", "sentinel_") for name in ("username", "password", "password_file")
)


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
    password: Password | None = field(default=None, repr=False)
    password_file: str | None = None
    sentinel_username: str | None = None
    sentinel_password: str | None = field(default=None, repr=False)
    sentinel_password_file: str | None = None
    ssl_ca_certs: str | None = None
    ssl_certfile: str | None = None
    ssl_keyfile: str | None = None
    ssl_cert_reqs: bool = True
    ssl_check_hostname: bool = True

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

        try:
            context = ssl.create_default_context(cafile=self.ssl_ca_certs)
            if self.ssl_certfile:
                context.load_cert_chain(self.ssl_certfile, self.ssl_keyfile)
        except OSError as error:
            raise ConfigError(f"Cannot read the TLS files that the Redis URL names: {error}.") from None
        context.check_hostname = self.ssl_cert_reqs and self.ssl_check_hostname
        context.verify_mode = ssl.CERT_REQUIRED if self.ssl_cert_reqs else ssl.CERT_NONE
        return context

    def current_password(self) -> str | None:
        """Asked for at every new connection, so that a password can rotate."""
        return _current(self.password, self.password_file)

    def current_sentinel_password(self) -> str | None:
        return _current(self.sentinel_password, self.sentinel_password_file)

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


def parse_address(url: str, password: Password | None = None) -> Address:
    if is_gateway(url):
        raise ConfigError("This needs the bus's Redis URL, not a gateway's.")
    scheme, _, rest = url.partition("://")
    if (scheme := scheme.lower()) not in _KINDS:
        raise ConfigError(f"The URL must start with one of: {', '.join(f'{each}://' for each in _KINDS)}.")
    rest, _, query = rest.partition("?")
    place, slash, path = rest.partition("/")
    credentials, _, hosts = place.rpartition("@")
    username, _, url_password = credentials.partition(":")

    kind, db = _KINDS[scheme], ""
    if "@" in path and (kind != "unix" or ":" in place):  # what looks like a host is part of a password
        raise ConfigError(f"The URL has an @ after its host. {_ESCAPING}")
    nodes = _nodes(hosts, kind, has_stray_at="@" in query)
    if kind == "unix":
        path = hosts + slash + path
    elif kind == "sentinel":
        path, _, db = path.partition("/")
    else:
        path, db = "", path.strip("/")
    if kind in ("unix", "sentinel") and not path:
        raise ConfigError("The URL needs a path: unix:///run/redis.sock, or redis+sentinel://HOST/SERVICE.")

    # Not parse_qsl, which would drop what it cannot read, and turn a password's + into a space.
    given = {
        name: text for name, text in (("username", username), ("password", url_password), ("db", db)) if text
    }
    given |= {name: text for name, _, text in (part.partition("=") for part in query.split("&") if part)}
    options = {name: _option(name, unquote(text)) for name, text in given.items()}
    if password is not None:
        if not (isinstance(password, str) or callable(password)) or options.get("password"):
            raise ConfigError(
                "password must be text or a function that returns it, and the URL must have none."
            )
        options["password"] = password
    _refuse_unusable(scheme, options)
    return Address(scheme, nodes, unquote(path), **options)


def _option(name: str, text: str) -> Any:
    if name in _NUMBERS:
        lowest, highest = _NUMBERS[name]
        if not (text.isdecimal() and lowest <= int(text) <= highest):
            raise ConfigError(f"The URL's {name} must be a number from {lowest} to {highest}.")
        return int(text)
    if name in _TLS_SWITCHES:
        off, on = _TLS_SWITCHES[name]
        if text.lower() not in off + on:
            raise ConfigError(f"The URL's {name} must be {on[0]} or {off[0]}.")
        return text.lower() in on
    if name not in _TEXTS + _TLS_FILES:
        known = ", ".join([*_NUMBERS, *_TEXTS, *_TLS_FILES, *_TLS_SWITCHES])
        raise ConfigError(f"The URL has an option that hookbus does not know. It knows: {known}. {_ESCAPING}")
    return text or None


def _refuse_unusable(scheme: str, options: dict[str, Any]) -> None:
    """An option is obeyed or refused, and never passed over."""
    given = {name for name, value in options.items() if value is not None}
    if _KINDS[scheme] == "cluster" and options.get("db"):
        raise ConfigError("A Cluster has only database 0. Keep buses apart by their namespace.")
    if any(name.startswith("ssl_") for name in given) and not scheme.startswith("rediss"):
        raise ConfigError("The URL has TLS options, but would not use TLS. Start it with rediss.")
    if any(name.startswith("sentinel_") for name in given) and _KINDS[scheme] != "sentinel":
        raise ConfigError("The URL has options for Sentinel. Start it with redis+sentinel, or take them out.")
    if "ssl_keyfile" in given and "ssl_certfile" not in given:
        raise ConfigError("The URL has an ssl_keyfile, so it needs an ssl_certfile too.")
    for name in ("password", "sentinel_password"):
        if {name, f"{name}_file"} <= given:
            raise ConfigError(f"There is both a {name} and a {name}_file. Give only one.")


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


def _current(password: Password | None, file: str | None) -> str | None:
    if file:
        try:
            saved = read_text(Path(file)).strip()
        except ConfigError as error:
            raise AccessError(f"The Redis password is not at hand. {error}") from None
        if not saved:
            raise AccessError(f"{file} is empty. Write the Redis password into it.")
        return saved
    if not callable(password):
        return password
    try:
        current = password()
    except Exception as error:  # its message may hold a secret, so only its kind is repeated
        raise AccessError(f"The function for the Redis password raised {type(error).__name__}.") from error
    if not isinstance(current, str):
        raise AccessError("The function for the Redis password must be a plain one that returns text.")
    return current
