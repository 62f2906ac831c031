"""The policy: its hooks and their stops, its files and exceptions, and its past versions."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import Response

from hookbus.bus.fleet import PolicyInForce, live_workers, policy_in_force
from hookbus.bus.policies import TOOLS_HANDLER, PolicyVersion, policy_versions, read_version
from hookbus.bus.reviews import decision_counts
from hookbus.chain.result import Result
from hookbus.gateway.console.overview import WINDOWS, window_of
from hookbus.gateway.console.reviews import review_states
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.gateway.responses import HttpError
from hookbus.monitoring.metrics import HandlerCounts, read_recent
from hookbus.search.filters import Filters
from hookbus.search.results import find

pages = Pages()

_STOPS = ("blocked", "review", "shadowed")
_MOST_STOPS, _MOST_REASONS, _SEARCH_SECONDS = 2000, 50, 1.0
_ENOUGH_DECISIONS, _MOSTLY = 5, 0.8
# What differs between two stops for one reason: a quoted path, a masked value, or a word with a digit.
_PARTICULARS = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)|\[\w+:\w+\]|(?<!\w)[^\W\d]*\d\w*(?:[.,]\d+)*")


class Decisions(Counter[str]):
    """Reviews, by their state."""

    @property
    def decided(self) -> int:
        return self["approved"] + self["rejected"]

    @property
    def is_mostly_approved(self) -> bool:
        return self.decided >= _ENOUGH_DECISIONS and self["approved"] >= self.decided * _MOSTLY


@dataclass
class StopReason:
    text: str
    latest: Result
    stops: int = 0
    review_ids: set[str] = field(default_factory=set)
    decisions: Decisions = field(default_factory=Decisions)


@pages.add("GET", "/console/hooks")
def hooks(visit: Visit) -> Response:
    window, policy, decisions = window_of(visit), _in_force(visit), decision_counts(visit.bus)
    period = read_recent(visit.bus, window.minutes)
    counts, running = period.counts.handlers, _running(policy)
    names = [*running, *sorted(counts.keys() - running.keys() - {TOOLS_HANDLER})]
    rows = [
        (name, running.get(name), counts.get(name, HandlerCounts()), Decisions(decisions.get(name, ())))
        for name in names
    ]
    return visit.page(
        "hooks.html", rows=rows, policy=policy, since=period.start, windows=WINDOWS, window=window
    )


@pages.add("GET", "/console/hook")
def one_hook(visit: Visit) -> Response:
    """The name is in the query, as a team's hooks have a slash in theirs."""
    if (name := visit.query.get("name")) is None:
        raise HttpError(400, "Name a hook, or open it from Hooks.")
    window, policy = window_of(visit), _in_force(visit)
    since = read_recent(visit.bus, window.minutes).start
    found = find(visit.bus, Filters(hook=name, outcome=_STOPS, since=since), _MOST_STOPS, _SEARCH_SECONDS)
    reasons = _by_reason(name, found.results, review_states(visit.bus, found.results))
    return visit.page(
        "hook.html",
        name=name,
        hook=_running(policy).get(name),
        exceptions=[each for each in policy.exceptions if each["hook"] == name] if policy else [],
        found=found,
        reasons=reasons[:_MOST_REASONS],
        other_stops=sum(each.stops for each in reasons[_MOST_REASONS:]),
        since=since,
        windows=WINDOWS,
        window=window,
    )


@pages.add("GET", "/console/policy")
def policy_page(visit: Visit) -> Response:
    return visit.page("policy.html", policy=_in_force(visit), versions=policy_versions(visit.bus))


@pages.add("GET", "/console/policy/{key}")
def one_version(visit: Visit, key: str) -> Response:
    """By its digest, as a result has it; or by its act's id, since a policy can come back."""
    versions = policy_versions(visit.bus)
    for version, earlier in zip(versions, [*versions[1:], None], strict=False):
        if key in (version.digest, version.act_id) and (details := read_version(visit.bus, version)):
            texts, before = _texts(visit, version), _texts(visit, earlier) if earlier else {}
            return visit.page(
                "policy_version.html", version=version, details=details, texts=texts, before=before
            )
    raise HttpError(404, "The bus no longer has this version. `hookbus acts --archive` may.")


def _in_force(visit: Visit) -> PolicyInForce | None:
    return policy_in_force([worker for worker in live_workers(visit.bus) if worker.state == "serving"])


def _running(policy: PolicyInForce | None) -> dict[str, dict[str, Any]]:
    return {
        each["name"]: each for each in (policy.handlers if policy else ()) if each["name"] != TOOLS_HANDLER
    }


def _texts(visit: Visit, version: PolicyVersion) -> dict[str, str]:
    files = (read_version(visit.bus, version) or {}).get("files", ())
    return {each.get("name", ""): each.get("text", "") for each in files if isinstance(each, dict)}


def _by_reason(hook: str, stops: list[Result], states: dict[str, str]) -> list[StopReason]:
    """The most frequent first. A review counts once, however often its call was made."""
    reasons: dict[str, StopReason] = {}
    for stop in stops:
        text = stop.notes.get(hook) or (stop.reason if stop.blocked_by == hook else None) or ""
        reason = reasons.setdefault(_PARTICULARS.sub("", text), StopReason(text, stop))
        reason.stops += not (stop.review == "approved" and stop.status == "allowed")
        was_asked = (hook, "review") in (step[:2] for step in stop.steps)
        if was_asked and stop.review_id and stop.review_id not in reason.review_ids:
            reason.review_ids.add(stop.review_id)
            reason.decisions[states.get(stop.review_id) or str(stop.review)] += 1
    return sorted(reasons.values(), key=lambda each: -each.stops)
