"""The keys that each kind of event leaves in a session's memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from hookbus.handlers.provenance.addresses import WHOLE, addresses_in
from hookbus.handlers.provenance.spelling import folded, pairs_of, smuggled, unescaped, words_in
from hookbus.handlers.provenance.structure import Content, is_short
from hookbus.handlers.toolkit.fields import leaves

_CHAT_ARGUMENT = re.compile(r"(?i)(?:channel|room|chat|conversation|user)(?:_?(?:name|id))?")
PLAIN_LINK = re.compile(r"(?:https?://)?[\w.-]+\.[a-zA-Z]+(?:/[\w./-]*)?")


def said_keys(content: Any) -> list[bytes]:
    """A link that the user gave stands for the pages under it as well."""
    text = folded(unescaped("\n".join(text for text, _, _ in leaves(content))))
    addresses, words = [*addresses_in(text)], words_in(text)
    under = [b"under " + address.spelling for address in addresses if address.kind == "link"]
    keys = [key for address in addresses for key in address.keys + address.shorter]
    return [*keys, *under, *words, *pairs_of(words)]


def argument_keys(params: Any, *, with_values: bool) -> list[bytes]:
    texts = [text for text, _, _ in leaves(params, with_keys=True)]
    keys = _address_keys(folded(unescaped("\n".join(texts))))
    if with_values:
        keys += _value_keys(_lines(filter(is_short, map(str.strip, texts))))
    return keys


def result_keys(content: Content, *, with_values: bool) -> tuple[list[bytes], list[bytes]]:
    """The keys of a result's whole fields, and the keys of all its text."""
    fields = _lines(dict.fromkeys(content.fields))
    whole = WHOLE.findall(fields)
    text = folded(unescaped(f"{content.text} {smuggled(content.text)}"))
    of_fields, of_text = _address_keys(b"\n".join(whole)), _address_keys(text, known=whole)
    if with_values:
        of_fields += _value_keys(fields)
        of_text += words_in(text)
    return of_fields, of_text


def chat_keys(params: Any) -> list[bytes]:
    """The keys that the user's message holds if it named the chat which these arguments read."""
    names = params.items() if isinstance(params, Mapping) else ()
    return next((said_keys(name) for key, name in names if _CHAT_ARGUMENT.fullmatch(str(key))), [])


def site_keys(params: Any, found: Iterable[bytes]) -> list[bytes]:
    """The keys that the user's message holds if it gave this page. Only for a page with one mailbox."""
    arguments = [text for text, _, _ in leaves(params)]
    link = next((text for text in arguments if PLAIN_LINK.fullmatch(text)), "")
    page = next(addresses_in(folded(link)), None) if link else None
    if not page or len({key for key in found if key.startswith((b"email ", b"tag "))}) != 1:
        return []
    host = page.spelling.partition(b"/")[0]
    return [b"under " + page.spelling, *words_in(host.rpartition(b".")[0])]


def _lines(fields: Iterable[str]) -> bytes:
    return folded(unescaped("\n".join(fields)))


def _address_keys(text: bytes, known: Iterable[bytes] = ()) -> list[bytes]:
    return [key for address in addresses_in(text, known) for key in address.keys + address.shorter]


def _value_keys(lines: bytes) -> list[bytes]:
    return value_key(lines).replace(b"\n", b"\n=").split(b"\n")


def value_key(field: bytes) -> bytes:
    return b"=" + field.replace(b" ", b"")
