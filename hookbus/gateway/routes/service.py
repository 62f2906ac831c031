"""What load balancers and Prometheus ask a gateway."""

from __future__ import annotations

from typing import Any

from starlette.responses import Response

from hookbus.gateway.routing import HttpCall, Routes
from hookbus.gateway.shapes import Done
from hookbus.monitoring.prometheus import MEDIA_TYPE, metrics_text

routes = Routes("Service")


@routes.add("GET", "/healthz", "nobody", answer=Done)
async def health(call: HttpCall) -> dict[str, Any]:
    """Whether the gateway runs."""
    return {"success": True}


@routes.add("GET", "/readyz", "nobody", answer=Done, codes={503: "Redis cannot be reached."})
async def readiness(call: HttpCall) -> dict[str, Any]:
    """Whether the gateway can reach its bus.

    It needs no worker to be ready: it still takes emitted events, and tells other callers what is wrong.
    """
    # The read of the tokens that every request needs, and shared in the same way.
    await call.services.gatekeeper.tokens.find("")
    return {"success": True}


@routes.add("GET", "/metrics", "viewer", answer="text/plain")
def metrics(call: HttpCall) -> Response:
    """The whole bus's metrics, for Prometheus.

    Every gateway of a bus gives the same numbers, so scrape one address.
    """
    headers = {"cache-control": "no-store", "x-content-type-options": "nosniff"}
    return Response(metrics_text(call.bus), media_type=MEDIA_TYPE, headers=headers)
