"""A field of an event, as policies name it: `name`, `source`, `session`, `labels.…` or `data.…`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from difflib import get_close_matches
from typing import Any

from hookbus.chain.event import Event
from hookbus.errors import ConfigError, HandlerError

ROOTS = ("name", "source", "session", "labels", "data")
_NESTED_ROOTS = ("labels", "data")
AS_A_KEY = "\0"  # what `leaves` gives as the key above a key


class Field:
    """A checked path. `data` alone means all of the data."""

    __slots__ = ("_steps", "path", "rest", "root")

    def __init__(self, path: str) -> None:
        if mistake := _mistake(path):
            raise ConfigError(f"{path!r} is not a field. {mistake}")
        self.path = path
        self.root, _, self.rest = path.partition(".")
        parts = self.rest.split(".") if self.rest else []
        self._steps = [(".".join(parts[depth:]), part) for depth, part in enumerate(parts)]

    def get(self, event: Event) -> Any:
        """The value, or `None` when the event has none. Through a list of objects, a list with each one's."""
        value = getattr(event, self.root)
        for rest, part in self._steps:  # `_gathered`, with the path split beforehand
            if type(value) is not dict:
                return None if value is None else _gathered(value, rest)
            if rest in value:
                return value[rest]
            value = value.get(part)
        return value

    def set(self, event: Event, value: Any) -> None:
        """Write where `get` reads, making dicts on the way. Only the data can be changed."""
        if self.root != "data":
            raise HandlerError(f"{self.path} cannot be changed. Only fields under data can.")
        if self.rest:
            self._put(event.data, self.rest, value)
        elif not isinstance(value, dict):
            raise HandlerError(f"data must stay a dict, so it cannot be set to a {type(value).__name__}.")
        elif value is not event.data:
            event.data.clear()  # the dict stays the same object, as its owner may hold it
            event.data.update(value)

    def replace(self, event: Event, value: Any) -> None:
        """Write back a changed copy of what `get` gave, also where that came from a list's items."""
        if self.rest:
            _scatter(event.data, self.rest, value)
        else:
            self.set(event, value)

    def __str__(self) -> str:
        return self.path

    def __repr__(self) -> str:
        return f"Field({self.path!r})"

    def _put(self, holder: Any, path: str, value: Any) -> None:
        head, _, rest = path.partition(".")
        place: str | int = head
        if isinstance(holder, MutableMapping):
            if path in holder:
                place, rest = path, ""
            elif rest and holder.get(head) is None:
                holder[head] = {}
        elif isinstance(holder, list) and head.isdecimal() and int(head) < len(holder):
            place = int(head)
        else:
            parent = self.path.removesuffix(f".{path}")
            raise HandlerError(
                f"Cannot set {self.path}: {parent} is a {type(holder).__name__} with no place for {head!r}."
            )
        if rest:
            self._put(holder[place], rest, value)
        else:
            holder[place] = value


def _gathered(value: Any, path: str) -> Any:
    head, _, rest = path.partition(".")
    if isinstance(value, Mapping):
        return value[path] if path in value else _gathered(value.get(head), rest) if rest else None
    if not isinstance(value, (list, tuple)):
        return None
    if not head.isdecimal():
        found = [_gathered(item, path) for item in value]
        return found if any(each is not None for each in found) else None
    item = value[int(head)] if int(head) < len(value) else None
    return _gathered(item, rest) if rest else item


def _scatter(holder: Any, path: str, value: Any) -> None:
    """The reverse of `_gathered`."""
    head, _, rest = path.partition(".")
    if isinstance(holder, Mapping) or head.isdecimal():
        place = int(head) if not isinstance(holder, Mapping) else path if path in holder else head
        if rest and place != path:
            _scatter(holder[place], rest, value)
        elif isinstance(holder, (MutableMapping, list)):
            holder[place] = value  # type: ignore[index]
        else:
            raise HandlerError(f"Cannot change {path} in a {type(holder).__name__}. Name the field above it.")
    else:
        for item, each in zip(holder, value, strict=True):
            if each is not None:
                _scatter(item, path, each)


def _mistake(path: object) -> str | None:
    rule = "A field is name, source, session, labels.… or data.…"
    if not isinstance(path, str) or not all(path.split(".")):
        return rule
    root, dot, rest = path.partition(".")
    if root not in ROOTS:
        near = get_close_matches(root, ROOTS, n=1, cutoff=0.7)
        meant = f"{near[0]}{dot}{rest}" if near else f"data.{path}"
        return f"Did you mean {meant!r}? {rule}"
    if rest and root not in _NESTED_ROOTS:
        return f"{root} has no parts. Did you mean {root!r} or {'data.' + path!r}?"
    if path == "labels":
        return "Name one label, such as 'labels.team'."
    return None


def missing_field(event: Event, field: Field, kinds: tuple[str, ...]) -> str | None:
    """Why to stop an event that lacks the field, if its kind calls for one."""
    if (kind := event.data.get("kind")) not in kinds:
        return None
    return f"This {kind} call has no {field} to judge. Have the adapter say which argument holds it."


def leaves(value: Any, *, with_keys: bool = False) -> Iterator[tuple[str, str, Mapping[Any, Any]]]:
    """Each value at any depth, as text, with the key above it and the mapping that it is in."""
    waiting: list[tuple[Any, str, Mapping[Any, Any]]] = [(value, "", {})]
    seen: set[int] = set()
    while waiting:
        value, key, holder = waiting.pop()
        if isinstance(value, str):
            yield value, key, holder
        elif isinstance(value, (dict, list, tuple, set, frozenset, Mapping)):
            if id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, (dict, Mapping)):
                for name, item in reversed([*value.items()]):
                    waiting.append((item, str(name), value))
                    if with_keys:
                        waiting.append((str(name), AS_A_KEY, value))
            else:
                waiting += [(item, key, holder) for item in reversed([*value])]
        elif isinstance(value, (bytes, bytearray)):
            yield value.decode(errors="replace"), key, holder
        elif value is not None and not isinstance(value, bool):
            yield str(value), key, holder
