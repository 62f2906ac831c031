"""The names of agents, for forms to suggest and to check. A bus keeps no list of them."""

from __future__ import annotations

from difflib import get_close_matches

from hookbus.access.tokens import list_tokens
from hookbus.bus.bus import Bus
from hookbus.bus.usage import read_usage
from hookbus.search.results import Filters, find

_RESULTS, _SEARCH_SECONDS = 200, 0.3
_MOST_NAMES, _MOST_SUGGESTED = 1000, 5


def known_agents(bus: Bus) -> list[str]:
    """Those that were active lately, or have a token."""
    names = [result.source for result in find(bus, Filters(), _RESULTS, _SEARCH_SECONDS).results]
    names += (each.source for each in read_usage(bus).sources)
    names += (token.name for token in list_tokens(bus) if token.role == "agent")
    return sorted([*dict.fromkeys(filter(None, names))][:_MOST_NAMES])


def is_known(bus: Bus, name: str) -> bool:
    has_results = bool(find(bus, Filters(source=name), 1, _SEARCH_SECONDS).results)
    return has_results or any(token.name == name for token in list_tokens(bus))


def names_like(text: str, names: list[str]) -> list[str]:
    """Those that hold the text in any case; or else those that it may be a slip for."""
    text = text.strip().casefold()
    holding = [name for name in names if text in name.casefold()]
    return holding[:_MOST_SUGGESTED] or get_close_matches(text, names, _MOST_SUGGESTED, cutoff=0.75)
