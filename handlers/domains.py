"""`domains`: judges the host of every URL and e-mail address in a field."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NamedTuple
from unicodedata import normalize
from urllib.parse import unquote

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.errors import ConfigError
from hookbus.handlers.sequence import Earlier, Sequence, earlier_option
from hookbus.handlers.shell.words import alternatives, shown
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.fields import missing_field
from hookbus.handlers.toolkit.options import Rules, field_option, rules_option
from hookbus.text.globs import compile_glob

Host = str | IPv4Address | IPv6Address
MAX_VALUES = 50_000
_URLS = "data.urls"


class _Pattern(NamedTuple):
    written: str
    matches: Callable[[Host], object]


class Domains:
    """Stops a call that names a denied host, or one that is not allowed.

    `deny`: hosts to stop, subdomains included, such as `pastebin.com` or `10.0.0.0/8`. Wins over `allow`.
    `allow`: the only hosts to let through, such as `acme.com` or `*.github.com`.
    `field`: where the URLs or e-mail addresses are.
    `after`: apply only once such an event was allowed in the session, as {event, match, unless, when}.
    `by`: with `after`, the field or fields whose values both events must share.
    `within`: with `after`, how long the earlier event is remembered.
    `reason`: what a stopped caller is told.
    """

    def __init__(
        self,
        context: Context,
        *,
        deny: Rules = None,
        allow: Rules = None,
        field: str = _URLS,
        after: Earlier | BaseMatcher | None = None,
        by: str | list[str] = "session",
        within: str | float = "24h",
        reason: str | None = None,
    ) -> None:
        if not deny and allow is None:
            raise ConfigError('Give deny or allow, such as allow: ["*.github.com"].')
        self._deny = rules_option("deny", deny, lambda text: _patterns(text, subdomains=True))
        self._allow = None if allow is None else rules_option("allow", allow, _patterns)
        self._field = field_option("field", field)
        self._reason = reason
        self._listed_as = "guarded" if context.review else "denied"  # under review, a person may yet allow it
        self._after = None
        if after is not None:
            earlier_option("after", after)  # so that a mistake names this option, and not `forbid`
            self._after = Sequence(context, forbid=after, by=by, within=within)
            self.watches, self.watch = self._after.watches, self._after.watch

    def __call__(self, event: Event) -> None:
        objection = self._objection(event)
        if objection and (self._after is None or self._after.seen(event)):  # most calls never ask Redis
            event.stop(self._reason or objection)

    def _objection(self, event: Event) -> str | None:
        if (value := self._field.get(event)) is None:
            return missing_field(event, self._field, ("fetch",))
        try:
            for count, text in enumerate(_texts(value)):
                if count == MAX_VALUES:
                    return f"{self._field} holds more than {MAX_VALUES:,} values to judge. Split the call."
                for host in _hosts_in(text, is_address=self._field.path == _URLS):
                    if objection := self._objection_to(host):
                        return objection
        except BadAddress as bad:
            return f"The host {shown(str(bad))} in {self._field} cannot be read. Correct the address."
        return None

    def _objection_to(self, host: Host) -> str | None:
        for pattern in self._deny:
            if pattern.matches(host):
                return f"The host {shown(str(host))} is {self._listed_as} by `{pattern.written}`."
        if self._allow is None or (host != _NO_HOST and any(each.matches(host) for each in self._allow)):
            return None
        if host == _NO_HOST:
            return f"An address in {self._field} has no host, so it is not among the allowed domains."
        return f"The host {shown(str(host))} is not among the allowed domains."


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, (Mapping, list, tuple, set, frozenset)):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
    elif isinstance(value, bytes):
        yield value.decode(errors="replace")
    elif value is not None:
        yield str(value)  # a URL object too


def _patterns(text: str, *, subdomains: bool = False) -> Iterator[_Pattern]:
    return (_Pattern(each, _matcher(each, subdomains)) for each in alternatives(text))


def _matcher(pattern: str, subdomains: bool) -> Callable[[Host], object]:
    with suppress(ValueError):
        network = ip_network(pattern.strip("[]"), strict=False)
        return lambda host: not isinstance(host, str) and host in network
    try:
        name = ascii_name(pattern)
        parse_host(re.sub(r"[*?]", "x", name.replace(":", "/")))
    except ValueError:
        raise ConfigError(
            f"{pattern!r} is not a host. Leave out the scheme, port and path, as in '*.acme.com'."
        ) from None
    itself, below = compile_glob(name), compile_glob(f"*.{name}")
    return lambda host: itself(str(host)) or (subdomains and below(str(host)))


# Hosts as clients would read them. Where clients disagree, every reading is given, so that each is judged.


_NO_HOST = ""
"""Stands for the host of a URL that has none, such as `file:///etc/passwd`."""


class BadAddress(ValueError):
    """Holds the text that should have been a host."""


# Browsers take any number of slashes, either way round, after the schemes of the web.
_URL_START = r"(?<![a-z\d])(?:(?:https?|wss?|ftp):(?=\S)[/\\]*+|[a-z][a-z\d+.-]{0,30}+://)"
_URL = re.compile(rf"{_URL_START}((?>(?![,;|(\[]{_URL_START})[^\s<>\"])*+)", re.IGNORECASE)
_WHOLE_URL = re.compile(rf"(?:{_URL_START}|[/\\]{{2,}}+)([^/?#]*+)", re.IGNORECASE)
_HOSTLESS = re.compile(r"(?:about|blob|data|file|javascript|tel|urn|view-source):", re.IGNORECASE)
_AFTER_AT = re.compile(
    r"(?<=[^\s(\[<,;/])@(\[[^\]\s]*+\]|[^\s@<>()\[\],;:\"'`/?&!|*]++)|(?:\s@\s*+|@\s++)([\w-]++\.[\w.-]++)"
)
_WWW = re.compile(r"(?<![\w.@/-])www\.[\w.-]++", re.IGNORECASE)
_LABEL = r"[^\s/?#@:.\u3002]++"
_BARE = re.compile(
    rf"(?:{_LABEL}(?>[.\u3002]{_LABEL})++\.?|localhost|\[[\da-f:.]++\]|{_LABEL}(?=:\d))(?::\d++)?(?=[/?#]\S*+\Z|\Z)",
    re.IGNORECASE,
)
_AMOUNT_OR_TIME = re.compile(r"[$€£¥+-]?\d++(?:[.:]\d++){0,2}%?")
_HOST_AND_PORT = re.compile(r"(\[[^\]]*+\]|[^:]*+)(?::\d*+)?")
_NAME = re.compile(r"[a-z\d_-]++(?>\.[a-z\d_-]++)*+")
_NUMERIC = re.compile(r"(?:(?:0x[\da-f]*|\d+)\.){0,3}(?:0x[\da-f]*|\d+)")
_PROSE = ".,;:!?'`*)}。，、）"


def _hosts_in(text: str, *, is_address: bool) -> Iterator[Host]:
    """`is_address` says that the text is meant as one, so that even `intranet` is a host."""
    text = text.strip(" \t\r\n\0")
    written = list(_written_hosts(text))
    first = _before_path(text) if is_address else None
    if first is not None and (not written or re.fullmatch(r"[\w.-]+(?::\d+)?", first)):
        written.append(first)
    for each in dict.fromkeys(written):
        yield parse_host(each) if each else _NO_HOST


def parse_host(written: str) -> Host:
    """One spelling for each host: lower case, ASCII, no port, and any form of an IP address as that."""
    if len(written) > 1024 or not (found := _HOST_AND_PORT.fullmatch(written)):
        raise BadAddress(written)
    name = unquote(found[1]).lower()
    try:
        if name.startswith("["):
            address = ip_address(name[1:-1].removeprefix("ipv6:").partition("%")[0])
            return getattr(address, "ipv4_mapped", None) or address
        name = ascii_name(name)
    except ValueError:
        raise BadAddress(written) from None
    if _NUMERIC.fullmatch(name):
        with suppress(OSError):
            return IPv4Address(socket.inet_aton(name))  # also reads 0x7f.1 and 2130706433; looks nothing up
    if not _NAME.fullmatch(name):
        raise BadAddress(written)
    return name


def ascii_name(name: str) -> str:
    if not name.isascii():
        labels = re.split("[.\u3002]", normalize("NFKC", name))
        name = ".".join(map(_ascii_label, labels))
    return name.lower().removesuffix(".")


def _ascii_label(label: str) -> str:
    if "ß" in label or "ς" in label:  # today's clients keep these, which Python's older IDNA would respell
        return "xn--" + label.encode("punycode").decode()
    return label.encode("idna").decode()


def _written_hosts(text: str) -> Iterator[str]:
    if _HOSTLESS.match(text):
        yield _NO_HOST
    elif text[:7].lower() == "mailto:":
        text = unquote(text[7:])
    # Clients drop tabs and line ends from a URL, and some take a space in its user name.
    joined = re.sub(r"[\t\r\n]", "", text)
    whole = _WHOLE_URL.match(joined)
    if whole and (" " not in joined or "@" in whole[1]) and joined.count("://") <= 1:
        yield from _hosts_of_authority(whole[1])
    for url in _URL.finditer(text):
        yield from _hosts_of_authority(_before_path(url[1]))
    rest = _URL.sub(" ", text)
    after_at = ((at[1] or at[2]).rstrip(_PROSE) for at in _AFTER_AT.finditer(rest))
    yield from (host for host in after_at if host and not _AMOUNT_OR_TIME.fullmatch(host))
    yield from (www[0].rstrip(_PROSE) for www in _WWW.finditer(rest))
    for piece in re.split(r"[,;\n]", rest):
        if (bare := _BARE.match(piece.strip())) and not _AMOUNT_OR_TIME.fullmatch(bare.string):
            yield from _hosts_of_authority(bare[0])


def _hosts_of_authority(authority: str) -> Iterator[str]:
    """To a browser a backslash ends the host; to most libraries it is part of a user name."""
    for reading in (authority.partition("\\")[0], authority):
        if reading is authority and "\\" in authority.rpartition("@")[2]:
            return
        host = reading.rpartition("@")[2].rstrip(_PROSE)
        yield from (host if "[" in host else host.rstrip("]")).split(",")


def _before_path(text: str) -> str:
    return re.split(r"[/?#]", text, maxsplit=1)[0]
