"""Goes through a session's entries in order, to tell where a call's targets came from."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from hookbus.handlers.provenance.memory import Entry, digests_in
from hookbus.handlers.provenance.targets import Target


class Trace:
    def __init__(self, entries: list[Entry], targets: list[Target], digest: Callable[[bytes], int]) -> None:
        self._digests = {key: digest(key) for target in targets for key in target.all_keys()}
        wanted = set(self._digests.values()).union(
            *(digests_in(entry.chat + entry.site) for entry in entries)
        )
        self._messages: list[set[int]] = []
        self._trusted: set[int] = set()
        self._results: list[tuple[Entry, set[int]]] = []
        self._first_result: dict[int, int] = {}  # by key, the first of `_results` that has it
        self._used_after: dict[int, int] = {}  # by key, how many results came before the agent used it
        for entry in entries:
            self._read(entry, wanted)

    def _read(self, entry: Entry, wanted: set[int]) -> None:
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

    def is_trusted(self, target: Target) -> bool:
        if not self._trusted.isdisjoint(self._of(target.same_as + target.trusted_by)):
            return True
        return self._was_said(self._of(target.words + target.pairs)) or self._was_looked_up(target)

    def _was_looked_up(self, target: Target) -> bool:
        use, keys = target.use, self._of(target.same_as)
        sources = (entry for entry, found in self._results if not keys.isdisjoint(found))
        if use.opens or (use.mentions and not keys.isdisjoint(self._used_after)):
            return any(self._was_said({*digests_in(entry.chat)}) for entry in sources)
        sites = ({*digests_in(entry.site)} for entry in sources)
        return self._was_said(self._of(use.request)) and any(
            self._of(use.owner) <= site and self._was_said(site) for site in sites
        )

    def origin(self, target: Target) -> Entry | None:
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
