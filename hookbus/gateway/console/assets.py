"""The console's styles, script and icon."""

from __future__ import annotations

from functools import cache
from hashlib import sha256
from pathlib import Path

from starlette.responses import Response

from hookbus.gateway.responses import HttpError
from hookbus.gateway.routing import HttpCall, Routes

routes = Routes("Console")

_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


@cache
def _files() -> dict[str, bytes]:
    folder = Path(__file__).with_name("static")
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in _TYPES}


@cache
def asset_url(name: str) -> str:
    return f"static/{name}?v={sha256(_files()[name]).hexdigest()[:10]}"


@routes.add("GET", "/console/static/{name}", "nobody")
async def asset(call: HttpCall, name: str) -> Response:
    if name not in _files():
        raise HttpError(404, "The console has no such file.")
    # During an upgrade, an old gateway may be asked for a new one's file. That answer must not be kept.
    is_exact = asset_url(name).endswith(f"?v={call.request.query_params.get('v')}")
    headers = {
        "cache-control": "max-age=31536000, immutable" if is_exact else "no-store",
        "x-content-type-options": "nosniff",
    }
    return Response(_files()[name], headers=headers, media_type=_TYPES[Path(name).suffix])
