"""What a value's place in the data says about it: a telling name above it, or a field to keep."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from hookbus.masking.kubernetes import DATA_KEYS, PACKED_SECRET
from hookbus.masking.names import IN_A_SECRET, NAMES, TellingName

_LONGEST_ENDING = 64
_FORM_KEYS = ("element", "selector")  # what a browser tool types into
# By the key of a pair's value, the keys that may hold its name.
_PAIRS = {
    **dict.fromkeys(("value", "Value"), ("name", "Name", "key", "Key", "field", "label", *_FORM_KEYS)),
    "ParameterValue": ("ParameterKey",),
    "text": _FORM_KEYS,
}
_AFTER_A_NAME = re.compile(r"""(?i)(?:["'\]]| (?:box|field|input|textbox))+\Z""")


class DataPlace(NamedTuple):
    name: TellingName | None = None
    keep: tuple[str, ...] = ()  # the fields to keep, as paths from here; "" is this place itself
    in_list: bool = False

    @property
    def kept(self) -> bool:
        return "" in self.keep


ANYWHERE = DataPlace()


class DataPlaces:
    def __init__(self, kinds: frozenset[str], keep: Iterable[str]) -> None:
        self._names = [name for name in NAMES if name.kind in kinds]
        self._finds_secrets = IN_A_SECRET.kind in kinds
        self._top = DataPlace(None, tuple(keep))
        self._by_ending = lru_cache(maxsize=4096)(self._look_up)

    def packed_patterns(self) -> list[str]:
        """What a telling name looks like in msgpack: before a value's first byte, or as a pair's name."""
        if not self._names:
            return []
        names = "|".join(name.pattern for name in self._names)
        pair = "|".join(("[Vv]alue", *_FORM_KEYS))
        return [
            rf"(?:{names})[\x80-\xff]",
            rf"(?:{pair}).*(?:{names})|(?:{names}).*(?:{pair})",
            r"(?i:cv[vc]|security.?code)",  # 123 packs under 0x80; no other name hides so small a number
            PACKED_SECRET,
        ]

    def of_field(self, field: str) -> DataPlace:
        place = self._top
        for key in field.split("."):
            place = self._under(place, key, key)
        return place

    def in_mapping(
        self, mapping: Mapping[Any, Any], place: DataPlace
    ) -> Iterator[tuple[Any, Any, DataPlace]]:
        for key, item in mapping.items():
            name = _name_of_pair(mapping, _PAIRS[key]) if key in _PAIRS else key
            here = self._under(place, key, name)
            if key in DATA_KEYS and self._finds_secrets and mapping.get("kind") == "Secret":
                here = here._replace(name=IN_A_SECRET)
            yield key, item, here

    def in_list(self, items: Collection[Any], place: DataPlace) -> Iterator[tuple[Any, DataPlace]]:
        """An item is named by the option before it (`--password`), or by the first of a pair in a list."""
        is_pair = place.in_list and len(items) == 2
        previous = None
        for index, item in enumerate(items):
            named = previous is not None and (is_pair or (isinstance(previous, str) and previous[:2] == "--"))
            # A field to keep may give an item's index, or leave it out to mean every item.
            keep = place.keep and place.keep + _below(place.keep, str(index))
            yield item, DataPlace((named and self._telling(previous)) or place.name, keep, True)
            previous = item

    def _under(self, place: DataPlace, key: Any, name: Any) -> DataPlace:
        telling = place.name if place.name is IN_A_SECRET else self._telling(name) or place.name
        if telling is None and not place.keep:
            return ANYWHERE
        return DataPlace(telling, _below(place.keep, str(key)))

    def _telling(self, name: Any) -> TellingName | None:
        return self._by_ending(name[-_LONGEST_ENDING:]) if isinstance(name, (str, bytes)) else None

    def _look_up(self, name: str | bytes) -> TellingName | None:
        raw = name.encode(errors="surrogatepass") if isinstance(name, str) else name
        return next((telling for telling in self._names if telling.tells(raw)), None)


def _name_of_pair(mapping: Mapping[Any, Any], name_keys: tuple[str, ...]) -> Any:
    """`{"name": "DB_PASSWORD", "value": …}`, as Kubernetes, AWS and HAR files write it."""
    name = next((mapping[key] for key in name_keys if key in mapping), None)
    return _AFTER_A_NAME.sub("", name[-2 * _LONGEST_ENDING :]) if isinstance(name, str) else name


def _below(keep: tuple[str, ...], key: str) -> tuple[str, ...]:
    return tuple(path[len(key) + 1 :] for path in keep if path in ("", key) or path.startswith(key + "."))
