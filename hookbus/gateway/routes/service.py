"""What a gateway says of itself, to anyone."""

from __future__ import annotations

from typing import Any

from hookbus.gateway.answers import JSON
from hookbus.gateway.openapi import document
from hookbus.gateway.routing import Call, Routes
from hookbus.gateway.shapes import Done

routes = Routes("Service")


@routes.add("GET", "/healthz", "nobody", answer=Done)
async def health(call: Call) -> dict[str, Any]:
    """Whether the gateway runs."""
    return {"success": True}


@routes.add("GET", "/readyz", "nobody", answer=Done, codes={503: "Redis cannot be reached."})
async def readiness(call: Call) -> dict[str, Any]:
    """Whether the gateway can reach its bus.

    It needs no worker to be ready: it still takes emitted events, and tells other callers what is wrong.
    """
    await call.gateway.tokens.find("")  # the read that every request needs, and shared in the same way
    return {"success": True}


@routes.add("GET", "/openapi.json", "nobody", answer=JSON)
async def openapi(call: Call) -> dict[str, Any]:
    """This document."""
    return document(call.gateway.routes)
