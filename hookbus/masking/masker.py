"""Replaces secrets and personal data, anywhere in an event's data, by tags such as `[email:3f9a1c20]`."""

from __future__ import annotations

import hmac
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

import msgpack

from hookbus.masking.detector import OwnPattern
from hookbus.masking.effort import VALUES_PER_CANDIDATE, spend
from hookbus.masking.gaps import COLOUR_SIGN, SHORTEST_BULK, Abridged, bulk_in, is_compressed
from hookbus.masking.kinds import Tagger, expand
from hookbus.masking.personal import PACKED_CARD, is_card_number
from hookbus.masking.places import ANYWHERE, DataPlace, DataPlaces
from hookbus.masking.scanner import Scanner, pattern_set

MAX_DEPTH = 200
TOO_DEEP = "[nested too deeply]"
CUT = "…"

_LISTS = (list, tuple, set, frozenset)
_TEXTS = (str, bytes, bytearray)
_LOOK_PAST_CUT = 8192
_ROOM_PER_FIELD = 256
_SMALLEST_SECRET_NUMBER = 1000  # `"token": 12` is a count

_prefilter = cache(pattern_set)


class Masker:
    """Safe across threads. Raises `ValueError` for an unknown kind or a bad pattern.

    `key` makes the tags. `kinds` are names from `hookbus.masking.kinds`, all if left out. `patterns` are
    more things to mask, in RE2's syntax. `keep` holds fields to leave alone, such as `data.params.email`.
    `show_operators` leaves line ends and a shell's operators in sight, so no command hides in a secret.
    `evidence` masks a secret only if it looks real, and so leaves source code and placeholders alone.
    """

    def __init__(
        self,
        key: bytes,
        *,
        kinds: Iterable[str] | None = None,
        patterns: Iterable[str] = (),
        keep: Iterable[str] = (),
        show_operators: bool = False,
        evidence: bool = False,
    ) -> None:
        self._key = key
        self._kinds = expand(kinds)
        self._patterns = [OwnPattern(pattern) for pattern in patterns]
        self._tag = Tagger(key)
        self._evidence = evidence
        self._scanner = Scanner(
            self._tag, self._kinds, self._patterns, show_operators=show_operators, needs_evidence=evidence
        )
        self._places = DataPlaces(self._kinds, keep)
        signs = [detector.sign for detector in self._scanner.detectors] + self._places.packed_patterns()
        self._signs = _prefilter((*signs, COLOUR_SIGN, *[PACKED_CARD] * ("card" in self._kinds)))

    def key_for(self, purpose: str) -> bytes:
        """A key for other digests than tags. It is the same wherever the tags are."""
        return hmac.digest(self._key, purpose.encode(), "sha256")

    def text(self, text: str) -> str:
        raw = text.encode(errors="surrogatepass")
        masked = self._scanner.mask(raw)
        return text if masked is raw else _decode(masked)

    def value(self, value: Any, field: str = "data") -> Any:
        """A masked copy of what stands in `field`, or the same object if there is nothing to mask."""
        place = self._places.of_field(field)
        if place.name is None and isinstance(value, (dict, list)) and self._is_plainly_clean(value):
            return value
        return self._mask(value, place, ())

    def may_hold(self, packed: bytes) -> bool:
        """False only if the data in this msgpack holds nothing to mask. Far cheaper than `value`."""
        # A user's pattern may be anchored to a text's ends, which cannot be seen from here.
        if self._patterns:
            return True
        if len(packed) > SHORTEST_BULK:
            if is_compressed(packed):  # only a walk can tell the image from the data around it
                return True
            if bulk := bulk_in(packed):
                packed = Abridged(packed, bulk).text
        return bool(self._signs.Match(packed))

    def cut(self, data: Any, limit: int) -> tuple[Any, bool]:
        """The masked data, shortened to about `limit` bytes, and whether anything was left out."""
        if _is_within(data, limit):
            return self.value(data), False
        return self._cut(data, self._places.of_field("data"), limit, 0)[0], True

    def _is_plainly_clean(self, value: Any) -> bool:
        """Packing and one scan cost a fraction of a walk, and most data is clean."""
        try:
            return not self._patterns and not self.may_hold(msgpack.packb(value, strict_types=True))
        except (TypeError, ValueError, OverflowError):
            return False

    def _mask(self, value: Any, place: DataPlace, parents: tuple[int, ...]) -> Any:
        if place.keep and place.kept:
            return value
        if isinstance(value, str) and place.name is None:
            return self.text(value)
        if not isinstance(value, (dict, *_LISTS, Mapping)):
            return self._leaf(value, place)
        if len(parents) >= MAX_DEPTH or id(value) in parents:
            return TOO_DEEP
        spend(len(value) / VALUES_PER_CANDIDATE)
        parents += (id(value),)
        if isinstance(value, Mapping):
            return self._mapping(value, place, parents)
        items = [self._mask(item, here, parents) for item, here in self._places.in_list(value, place)]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return tuple(items) if isinstance(value, (tuple, frozenset)) else items

    def _mapping(self, mapping: Mapping[Any, Any], place: DataPlace, parents: tuple[int, ...]) -> Any:
        masked: dict[Any, Any] = {}
        changed = False
        for key, item, here in self._places.in_mapping(mapping, place):
            new_key, new_item = self._mask(key, ANYWHERE, parents), self._mask(item, here, parents)
            changed = changed or new_key is not key or new_item is not item
            masked[_unused(new_key, masked)] = new_item
        return masked if changed else mapping

    def _leaf(self, value: Any, place: DataPlace) -> Any:
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, (int, float)):
            return self._number(value, place)
        raw = _bytes_of(value)
        if place.name and place.name.fits(raw, self._evidence):
            masked = self._tag(place.name.kind, raw)
        elif (masked := self._scanner.mask(raw)) is raw:
            return value
        return masked if isinstance(value, (bytes, bytearray)) else _decode(masked)

    def _number(self, number: float, place: DataPlace) -> Any:
        if name := place.name:
            raw = b"%d" % number if abs(number) < 1e30 and number == int(number) else repr(number).encode()
            if name.fits(raw, self._evidence) and (name.value or abs(number) >= _SMALLEST_SECRET_NUMBER):
                return self._tag(name.kind, raw).decode()
        if "card" in self._kinds and is_card_number(number):
            return self._tag("card", b"%d" % number).decode()
        return number

    def _cut(self, value: Any, place: DataPlace, room: int, depth: int) -> tuple[Any, int]:
        """The masked value within `room`, and how much of the room it used."""
        if isinstance(value, (dict, *_LISTS, Mapping)):
            if depth >= MAX_DEPTH:
                return TOO_DEEP, len(TOO_DEEP)
            cut = self._cut_mapping if isinstance(value, Mapping) else self._cut_list
            return cut(value, place, room, depth + 1)
        room = max(room, 32)
        if (size := _size_of_leaf(value, room)) > room and isinstance(value, _TEXTS):
            return self._cut_text(value, place, room), room
        masked = self._mask(value, place, ())
        return masked, size if masked is value else max(size, _size_of_leaf(masked, room * 4))

    def _cut_mapping(self, mapping: Any, place: DataPlace, room: int, depth: int) -> tuple[Any, int]:
        """One huge field leaves room for the fields after it."""
        kept: dict[Any, Any] = {}
        used = 1
        for index, (key, item, here) in enumerate(self._places.in_mapping(mapping, place)):
            if used >= room:
                kept[_unused(CUT, kept)] = f"{len(mapping) - index} more"
                break
            key, key_size = self._cut(key, ANYWHERE, min(room - used, 1024), depth)
            left = room - used - key_size
            set_aside = min(left // 2, (len(mapping) - index - 1) * _ROOM_PER_FIELD)
            key = tuple(key) if isinstance(key, list) else key
            kept[_unused(key, kept)], size = self._cut(item, here, left - set_aside, depth)
            used += key_size + size
        return kept, used

    def _cut_list(self, items: Any, place: DataPlace, room: int, depth: int) -> tuple[Any, int]:
        kept: list[Any] = []
        used = 1
        for item, here in self._places.in_list(items, place):
            if used >= room:
                kept.append(f"{CUT} {len(items) - len(kept)} more")
                break
            item, size = self._cut(item, here, room - used, depth)
            kept.append(item)
            used += size
        return kept, used

    def _cut_text(self, text: str | bytes | bytearray, place: DataPlace, room: int) -> str | bytes:
        raw = _bytes_of(text[: room + _LOOK_PAST_CUT])
        if not place.kept:
            if place.name and place.name.fits(raw, self._evidence):
                raw = self._tag(place.name.kind, raw)
                return _decode(raw) if isinstance(text, str) else raw
            raw = self._scanner.mask_start(raw, _whole_characters(raw, room))
        raw = raw[: _whole_characters(raw, room)] + CUT.encode()  # tags can be longer than what they hide
        return _decode(raw) if isinstance(text, str) else raw


def _bytes_of(value: Any) -> bytes:
    """Any other object is judged by its `repr`, since that is what a log would show."""
    if isinstance(value, (bytes, bytearray, memoryview)):
        return bytes(value)
    return (value if isinstance(value, str) else repr(value)).encode(errors="surrogatepass")


def _decode(raw: bytes) -> str:
    try:
        return raw.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # a pattern ended inside a character
        return raw.decode(errors="replace")


def _unused(key: Any, mapping: dict[Any, Any]) -> Any:
    """Two spellings of one address get the same tag, and neither entry may be lost."""
    return f"{key}#{len(mapping) + 1}" if key in mapping else key


def _size_of_leaf(value: Any, limit: int) -> int:
    """About its size in msgpack. Past `limit` the answer only says that it is larger."""
    if isinstance(value, str):
        return len(value[: limit + 1].encode(errors="surrogatepass")) + 1
    if isinstance(value, _TEXTS):
        return len(value) + 2
    if value is None or (isinstance(value, int) and -32 <= value < 128):
        return 1
    return 3 if isinstance(value, int) and abs(value) < 1 << 16 else 9


def _is_within(data: Any, limit: int) -> bool:
    """Whether it would pack into about `limit` bytes. It looks at no more of the data than that."""
    waiting = [data]
    while waiting and limit >= 0:
        value = waiting.pop()
        if not isinstance(value, (dict, *_LISTS, Mapping)):
            limit -= _size_of_leaf(value, limit)
        elif len(value) + len(waiting) > limit:
            return False
        else:
            limit -= 1
            waiting += [*value, *value.values()] if isinstance(value, Mapping) else value
    return limit >= 0


def _whole_characters(text: bytes, length: int) -> int:
    """The greatest length up to `length` that splits no UTF-8 character."""
    for shorter in range(length, max(length - 4, -1), -1):
        if shorter >= len(text) or text[shorter] & 0xC0 != 0x80:
            return shorter
    return length
