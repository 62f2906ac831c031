"""Keeps other sites from acting in a visitor's name. A cookie's SameSite is not enough for that:
to a browser, another port of localhost and a sibling subdomain are the same site.

A browser even hands its cookies to a server on another port of the same host, such as one that a coding
agent started. So a session is sealed with a key from the browser's storage, which no other port can read,
and every form must bring that key.
"""

from __future__ import annotations

import hmac
from collections.abc import Mapping
from hashlib import sha256

from hookbus.gateway.responses import HttpError


def check_origin(headers: Mapping[str, str]) -> None:
    """Every browser sends one of these two headers with a form, and no page can forge them."""
    if site := headers.get("sec-fetch-site"):
        is_ours = site == "same-origin"
    else:
        is_ours = "origin" not in headers or headers["origin"].partition("://")[2] == headers.get("host")
    if not is_ours:
        raise HttpError(
            403,
            "This form came from another site, so nothing was done. "
            "If the console is behind a proxy, let that pass on the Host header.",
        )


def form_key(session: str) -> str:
    """What each form of a session carries, and another site cannot know."""
    return hmac.new(session.encode(), b"hookbus console form", "sha256").hexdigest()


def check_form_key(session: str, form: Mapping[str, str]) -> None:
    if not hmac.compare_digest(form.get("form_key", "").encode(), form_key(session).encode()):
        raise HttpError(403, "This form is not of your session, so nothing was done. Reload its page.")


def seal(form: Mapping[str, str]) -> str:
    """The end of a new session's secret. Empty for a browser that runs no script, and so has no key."""
    return f".{sha256(key.encode()).hexdigest()[:32]}" if (key := form.get("browser_key")) else ""


def is_from_its_browser(session: str, form: Mapping[str, str]) -> bool:
    _, dot, rest = session.partition(".")
    return not dot or hmac.compare_digest(dot + rest, seal(form))
