"""Every route of the console."""

from hookbus.gateway.console import (
    agents,
    assets,
    dead_letters,
    fleet,
    freezes,
    overview,
    policy,
    results,
    reviews,
    sign_in,
)

routes = (
    *assets.routes,
    *sign_in.pages,
    *results.pages,
    *reviews.pages,
    *dead_letters.pages,
    *freezes.pages,
    *agents.pages,
    *policy.pages,
    *fleet.pages,
    *overview.pages,  # last, as it answers for the pages that do not exist
)
