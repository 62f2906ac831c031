"""Each agent's last call, share of the load, spending and stops; and agents' names, for forms."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from difflib import get_close_matches
from time import monotonic

from starlette.responses import Response

from hookbus.access.activity import Heard, last_heard
from hookbus.access.tokens import Token, list_tokens
from hookbus.bus.bus import Bus
from hookbus.bus.records import entry_time
from hookbus.bus.reviews import is_decision
from hookbus.bus.usage import SourceUsage, read_usage
from hookbus.chain.result import Result
from hookbus.gateway.console.fleet import warnings
from hookbus.gateway.console.visits import Pages, Visit
from hookbus.handlers.budget import Spending
from hookbus.monitoring.status import Status, read_status
from hookbus.search.filters import Filters
from hookbus.search.results import find

pages = Pages()

_ROWS = 100
_RESULTS, _STOPS, _SEARCH_SECONDS = 500, 2000, 0.3
_STOPS_SECONDS = 3600
_RESULTS_FOR_NAMES, _MOST_NAMES, _MOST_SUGGESTED = 200, 1000, 5
_STOPPED = ("blocked", "pending", "failed", "expired")
_ABOUT_AGENTS = ("noisy_agent", "spending_unknown", "token_expiring")


@dataclass
class Agent:
    name: str  # empty for the events that have no source
    last_call: Result | None = None
    stops: Counter[str] = field(default_factory=Counter)  # by status
    usage: SourceUsage | None = None
    spending: list[Spending] = field(default_factory=list)
    token: Token | None = None  # its newest
    heard: Heard | None = None
    is_frozen: bool = False

    @property
    def active_at(self) -> float:
        called_at = entry_time(self.last_call.position or "0") if self.last_call else 0
        return max(called_at, self.heard.at if self.heard else 0)


class _Agents(dict[str, Agent]):
    def __missing__(self, name: str) -> Agent:
        return self.setdefault(name, Agent(name))


@pages.add("GET", "/console/agents")
def agents_page(visit: Visit) -> Response:
    bus, text = visit.bus, visit.query.get("text", "").strip()
    status = read_status(bus)
    agents = _from_status(bus, status)
    for name in (None, text) if text else (None,):
        for result in find(bus, Filters(source=name), 1 if name else _RESULTS, _SEARCH_SECONDS).results:
            if not is_decision(result):
                agent = agents[result.source or ""]
                agent.last_call = agent.last_call or result
    stops_since = _count_stops(bus, agents, int(visit.now - _STOPS_SECONDS))

    wanted = sorted((each for each in agents.values() if text.casefold() in each.name.casefold()), key=_rank)
    _find_last_calls(bus, wanted[:_ROWS])
    return visit.page(
        "agents.html",
        agents=sorted(wanted[:_ROWS], key=_rank),
        count=len(wanted),
        stops_since=stops_since,
        load_seconds=status.limits.remember,
        risks=[
            each for each in warnings(status) if each.code in _ABOUT_AGENTS or each.code.endswith("_full")
        ],
    )


def known_agents(bus: Bus) -> list[str]:
    """The bus keeps no list of agents. These were active lately, or have a token."""
    names = [result.source for result in find(bus, Filters(), _RESULTS_FOR_NAMES, _SEARCH_SECONDS).results]
    names += (each.source for each in read_usage(bus).sources)
    names += (token.name for token in list_tokens(bus) if token.role == "agent")
    return sorted([*dict.fromkeys(filter(None, names))][:_MOST_NAMES])


def is_known(bus: Bus, name: str) -> bool:
    has_results = bool(find(bus, Filters(source=name), 1, _SEARCH_SECONDS).results)
    return has_results or any(token.name == name for token in list_tokens(bus))


def names_like(text: str, names: list[str]) -> list[str]:
    """Those that hold the text in any case; or else those that it may be a misspelling of."""
    text = text.strip().casefold()
    holding = [name for name in names if text in name.casefold()]
    return holding[:_MOST_SUGGESTED] or get_close_matches(text, names, _MOST_SUGGESTED, cutoff=0.75)


def _from_status(bus: Bus, status: Status) -> _Agents:
    agents, heard = _Agents(), last_heard(bus)
    for token in (each for each in status.tokens if each.role == "agent"):
        agent = agents[token.name]
        agent.token = token
        if (latest := heard.get(token.digest)) and latest.at > agent.active_at:
            agent.heard = latest
    for usage in status.usage.sources:
        agents[usage.source].usage = usage
    for row in status.spending:
        agents[row.source].spending.append(row)
    for freeze in status.freezes:
        if freeze.source:
            agents[freeze.source].is_frozen = True
    return agents


def _count_stops(bus: Bus, agents: _Agents, since: float) -> float:
    """Returns since when it has counted, which is later than `since` if there were too many."""
    found = find(bus, Filters(status=_STOPPED, since=since), _STOPS, _SEARCH_SECONDS)
    for result in found.results:
        if not (is_decision(result) and result.status == "pending"):  # an approval's record is no stop
            agents[result.source or ""].stops[result.status] += 1
    return found.beyond.milliseconds / 1000 if found.beyond else since


def _find_last_calls(bus: Bus, agents: list[Agent]) -> None:
    """For those that have none among the latest results, while the time lasts."""
    until = monotonic() + _SEARCH_SECONDS
    for agent in agents:
        if agent.name and not agent.last_call and (left := until - monotonic()) > 0:
            found = find(bus, Filters(source=agent.name), 5, left).results
            agent.last_call = next((each for each in found if not is_decision(each)), None)


def _rank(agent: Agent) -> tuple[bool, bool, bool, str]:
    """What needs a look comes first. The rest go by name, so that rows stay put."""
    is_noisy = bool(agent.usage and agent.usage.is_noisy)
    return not is_noisy, not agent.is_frozen, not agent.active_at, agent.name.casefold()
