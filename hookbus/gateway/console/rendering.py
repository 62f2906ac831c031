"""Templates to responses. Every value is escaped, and the browser is told to run no script but ours.

Links are relative to the console's root, which each page names as its <base>, so a proxy may add any prefix.
"""

from __future__ import annotations

from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import Response

from hookbus.bus.limits import format_bytes
from hookbus.bus.policies import TOOLS_HANDLER
from hookbus.bus.records import entry_time
from hookbus.bus.reviews import is_decision
from hookbus.gateway.console import diffs, formats, values
from hookbus.gateway.console.assets import asset_url
from hookbus.gateway.console.hidden_text import shown
from hookbus.text.amounts import format_amount

_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'self'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "x-frame-options": "DENY",
}


def render(template: str, code: int = 200, /, **context: Any) -> Response:
    html = _environment().get_template(template).render(context)
    return Response(html.encode(errors="replace"), code, _HEADERS, "text/html")


def redirect(location: str) -> Response:
    return Response(None, 303, _HEADERS | {"location": location})


def url(path: str, /, **fields: object) -> str:
    """Empty fields are left out."""
    query = urlencode({name: value for name, value in fields.items() if value}, quote_via=quote)
    return f"{path}?{query}" if query else path


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        url=url,
        tools_handler=TOOLS_HANDLER,
        asset=asset_url,
        diff=diffs.diff,
        changes=values.changes,
        most_changes=values.MOST_CHANGES,
    )
    environment.tests.update(decision=is_decision)
    environment.filters.update(
        amount=format_amount,
        files=values.files,
        shown=shown,
        tree=values.tree,
        gist=values.gist,
        headline=values.headline,
        recorded=entry_time,
        bytes=format_bytes,
        **formats.FILTERS,
    )
    return environment
