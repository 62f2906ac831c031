"""Every route of the console."""

from hookbus.gateway.console import assets, dead_letters, fleet, freezes, overview, results, reviews, sign_in

routes = (
    *assets.routes,
    *sign_in.pages,
    *results.pages,
    *reviews.pages,
    *dead_letters.pages,
    *freezes.pages,
    *fleet.pages,
    *overview.pages,  # last, as it answers for the pages that do not exist
)
