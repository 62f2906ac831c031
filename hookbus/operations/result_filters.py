"""Which results somebody wants to see."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time
from hookbus.chain.globs import compile_glob
from hookbus.chain.result import Result
from hookbus.masking.masker import Masker

_EXACT = ("id", "source", "session", "trace_id", "batch_id", "blocked_by")


@dataclass(frozen=True, kw_only=True)
class Filters:
    """A result must meet all that are set. A session or text that records mask is found by its tag."""

    id: str | None = None
    status: tuple[str, ...] = ()  # any of these
    name: str | None = None  # a name or a glob
    source: str | None = None
    session: str | None = None
    trace_id: str | None = None
    batch_id: str | None = None
    blocked_by: str | None = None
    shadowed: bool = False  # a hook in shadow would have stopped it
    since: float | None = None  # when it was recorded, in seconds on the server's clock
    until: float | None = None
    text: str | None = None  # anywhere in the result, in any case


class Sieve:
    """Filters, made ready for many results."""

    def __init__(self, filters: Filters, bus: Bus) -> None:
        self._filters = filters
        self._exact = {name: {value} for name in _EXACT if (value := getattr(filters, name)) is not None}
        self._texts: set[str] = set()
        if filters.session:
            self._exact["session"].add(Masker(bus.mask_key).value(filters.session, "session"))
        if filters.text:
            self._texts = {filters.text.casefold(), Masker(bus.mask_key).text(filters.text).casefold()}
        self._name = None if filters.name is None else compile_glob(filters.name)
        self._statuses = {status.encode() for status in filters.status}
        self._needles = [
            text.encode(errors="surrogatepass")
            for values in self._exact.values()
            for text in values
            if len(values) == 1
        ]
        self._needles += [b"shadowed"] * filters.shadowed
        self.first_id = f"{max(int((filters.since or 0) * 1000), 0)}-0"

    def no_later(self, bound: str) -> str:
        """The upper bound of a range of entries, brought forward to `until`."""
        until = self._filters.until
        if until is None or entry_time(bound.removeprefix("(")) <= until:
            return bound
        return str(max(int(until * 1000), 0))

    def may_pass(self, entry: Mapping[bytes, bytes]) -> bool:
        """A quick look at an entry as it is stored. Never a false no."""
        if self._statuses and entry[b"status"] not in self._statuses:
            return False
        return all(needle in entry[b"result"] for needle in self._needles)

    def passes(self, result: Result) -> bool:
        filters, recorded_ms = self._filters, round(entry_time(result.position or "0") * 1000)
        return (
            all(getattr(result, name) in values for name, values in self._exact.items())
            and (self._name is None or bool(self._name(result.name)))
            and (bool(result.shadowed) or not filters.shadowed)
            and (filters.since is None or recorded_ms >= int(filters.since * 1000))
            and (filters.until is None or recorded_ms <= int(filters.until * 1000))
            and (not self._texts or self._holds_text(result))
        )

    def _holds_text(self, result: Result) -> bool:
        own = [result.name, result.reason, result.error, result.notes, result.labels, result.shadowed]
        parts = [*own, *(getattr(result, name) for name in _EXACT), result.data, result.original]
        whole = "\n".join(_texts_in(parts)).casefold()
        return any(text in whole for text in self._texts)


def _texts_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from _texts_in(item)
    elif value is not None:
        yield str(value)
