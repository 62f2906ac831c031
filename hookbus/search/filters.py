"""Which results somebody wants to see."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args
from urllib.parse import quote, unquote

from msgpack import packb, unpackb

from hookbus.bus.result_index import ID_FIELDS, ID_START, Wish, fact, is_made_id, rough_text, word_clues
from hookbus.chain.result import Result, Status, StepOutcome
from hookbus.errors import ConfigError
from hookbus.masking.masker import Masker
from hookbus.text.globs import compile_glob, is_glob

_INDEXED = ("source", "session", "trace_id", "batch_id", "blocked_by")
_EXACT = (*_INDEXED, "review_id", "policy")
_TIMES = ("since", "until")
_PLAIN = ("id", "name", "tool", *_EXACT, "decided_by", "shadowed_by", "hook", "text", *_TIMES)
_CHOICES = {"status": get_args(Status), "outcome": get_args(StepOutcome)}
_SECONDS = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[+-]?[0-9]+)?")
_END_OF_TIME = 1e12
_BETWEEN_WORDS = re.compile(r"""(?:[\s"'{},]|:(?=\s))+""")  # as in `{"amount": 150}`

TERMS = (
    f"Each is FIELD=VALUE, with status, outcome, labels.KEY, {', '.join(_PLAIN)} as the field, "
    "or shadowed=true. Times are in seconds since 1970."
)


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A result must meet all that are set. A value that records mask is found by its tag."""

    id: str | None = None  # whole; of an id that hookbus made, 8 or more characters from its start
    status: tuple[str, ...] = ()  # any of these
    name: str | None = None  # a name or a glob
    tool: str | None = None  # likewise
    source: str | None = None
    session: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    trace_id: str | None = None
    batch_id: str | None = None
    blocked_by: str | None = None
    review_id: str | None = None
    decided_by: str | None = None  # a token's name, an account, or "ACCOUNT on MACHINE"
    policy: str | None = None  # its digest
    shadowed: bool = False  # a hook in shadow would have stopped it
    shadowed_by: str | None = None  # this one would have
    hook: str | None = None  # it ran
    outcome: tuple[str, ...] = ()  # any of these was how a step ended: that of `hook`, if it is set
    since: float | None = None  # when it was recorded, in seconds on the server's clock
    until: float | None = None
    text: str | None = None  # each of its words is somewhere in the result, in any case

    def to_terms(self) -> list[str]:
        """As `FIELD=VALUE` texts, which a URL's query can hold."""
        terms = [f"labels.{quote(key)}={value}" for key, value in self.labels.items()]
        terms += (f"status={status}" for status in self.status)
        terms += (f"outcome={outcome}" for outcome in self.outcome)
        terms += ["shadowed=true"] * self.shadowed
        return terms + [f"{name}={value}" for name in _PLAIN if (value := getattr(self, name)) is not None]

    @classmethod
    def from_terms(cls, terms: Iterable[str] | None) -> Filters:
        given: dict[str, Any] = {"labels": {}, "status": (), "outcome": ()}
        for term in terms or ():
            name, equals, value = term.partition("=")
            if equals and name.startswith("labels."):
                given["labels"][unquote(name.removeprefix("labels."))] = value
            elif value in _CHOICES.get(name, ()):
                given[name] += (value,)
            elif term == "shadowed=true":
                given["shadowed"] = True
            elif name in _TIMES and _SECONDS.fullmatch(value):
                given[name] = float(value)
            elif equals and name in _PLAIN and name not in _TIMES:
                given[name] = value
            else:
                raise ConfigError(f"{term[:80]!r} is not a filter. {TERMS}")
        return cls(**given)


class Matcher:
    """Filters, made ready for many results.

    A search narrows in four stages, cheapest first: the range of entries, `wishes` for the index, `may_pass`
    for a packed entry, and `passes`. The first three may keep too much, but never drop a match.
    `mask_key` is called only if a filter holds something that records mask.
    """

    def __init__(self, filters: Filters, mask_key: Callable[[], bytes]) -> None:
        self.filters, self._mask_key = filters, mask_key
        self._exact = {name: {value} for name in _EXACT if (value := getattr(filters, name)) is not None}
        if filters.session:
            self._exact["session"] = self._forms(filters.session, "session")
        self._labels = [
            (self._forms(key, "text"), self._forms(value, f"labels.{key}"))
            for key, value in filters.labels.items()
        ]
        self._texts = [_words_of(text) for text in self._forms(filters.text, "text")] if filters.text else []
        self._clues = [[word.decode() for _, word in word_clues(" ".join(words))] for words in self._texts]
        text = (filters.text or "").strip().casefold()
        self._id_start = text if _may_start_an_id(text) else None
        self._name = None if filters.name is None else compile_glob(filters.name)
        self._tool = None if filters.tool is None else compile_glob(filters.tool)
        self._statuses = {status.encode() for status in filters.status}
        hook = b"" if filters.hook is None else packb(filters.hook, unicode_errors="surrogatepass")
        self._steps = [hook + packb(outcome) for outcome in filters.outcome]  # as they stand in a record

        self.needles = [text.encode(errors="surrogatepass") for text in self._needles() if text]
        self.first_entry = _milliseconds(filters.since or 0) << 64
        until = _END_OF_TIME if filters.until is None else filters.until
        self.last_entry = (_milliseconds(until) + 1 << 64) - 1
        self.wishes = [*self._wishes()]

    def may_pass(self, entry: Mapping[bytes, bytes]) -> bool:
        if self._statuses and entry[b"status"] not in self._statuses:
            return False
        packed = entry[b"result"]
        for needle in self.needles:
            if needle not in packed:
                return False
        if self._steps and not any(step in packed for step in self._steps):
            return False
        if not self._texts or (self._id_start and self._id_start.encode() in packed):
            return True
        rough = rough_text(unpackb(packed)).casefold()
        return any(all(word in rough for word in words) for words in self._clues)

    def passes(self, result: Result) -> bool:
        filters, milliseconds = self.filters, int((result.position or "0").partition("-")[0])
        return (
            self.first_entry <= milliseconds << 64 <= self.last_entry
            and (filters.id is None or _is_id_of(filters.id, result))
            and (not filters.status or result.status in filters.status)
            and all(getattr(result, name) in values for name, values in self._exact.items())
            and all(any(result.labels.get(key) in values for key in keys) for keys, values in self._labels)
            and (filters.decided_by is None or _is_by(filters.decided_by, result.decided_by or ""))
            and (self._name is None or bool(self._name(result.name)))
            and (self._tool is None or bool((tool := tool_of(result)) and self._tool(tool)))
            and (bool(result.shadowed) or not filters.shadowed)
            and (filters.shadowed_by is None or filters.shadowed_by in result.shadowed)
            and ((filters.hook is None and not filters.outcome) or self._has_step(result))
            and (not self._texts or self._holds_text(result))
        )

    def _has_step(self, result: Result) -> bool:
        hook, outcomes = self.filters.hook, self.filters.outcome
        return any(
            hook in (None, name) and outcome in (outcomes or (outcome,)) for name, outcome, _ in result.steps
        )

    def _forms(self, value: str, place: str) -> set[str]:
        """The value as it was given, and as a record would have it."""
        if Masker(b"").value(value, place) == value:
            return {value}
        return {value, Masker(self._mask_key()).value(value, place)}

    def _needles(self) -> Iterator[str | None]:
        """Texts that stand in every record that passes."""
        filters = self.filters
        for forms in (*self._exact.values(), *(each for label in self._labels for each in label)):
            yield from forms if len(forms) == 1 else ()
        yield from re.split(r"[*?]", f"{filters.name or ''}*{filters.tool or ''}")
        yield from (
            filters.id,
            filters.hook,
            filters.decided_by,
            filters.shadowed_by,
            "shadowed" * filters.shadowed,
        )

    def _wishes(self) -> Iterator[Wish]:
        filters = self.filters
        for name in self._exact.keys() & _INDEXED:
            yield [[fact(name, value)] for value in self._exact[name]]
        if filters.id is not None:
            yield [[fact("id", filters.id)], [fact("start", filters.id[:ID_START])]]
        if filters.status:
            yield [[fact("status", status)] for status in filters.status]
        if filters.name is not None:
            yield [_glob_clues(filters.name) if is_glob(filters.name) else [fact("name", filters.name)]]
        if filters.tool is not None:
            yield [_glob_clues(filters.tool)]
        for _, values in self._labels:
            yield [*map(word_clues, values)]
        if filters.shadowed:
            yield [[fact("shadowed", True)]]
        if filters.shadowed_by is not None:
            yield [[fact("shadowed_by", filters.shadowed_by)]]
        if filters.hook and filters.outcome and "passed" not in filters.outcome:
            # Such a hook is in `blocked_by` or the notes, unless the worker overruled the chain.
            yield [word_clues(filters.hook), [fact("status", "expired")], [fact("status", "failed")]]
        if self._texts:
            as_id = [[fact("start", self._id_start[:ID_START])]] if self._id_start else []
            yield [*(word_clues(" ".join(words)) for words in self._texts), *as_id]

    def _holds_text(self, result: Result) -> bool:
        ids = [value for name in ID_FIELDS if (value := getattr(result, name))]
        if self._id_start and any(each.startswith(self._id_start) for each in ids):
            return True
        parts = [
            *(result.name, result.source, result.session, result.blocked_by, result.reason, result.error),
            *(result.notes, result.labels, result.shadowed, result.data, result.original),
            *(each for each in ids if not is_made_id(each)),
        ]
        whole = "\n".join(_texts_in(parts)).casefold()
        return any(all(word in whole for word in words) for words in self._texts)


def tool_of(result: Result) -> str | None:
    return tool if isinstance(tool := result.data.get("tool"), str) else None


def _words_of(text: str) -> list[str]:
    text = text.casefold()
    return [word for word in _BETWEEN_WORDS.split(text) if word] or [text]


def _glob_clues(glob: str) -> list[tuple[str, bytes]]:
    return word_clues(re.sub(r"[*?]", " ", glob))


def _milliseconds(seconds: float) -> int:
    return int(min(max(seconds, 0), _END_OF_TIME) * 1000)


def _may_start_an_id(text: str) -> bool:
    return len(text) >= ID_START and bool(is_made_id(text.ljust(32, "0")))


def _is_id_of(text: str, result: Result) -> bool:
    is_start = len(text) >= ID_START and result.id.startswith(text) and is_made_id(result.id)
    return result.id == text or bool(is_start)


def _is_by(who: str, actor: str) -> bool:
    """A review that several teams approved names them all."""
    return any(each == who or each.startswith(f"{who} on ") for each in (actor, *actor.split(", ")))


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif value is not None:
        yield str(value)
