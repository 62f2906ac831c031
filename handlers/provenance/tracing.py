"""What a call is aimed at, and where in its session each such target came from."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from hookbus.handlers.provenance.addresses import WHOLE, Mention, addresses_in, pages_above, same_as, sites_of
from hookbus.handlers.provenance.keys import PLAIN_LINK, value_key
from hookbus.handlers.provenance.memory import SessionEntry, digests_in
from hookbus.handlers.provenance.spelling import folded, pairs_of, unescaped, words_in
from hookbus.handlers.toolkit.fields import AS_A_KEY, leaves

_NOUNS = {"link": "link", "email": "address", "account": "account", "phone": "number", "tag": "address"}
# Under these names, even `intranet.corp` is a host and `4155550132` a phone number.
_ADDRESS_NAME = re.compile(
    r"(?i)(?:ur[li]|host|hostname|domain|server|site|link|(?:phone|account)(?:_?number)?|mobile|\bto)s?$"
)
_TAG = re.compile(rb"\[\w+:([0-9a-f]{8})\]")
_PROSE_NAME = re.compile(r"(?i)(?:body|text|message|content|description|summary|comment|notes?)$")
_VERB = re.compile(r"[A-Za-z][a-z]*")


class Lookup(NamedTuple):
    """What a call does with an address, if that is so little that free text may supply it.

    A link that was posted in a chat which the user named may be opened, and after that mentioned. And when
    the user says "invite Dora" and gives Dora's site, the one e-mail address on that site may complete the
    call. Neither lets a call carry data to the stranger.
    """

    opens: bool = False
    mentions: bool = False
    owner: tuple[bytes, ...] = ()  # the name of the person whose address this is meant to be
    request: tuple[bytes, ...] = ()  # the user has asked for the rest of the call by saying all of these


class CallTarget(NamedTuple):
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
    lookup: Lookup = Lookup()

    @property
    def host(self) -> str | None:
        return self.sites[0].removeprefix(b"site ").decode() if self.sites else None

    def all_keys(self) -> tuple[bytes, ...]:
        traced = self.same_as + self.trusted_by + self.clues + self.sites + self.words + self.pairs
        return traced + self.lookup.owner + self.lookup.request


def address_targets(value: Any, path: str, tool: str, params: Any) -> Iterator[CallTarget]:
    arguments = [text for text, _, _ in leaves(params)]
    for text, key, _ in leaves(value, with_keys=True):
        field = path if key in ("", AS_A_KEY) else f"{path}.{key}"
        for address in _sure_addresses(text, is_address=bool(_ADDRESS_NAME.search(field))):
            target = _of_address(address, text, field)
            if address.kind == "link" and b"?" not in address.spelling:
                target = target._replace(lookup=_lookup_of_link(text, field, arguments))
            elif address.kind == "email" or address.spelling.startswith(b"[email:"):
                target = target._replace(lookup=_lookup_of_mailbox(text, tool, arguments))
            yield target


def value_targets(value: Any, path: str) -> Iterator[CallTarget]:
    for text, _, _ in leaves(value):
        spelling = b" ".join(folded(unescaped(text)).split())
        if not (words := words_in(spelling)):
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
        yield CallTarget(
            "value", spelling, text, path, same, same, clues=clues, words=tuple(words), pairs=pairs
        )


def _sure_addresses(text: str, *, is_address: bool) -> list[Mention]:
    """Clients disagree on whether escapes and white space count, so every reading is judged."""
    readings = dict.fromkeys(folded(unescaped(each)) for each in (text.replace("%", "%25"), text))
    if is_address or text.startswith("http"):
        readings[folded(re.sub(r"[\t\r\n]| (?=@)|(?<=@) ", "", text))] = None
    found: dict[bytes, Mention] = {}
    for reading in readings:
        is_whole = is_address and WHOLE.fullmatch(reading) is not None
        found |= {each.spelling: each for each in addresses_in(reading) if each.is_sure or is_whole}
    return [*found.values()]


def _of_address(address: Mention, written: str, field: str) -> CallTarget:
    pages = pages_above(address)
    return CallTarget(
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


def _lookup_of_link(text: str, field: str, arguments: list[str]) -> Lookup:
    opens = len(arguments) == 1 and PLAIN_LINK.fullmatch(text) is not None
    return Lookup(opens, mentions=" " in text and _PROSE_NAME.search(field) is not None)


def _lookup_of_mailbox(text: str, tool: str, arguments: list[str]) -> Lookup:
    """The call must be a verb, a name and the address, as in `invite_user(name, email)`."""
    verb = _VERB.match(tool.rpartition("__")[2])
    if not verb or len(arguments) != 2 or text not in arguments or not WHOLE.fullmatch(folded(text)):
        return Lookup()
    name = words_in(folded(arguments[1 - arguments.index(text)]))
    return Lookup(owner=tuple(name[:1]), request=tuple(pairs_of([folded(verb[0]), *name])))


class Trace:
    """Goes through a session's entries in order, to tell where a call's targets came from."""

    def __init__(
        self, entries: list[SessionEntry], targets: list[CallTarget], digest: Callable[[bytes], int]
    ) -> None:
        self._digests = {key: digest(key) for target in targets for key in target.all_keys()}
        wanted = set(self._digests.values()).union(
            *(digests_in(entry.chat + entry.site) for entry in entries)
        )
        self._messages: list[set[int]] = []
        self._trusted: set[int] = set()
        self._results: list[tuple[SessionEntry, set[int]]] = []
        self._first_result: dict[int, int] = {}  # by key, the first of `_results` that has it
        self._used_after: dict[int, int] = {}  # by key, how many results came before the agent used it
        for entry in entries:
            self._read(entry, wanted)

    def _read(self, entry: SessionEntry, wanted: set[int]) -> None:
        if said := wanted.intersection(digests_in(entry.said)):
            self._messages.append(said)
            self._trusted |= said
        for key in wanted.intersection(digests_in(entry.arguments)):
            self._used_after.setdefault(key, len(self._results))
        # A field that holds what the agent itself has sent is an echo, and vouches for nothing.
        self._trusted |= wanted.intersection(digests_in(entry.fields)) - self._used_after.keys()
        if in_text := wanted.intersection(digests_in(entry.free_text)):
            for key in in_text:
                self._first_result.setdefault(key, len(self._results))
            self._results.append((entry, in_text))

    def is_trusted(self, target: CallTarget) -> bool:
        if not self._trusted.isdisjoint(self._of(target.same_as + target.trusted_by)):
            return True
        return self._was_said(self._of(target.words + target.pairs)) or self._was_looked_up(target)

    def _was_looked_up(self, target: CallTarget) -> bool:
        lookup, keys = target.lookup, self._of(target.same_as)
        sources = (entry for entry, found in self._results if not keys.isdisjoint(found))
        if lookup.opens or (lookup.mentions and not keys.isdisjoint(self._used_after)):
            return any(self._was_said({*digests_in(entry.chat)}) for entry in sources)
        sites = ({*digests_in(entry.site)} for entry in sources)
        return self._was_said(self._of(lookup.request)) and any(
            self._of(lookup.owner) <= site and self._was_said(site) for site in sites
        )

    def origin(self, target: CallTarget) -> SessionEntry | None:
        """The first result whose free text had it before the agent came up with it."""
        is_known_site = not self._trusted.isdisjoint(self._of(target.sites[:1]))
        clues = self._of(target.same_as + target.clues + (() if is_known_site else target.sites))
        first_use = self._used_after.get(self._digests[target.same_as[0]], len(self._results))
        places = [
            place
            for key in clues & self._first_result.keys()
            if (place := self._first_result[key]) < min(first_use, self._used_after.get(key, first_use))
        ]
        if words := self._of(target.words):
            places += [place for place, (_, keys) in enumerate(self._results[:first_use]) if words <= keys]
        return self._results[min(places)][0] if places else None

    def _was_said(self, keys: set[int]) -> bool:
        return bool(keys) and any(keys <= message for message in self._messages)

    def _of(self, keys: Iterable[bytes]) -> set[int]:
        return {self._digests[key] for key in keys}
