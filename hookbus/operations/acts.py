"""Searching the record of admin acts."""

from __future__ import annotations

from typing import Annotated

from hookbus.bus.bus import Bus
from hookbus.operations.operation import About, Actor, Answer, Limit, about_text, operation
from hookbus.operations.results import SEARCH_SECONDS, Where
from hookbus.search.acts import ActMatcher, find_acts
from hookbus.search.filters import Filters

ACT_ID = r"^[1-9][0-9]{0,14}-[0-9]{1,15}$"
Before = Annotated[str | None, About("Only those before the act with this id.", pattern=ACT_ID)]
Action = Annotated[str | None, about_text("A name such as `reviews approve`, or a glob.")]


@operation("GET", "/api/acts", "auditor")
def list_acts(
    bus: Bus,
    actor: Actor,
    *,
    limit: Limit = 100,
    before: Before = None,
    where: Where = None,
    action: Action = None,
) -> Answer:
    """List who approved, froze, registered, revoked or dropped what, newest first.

    An act meets the filters if a call that it was about does, and `decided_by` stands for its actor.
    A page may be short or empty. The search is over when `before` is null.
    """
    matcher = ActMatcher(Filters.from_terms(where), lambda: bus.mask_key, action)
    return find_acts(bus, matcher, limit, SEARCH_SECONDS, before)._asdict()
