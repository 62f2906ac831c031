"""Finds the hosts of the URLs and e-mail addresses in a text, as clients would read them.

Where clients disagree about an address, every reading is given, so that each is judged.
"""

from __future__ import annotations

import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from unicodedata import normalize
from urllib.parse import unquote

Host = str | IPv4Address | IPv6Address
NO_HOST = ""
"""Of a URL such as `file:///etc/passwd`."""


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


def hosts_in(text: str, *, is_address: bool) -> Iterator[Host]:
    """`is_address` says that the text is meant as one, so that even `intranet` is a host."""
    text = text.strip(" \t\r\n\0")
    written = list(_written_hosts(text))
    first = _before_path(text) if is_address else None
    if first is not None and (not written or re.fullmatch(r"[\w.-]+(?::\d+)?", first)):
        written.append(first)
    for each in dict.fromkeys(written):
        yield parse_host(each) if each else NO_HOST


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
        yield NO_HOST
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
