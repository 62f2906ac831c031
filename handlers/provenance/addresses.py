"""Finds links, e-mail addresses, accounts and phone numbers in folded text, and names each by keys.

A key is one thing that a text has said, such as `site evil.example`. Texts are read generously, since a key
that no call asks for does no harm. In a call, only what is surely an address counts.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import NamedTuple

from hookbus.handlers.domains import BadAddress, parse_host

_MOST_STEPS = 12  # of a path or a host's name

_NAME = rb"[\w\x80-\xff-]"
_HOST = rb"%b++(?>\.%b++)*+" % (_NAME, _NAME)
_DOTTED = rb"%b++(?>\.%b++)++" % (_NAME, _NAME)
_IN_WORD = re.compile(
    rb"""(?x)
      (?<![\w\x80-\xff.+-]) (?P<user>[\w\x80-\xff.+-]++) @ (?P<domain>%b)
    | (?: (?P<scheme>://++|https?:/*+) (?>[^\s/?\#@]*+@)*+ (?P<host>%b) | (?<!%b)(?<!\w[./]) (?P<name>%b) )
      \.?(?::\d++)? (?P<path>[/?\#]\S*+)?
    """
    % (_DOTTED, _HOST, _NAME, _DOTTED)
)
_NOT_IN_WORDS = b"<>\"'`()[]{}|,;*\\^!\0\x1b\t\n\r\f\v"
_WORD_BREAKS = bytes.maketrans(_NOT_IN_WORDS, b" " * len(_NOT_IN_WORDS))
_MARKS = (re.compile(rb"\.[\w\x80-\xff][^ ]*+"), re.compile(rb":/[^ ]*+"))  # to the end of a word with one
_INSIDE_A_LINK = re.compile(rb"[=&?#]|/(?=https?:)")
_IN_BRACKETS = re.compile(rb"\[(?:(email|iban|phone|card):([0-9a-f]{8})|(?<=//\[)[0-9a-f:.]{2,45})\]")
_IPV4 = re.compile(rb"\d{1,3}(?:\.\d{1,3}){3}")

# These two read a copy in which each digit is 0, since a search for one fixed character is far quicker.
# An account needs no checksum: a planted one may have none, and is as much a stranger's.
_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_ACCOUNT = re.compile(
    rb"""(?x) 00 (?: (?<=\b[a-z]{2}00) | (?<=\b[a-z]{2}\ 00) ) (?!-00-00\b)
    (?:[ -]?[a-z]{4}\b)? (?:[ .-]{0,2}[a-z]{0,8}+0[a-z0]{0,30}+){1,9}"""
)
_NUMBER = re.compile(  # and no date or decimal
    rb"0(?<![\w:]0)(?!000-00-00|0{0,20}+\.0++(?![ .-]000))(?>[ ().-]{0,3}+0){6,30}+"
)
_GROUP = re.compile(rb"[a-z\d]+")
_PHONE_LAYOUT = re.compile(rb"0\d[\d ()-]{7,}|0\d(?:\.\d\d){4}|(?:1[ .-])?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4}")
_MOST_DIGITS = 19
_NATIONAL_DIGITS = 9  # what a number has in common with and without its country's code

WHOLE = re.compile(
    rb"""(?mx) ^\ *+ (?=[^\s.:\d]*+\ ?[.:\d]) (?!\d{4}-\d\d-|\d{1,6}$) (
      (?:mailto:)?[\w\x80-\xff.+'-]++@%b | [a-z][a-z\d+.-]*+://\S++ | %b(?::\d++)?(?:/\S*+)?
    | (?:[a-z]{2}\ ?\d\d(?:[ -][a-z]{4})?|tel:)?(?>[\ ()+.-]*+[a-z]{0,4}+\d[a-z\d]*+)++ | \[\w++:\w{8}\]
    )\ *+$"""
    % (_DOTTED, _DOTTED)
)
"""A line that is one address and nothing else."""

# A name with a dot is a file or an attribute more often than a host, unless it ends as hosts do.
_ENDINGS = frozenset(
    b"com net org edu gov mil int biz xyz top site online shop store club cloud tech dev app page link live "
    b"pro vip icu work click space website news blog email info mobi asia onion "
    b"example invalid internal".split()
)
_NOT_COUNTRIES = frozenset(
    b"py js ts md rs sh go rb pl pm so cc cs db gz xz hs ml kt tf id ok mk ac am in po mo el ex ps ui pb "
    b"vb fs jl nu df is at to on as by do of or no os fn".split()
)
_OF_CODE = re.compile(rb"(?:self|this|cls|log|logger|logging|console|java|system|user|os|np|pd)\.")


class Mention(NamedTuple):
    """An address in a text. A number in groups may end after any of them, and `shorter` has those keys."""

    kind: str
    spelling: bytes
    keys: tuple[bytes, ...]
    is_sure: bool = True
    shorter: tuple[bytes, ...] = ()


def addresses_in(text: bytes, known: Iterable[bytes] = ()) -> Iterator[Mention]:
    """The addresses in a folded text. Words that are `known` already may be left out."""
    spaced = text.translate(_WORD_BREAKS)
    marks = (mark.span() for pattern in _MARKS for mark in pattern.finditer(spaced))
    words = {spaced[spaced.rfind(b" ", 0, start) + 1 : end] for start, end in marks}
    yield from _in_words(b" ".join(sorted(words.difference(known))))
    for found in _IN_BRACKETS.finditer(text) if b"[" in text else ():
        if found[1]:  # in a masked record, equal values have equal tags
            yield Mention("tag", found[0], (b"tag " + found[2],), found[1] != b"card")
        else:
            yield _link(found[0], b"", is_sure=True)
    zeros = bytearray(text.translate(_AS_ZEROS))
    for start, end in [found.span() for found in _ACCOUNT.finditer(zeros)]:
        if account := _account(text[max(start - 3, 0) : start].rstrip()[-2:], text[start:end]):
            yield account
            if account.is_sure:  # its digits are no phone number
                zeros[start:end] = bytes(end - start)
    for start, end in (found.span() for found in _NUMBER.finditer(zeros)):
        if number := _number(text[max(start - 2, 0) : start], text[start:end]):
            yield number


def _in_words(words: bytes) -> Iterator[Mention]:
    for user, domain, scheme, host, name, path in _IN_WORD.findall(words):
        if user:
            mailbox = user.strip(b".").partition(b"+")[0]
            for reading in _readings(domain):
                address = b"%b@%b" % (mailbox, _host(reading))
                yield Mention("email", address, (b"email " + address,), not domain[-1:].isdigit())
        elif scheme:
            yield from (_link(reading, path, is_sure=True) for reading in _readings(host))
        elif name.rpartition(b".")[2][:1].isalpha() or name[-1:] >= b"\x80" or _IPV4.fullmatch(name):
            for reading in _readings(name):
                yield _link(reading, path, is_sure=_is_host(reading) or path[1:2].isalpha())
        if path and len(inner := _INSIDE_A_LINK.split(path)) > 1:
            yield from _in_words(b" ".join(inner[1:]))


def _readings(name: bytes) -> tuple[bytes, ...]:
    """In `acme.com.They said`, the last label is the next sentence."""
    rest, _, last = name.rpartition(b".")
    runs_on = b"." in rest and len(last) > 2 and last not in _ENDINGS and rest.rpartition(b".")[2] in _ENDINGS
    return (name, rest) if runs_on else (name,)


def _is_host(name: bytes) -> bool:
    ending = name.rpartition(b".")[2]
    if name.startswith(b"www.") or ending.isdigit() or ending.startswith(b"xn--"):
        return True
    is_country = len(ending) == 2 and ending.isalpha() and ending not in _NOT_COUNTRIES
    return (is_country or ending in _ENDINGS) and b"_" not in name and not _OF_CODE.match(name)


def _host(written: bytes) -> bytes:
    if not (written.isascii() and written[:1].isalpha()):
        with suppress(BadAddress):
            written = str(parse_host(written.decode())).encode()
    return written.removeprefix(b"www.")


def _link(host: bytes, rest: bytes, *, is_sure: bool) -> Mention:
    host = _host(host)
    if not rest:
        return Mention("link", host, (b"site " + host,), is_sure)
    path, _, query = rest.partition(b"#")[0].rstrip(b".:?").partition(b"?")
    steps: list[bytes] = []
    for step in path.split(b"/"):
        if step == b"..":
            del steps[-1:]
        elif step not in (b"", b"."):
            steps.append(step)
    page = b"/".join([host, *steps])
    link = b"%b?%b" % (page, query) if query else page
    pages = {b"link " + each for each in (page, link) if each != host}
    return Mention("link", link, (b"site " + host, *pages), is_sure)


def _account(country: bytes, rest: bytes) -> Mention | None:
    readings = [each for each in accumulate(_GROUP.findall(rest), initial=country) if 15 <= len(each) <= 34]
    if not readings:
        return None
    *shorter, account = readings
    is_hash = len(account) > 28 and not account.translate(None, b"0123456789abcdef")
    is_sure = not is_hash and len(account.translate(None, b"0123456789")) * 2 < len(account)
    keys = tuple(b"account " + each for each in shorter)
    return Mention("account", account, (b"account " + account,), is_sure, keys)


def _number(lead: bytes, number: bytes) -> Mention | None:
    groups = _GROUP.findall(number.replace(b"(0)", b" "))
    if not (readings := [each for each in accumulate(groups) if 7 <= len(each) <= _MOST_DIGITS]):
        return None
    if lead.endswith((b"+", b"+(")) or number.startswith(b"00"):
        readings, is_sure = [b"+" + each.lstrip(b"0") for each in readings], not number.startswith(b"000")
    else:
        is_sure = len(readings[-1]) > 8 and _PHONE_LAYOUT.fullmatch(number) is not None
    shorter = tuple(key for each in readings[:-1] for key in _keys_of_number(each))
    return Mention("phone", readings[-1], _keys_of_number(readings[-1]), is_sure, shorter)


def _keys_of_number(digits: bytes) -> tuple[bytes, bytes]:
    tail = digits.lstrip(b"+")[-_NATIONAL_DIGITS:]
    return b"number " + digits, (b"abroad " if digits.startswith(b"+") else b"at home ") + tail


def same_as(address: Mention) -> tuple[bytes, ...]:
    """The keys by any of which a text has named this very address."""
    if address.kind == "phone":
        tail = address.spelling[-_NATIONAL_DIGITS:].lstrip(b"+")
        return (address.keys[0] if address.spelling[:1] == b"+" else b"abroad " + tail, b"at home " + tail)
    return (b"link " + address.spelling,) if address.kind == "link" and address.keys[1:] else address.keys


def pages_above(address: Mention) -> list[bytes]:
    """For `a.com/b/c?d`: `a.com`, `a.com/b`, `a.com/b/c` and itself."""
    if address.kind != "link":
        return []
    page = address.spelling.partition(b"?")[0]
    steps = page.split(b"/", _MOST_STEPS)
    return [*(b"/".join(steps[:depth]) for depth in range(1, len(steps))), page, address.spelling]


def sites_of(address: Mention) -> list[bytes]:
    """Its host, and the domains above that: whoever owns one of those owns the host."""
    if address.kind not in ("link", "email"):
        return []
    host = address.keys[0].partition(b" ")[2].rpartition(b"@")[2]
    labels = [] if _IPV4.fullmatch(host) else host.rsplit(b".", _MOST_STEPS)
    return [host, *(b".".join(labels[start:]) for start in range(1, len(labels) - 1))]
