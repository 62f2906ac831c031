"""What a call is aimed at, and the keys that would show where each such thing came from."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from hookbus.handlers.provenance.addresses import (
    WHOLE,
    Address,
    addresses_in,
    pages_above,
    same_as,
    sites_of,
)
from hookbus.handlers.provenance.keys import value_key
from hookbus.handlers.provenance.lookups import Use, use_of_link, use_of_mailbox
from hookbus.handlers.provenance.spelling import folded, pairs_of, unescaped, words_in
from hookbus.handlers.provenance.structure import AS_A_KEY, leaves

_NOUNS = {"link": "link", "email": "address", "account": "account", "phone": "number", "tag": "address"}
# Under these names, even `intranet.corp` is a host and `4155550132` a phone number.
_ADDRESS_NAME = re.compile(
    r"(?i)(?:ur[li]|host|hostname|domain|server|site|link|(?:phone|account)(?:_?number)?|mobile|\bto)s?$"
)
_TAG = re.compile(rb"\[\w+:([0-9a-f]{8})\]")


class Target(NamedTuple):
    noun: str
    spelling: bytes
    written: str  # the argument that holds it
    field: str
    keys: tuple[bytes, ...]  # what a person's approval makes trusted
    same_as: tuple[bytes, ...]  # any one of these names it
    trusted_by: tuple[bytes, ...] = ()  # any one of these vouches for it, without naming it
    clues: tuple[bytes, ...] = ()  # any one of these in free text may have led to it
    sites: tuple[bytes, ...] = ()  # so may these, unless the first of them is trusted
    words: tuple[bytes, ...] = ()  # so may all of these in one result
    pairs: tuple[bytes, ...] = ()  # with `words`, the user has said it
    use: Use = Use()

    @property
    def host(self) -> str | None:
        return self.sites[0].removeprefix(b"site ").decode() if self.sites else None

    def all_keys(self) -> tuple[bytes, ...]:
        traced = self.same_as + self.trusted_by + self.clues + self.sites + self.words + self.pairs
        return traced + self.use.owner + self.use.request


def address_targets(value: Any, path: str, tool: str, params: Any) -> Iterator[Target]:
    arguments = [text for text, key, _ in leaves(params) if key != AS_A_KEY]
    for text, key, _ in leaves(value):
        field = path if key in ("", AS_A_KEY) else f"{path}.{key}"
        for address in _sure_addresses(text, is_address=bool(_ADDRESS_NAME.search(field))):
            target = _of_address(address, text, field)
            if address.kind == "link" and b"?" not in address.spelling:
                target = target._replace(use=use_of_link(text, field, arguments))
            elif address.kind == "email" or address.spelling.startswith(b"[email:"):
                target = target._replace(use=use_of_mailbox(text, tool, arguments))
            yield target


def value_targets(value: Any, path: str) -> Iterator[Target]:
    for text, key, _ in leaves(value):
        spelling = b" ".join(folded(unescaped(text)).split())
        if key == AS_A_KEY or not (words := words_in(spelling)):
            continue
        addresses = [*addresses_in(spelling)] if WHOLE.fullmatch(spelling) else []
        if sure := [each for each in addresses if each.is_sure and each.kind != "phone"]:
            yield _of_address(sure[0], text, path)
            continue
        same: tuple[bytes, ...] = (value_key(spelling),)
        if tag := _TAG.fullmatch(spelling):
            words = [tag[1]]
        elif addresses and addresses[-1].kind == "phone":
            same += same_as(addresses[-1]) if addresses[-1].is_sure else addresses[-1].keys[:1]
        # Free text may hold it word by word, or run together.
        clues, pairs = (b"".join(words),), tuple(pairs_of(words))
        yield Target("value", spelling, text, path, same, same, clues=clues, words=tuple(words), pairs=pairs)


def _sure_addresses(text: str, *, is_address: bool) -> list[Address]:
    """Clients disagree on whether escapes and white space count, so every reading is judged."""
    readings = dict.fromkeys(folded(unescaped(each)) for each in (text.replace("%", "%25"), text))
    if is_address or text.startswith("http"):
        readings[folded(re.sub(r"[\t\r\n]| (?=@)|(?<=@) ", "", text))] = None
    found: dict[bytes, Address] = {}
    for reading in readings:
        is_whole = is_address and WHOLE.fullmatch(reading) is not None
        found |= {each.spelling: each for each in addresses_in(reading) if each.is_sure or is_whole}
    return [*found.values()]


def _of_address(address: Address, written: str, field: str) -> Target:
    pages = pages_above(address)
    return Target(
        _NOUNS[address.kind],
        address.spelling,
        written,
        field,
        address.keys,
        same_as(address),
        trusted_by=tuple(b"under " + page for page in pages),
        clues=(*address.shorter, *(b"link " + page for page in pages[1:])),
        sites=tuple(b"site " + host for host in sites_of(address)),
    )
