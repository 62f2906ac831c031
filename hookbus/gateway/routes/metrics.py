"""The route that Prometheus scrapes."""

from __future__ import annotations

from starlette.responses import Response

from hookbus.gateway.routing import Call, Routes
from hookbus.monitoring.prometheus import MEDIA_TYPE, metrics_text

routes = Routes("Service")

_HEADERS = {"cache-control": "no-store", "x-content-type-options": "nosniff"}


@routes.add("GET", "/metrics", "viewer", answer="text/plain")
def metrics(call: Call) -> Response:
    """The whole bus's metrics, for Prometheus.

    Every gateway of a bus gives the same numbers, so scrape one address.
    """
    return Response(metrics_text(call.bus), media_type=MEDIA_TYPE, headers=_HEADERS)
