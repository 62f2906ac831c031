"""Which webhook hears of what: a team of the reviews that it may decide, and the general one of the rest."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hookbus.bus.keys import quoted
from hookbus.bus.reviews import Review
from hookbus.errors import ConfigError
from hookbus.handlers.conditions.reviewers import hooks_naming
from hookbus.monitoring.alert_ledger import DEAD_LETTERS, REVIEWS
from hookbus.webhooks import Endpoint

_TEAM = re.compile(r"(?P<who>[^=,]+=[^=,]+(?:,[^=,]+=[^=,]+)*?)=(?P<url>https?://.*)")


class Route(NamedTuple):
    outbox: str
    kind: str
    endpoint: Endpoint
    is_wanted: Callable[[Review], bool] | None = None  # None wants all


class _Team(NamedTuple):
    """It stands for a reviewer's token with this name and these labels."""

    who: str
    url: str
    name: str | None
    labels: dict[str, str]

    @classmethod
    def read(cls, text: str) -> _Team:
        if not (found := _TEAM.fullmatch(text)):  # the text is not shown, as a URL can be a secret
            raise ConfigError("--alert-team takes a label and a URL: team=finance=https://example.com/hook.")
        pairs = dict(pair.split("=") for pair in found["who"].split(","))
        name = pairs.pop("source", None)
        labels = {key.removeprefix("labels."): value for key, value in pairs.items()}
        return cls(found["who"], found["url"], name, labels)

    def is_asked(self, review: Review) -> bool:
        return bool(hooks_naming(review.reviewers, self.name, self.labels))


def make_routes(general_url: str | None, of_teams: Sequence[str], secret: bytes | None) -> list[Route]:
    teams = [*map(_Team.read, of_teams)]
    if len({team.who for team in teams}) < len(teams):
        raise ConfigError("--alert-team names one team twice. Give each team one URL.")

    def needs_others(review: Review) -> bool:
        told = {hook for team in teams for hook in hooks_naming(review.reviewers, team.name, team.labels)}
        return not told or told != review.reviewers.keys()

    routes = [
        Route(f"{REVIEWS}:{quoted(team.who)}", REVIEWS, _endpoint(team.url, secret, "team's "), team.is_asked)
        for team in teams
    ]
    if general_url:
        general = _endpoint(general_url, secret, "")
        routes.append(Route(REVIEWS, REVIEWS, general, needs_others if teams else None))
        routes.append(Route(DEAD_LETTERS, DEAD_LETTERS, general))
    return routes


def _endpoint(url: str, secret: bytes | None, whose: str) -> Endpoint:
    try:
        return Endpoint(url, secret)
    except ConfigError as error:
        raise ConfigError(f"--alert-{whose}{error}") from None
