"""Which hooks read something that a record has masked or cut, and so may have answered otherwise."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from hookbus.chain.event import Event
from hookbus.chain.matchers import BaseMatcher
from hookbus.handlers import BUILT_INS
from hookbus.handlers.conditions.matching import compile_matcher
from hookbus.handlers.toolkit.fields import Field
from hookbus.masking.kinds import TAG
from hookbus.masking.masker import CUT

if TYPE_CHECKING:
    from hookbus.policy.hooks import Hook
    from hookbus.policy.policy import Policy
    from hookbus.policy.policy_file import PolicyFile

FieldPath = tuple[str, ...]  # a field, without its positions in lists

_TAG, _CUT = re.compile(TAG.pattern.decode()), re.compile(CUT)
# In a condition, a name before a bracket is a method and no part of the field.
_MENTION = re.compile(r"\b(?:data|labels|session)\b(?:\.\w++(?!\s*\())*")
_EVERYTHING: frozenset[FieldPath] = frozenset({()})
_WATCHING = ("require", "forbid", "after")
_DECIDING = ("field", "cost", "addresses", "values")
_DISK = ("data.cwd", "data.home", "data.facts")
_ALSO_READ = {"shell": _DISK, "paths": ("data.command", *_DISK)}
_ALSO_WATCHED = {"provenance": ("data.content", "data.result"), "budget": ("data.model", "data.usage")}


class _Reads(NamedTuple):
    events: BaseMatcher
    to_match: frozenset[FieldPath]
    to_decide: frozenset[FieldPath]
    to_watch: frozenset[FieldPath]


class BlindSpots:
    """When unsure it says that a hook is affected: users' own code is taken to read everything."""

    def __init__(self, policy: Policy | None) -> None:
        """`policy` is None for HOOKS in Python."""
        hooks = ((hook, file) for file in (policy.files if policy else ()) for hook in file.hooks)
        self._reads = {hook.keys["name"]: _reads_of(hook, file) for hook, file in hooks} if policy else None

    def doubted(
        self, event: Event, hidden: set[FieldPath], reached: Iterable[str], ran: set[str]
    ) -> list[str]:
        """`reached` are the hooks for this event's name, as far as its chain got."""
        if self._reads is None:
            return list(reached)
        reached = set(reached)
        return [
            name
            for name, reads in self._reads.items()
            if _overlap(hidden, reads.to_watch)
            or (name in ran and _overlap(hidden, reads.to_decide))
            or (name in reached and reads.events.match(event) and _overlap(hidden, reads.to_match))
        ]


def hidden_fields(event: Event, is_truncated: bool, dropped: Iterable[str]) -> set[FieldPath]:
    """The fields that hold a tag or the mark of a cut, and those of the `dropped` that it lacks."""
    fields = {"data": event.data, "labels": event.labels, "session": event.session}
    hidden = set(_holding(_TAG, fields, ())) if _TAG.search(repr(fields)) else set()
    if is_truncated:  # in bytes that became base64, the mark cannot be seen
        hidden |= set(_holding(_CUT, event.data, ("data",))) or {("data",)}
    return hidden | {_path(field) for field in dropped if Field(field).get(event) is None}


def _holding(sign: re.Pattern[str], value: Any, path: FieldPath) -> Iterator[FieldPath]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from [path] if sign.search(str(key)) else _holding(sign, item, path + _path(str(key)))
    elif isinstance(value, list):
        for item in value:
            yield from _holding(sign, item, path)
    elif sign.search(str(value)):
        yield path


def _reads_of(hook: Hook, file: PolicyFile) -> _Reads:
    assert hook.use is not None
    events = compile_matcher(hook.keys["event"])
    excepted = [each.match for each in file.exceptions if each.hook == hook.keys["name"]]
    to_match = _fields_in(hook.conditions).union(*(map(_path, each) for each in file.scopes + excepted))
    if hook.use.name not in BUILT_INS:
        return _Reads(events, to_match, _EVERYTHING, frozenset())
    parameters = inspect.signature(hook.use.target).parameters
    options = {name: each.default for name, each in parameters.items()} | hook.options
    # Elsewhere `by` only keeps counts apart, and equal values have equal tags.
    deciding = (*_DECIDING, "by") if hook.use.name == "permission" else _DECIDING
    named = [*_listed(options.get(name) for name in deciding), *_ALSO_READ.get(hook.use.name, ())]
    watched = [_fields_in(options[name]) for name in _WATCHING if options.get(name)]
    to_watch = frozenset(map(_path, _ALSO_WATCHED.get(hook.use.name, ()))).union(*watched)
    return _Reads(events, to_match, frozenset(map(_path, named)), to_watch)


def _fields_in(conditions: Mapping[str, Any]) -> frozenset[FieldPath]:
    named = [*(conditions.get("match") or ()), *(conditions.get("unless") or ())]
    return frozenset(map(_path, named + _MENTION.findall(str(conditions.get("when", "")))))


def _listed(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
        yield from [value] if isinstance(value, str) else value if isinstance(value, list) else ()


def _path(field: str) -> FieldPath:
    return tuple(name for name in field.split(".") if not name.isdigit())


def _overlap(hidden: set[FieldPath], read: frozenset[FieldPath]) -> bool:
    return any(one[: len(other)] == other[: len(one)] for one in hidden for other in read)
