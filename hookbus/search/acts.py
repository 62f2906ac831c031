"""Searches the record of acts, with the filters of results."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator
from itertools import product
from time import monotonic
from typing import Any, NamedTuple

from hookbus.bus.acts import latest_acts
from hookbus.bus.bus import Bus
from hookbus.bus.policies import POLICY_ACTION
from hookbus.chain.result import Result
from hookbus.search.filters import Filters, Matcher
from hookbus.text.globs import compile_glob

_PAGE = 200
_OF_THE_CALL = ("name", "session", "trace_id", "batch_id")
_LISTED = {"id": "ids", "source": "sources", "blocked_by": "hooks", "review_id": "review_ids"}
_STATUSES = {"reviews approve": "allowed", "reviews reject": "blocked"}

Act = dict[str, Any]  # id, at, actor, action, details


class FoundActs(NamedTuple):
    acts: list[Act]
    before: str | None  # where to go on from; None if nothing is left


class ActMatcher:
    """An act meets the filters if a call that it was about does. `decided_by` stands for its actor."""

    def __init__(self, filters: Filters, mask_key: Callable[[], bytes], action: str | None = None) -> None:
        self.filters, self._calls = filters, Matcher(filters, mask_key)
        self._action = compile_glob(action or "*")

    def passes(self, act: Act) -> bool:
        return bool(self._action(act["action"])) and any(map(self._calls.passes, self._as_results(act)))

    def _as_results(self, act: Act) -> Iterator[Result]:
        details, filters = act["details"], self.filters
        call = Result.from_dict(
            {name: details.get(name) or "" for name in _OF_THE_CALL}
            | {
                "id": act["id"],
                "status": _STATUSES.get(act["action"]),
                "blocked": False,
                "labels": details.get("labels") or {},
                "decided_by": act["actor"],
                "policy": details.get("digest") if act["action"] == POLICY_ACTION else None,
                "data": {"tool": details.get("tool"), "act": [act["actor"], act["action"], details]},
                "position": act["id"],
            }
        )
        # A bulk act lists many of each, which matters only to a filter that asks for one.
        asked: dict[str, list[Any]] = {
            name: [getattr(call, name), details.get(name) or "", *details.get(plural, ())]
            for name, plural in _LISTED.items()
            if getattr(filters, name)
        }
        if filters.labels:
            asked["labels"] = [
                call.labels,
                *(each for each in details.get("label_sets", ()) if isinstance(each, dict)),
            ]
        if filters.tool:
            asked["data"] = [call.data, *(call.data | {"tool": tool} for tool in details.get("tools", ()))]
        for values in product(*asked.values()):
            yield dataclasses.replace(call, **dict(zip(asked, values, strict=True)))


def find_acts(
    bus: Bus, matcher: ActMatcher, limit: int, seconds: float, before: str | None = None
) -> FoundActs:
    """Newest first: up to `limit` acts, or those that it has when the time is up."""
    until, found = monotonic() + seconds, list[Act]()
    while page := latest_acts(bus, _PAGE, before):
        for act in page:
            if act["at"] < (matcher.filters.since or 0):
                return FoundActs(found, None)
            if matcher.passes(act):
                if len(found) == limit:
                    return FoundActs(found, before)
                found.append(act)
            before = act["id"]
        if monotonic() > until:
            return FoundActs(found, before)
    return FoundActs(found, None)
