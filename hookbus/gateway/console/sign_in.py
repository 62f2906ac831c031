"""Signing in, by a one-time link or a token, and out."""

from __future__ import annotations

import re

import structlog
from starlette.responses import Response

from hookbus.access.sign_in import SECONDS, SIGN_IN_PATH, create_sign_in, end_session, signed_in_token
from hookbus.access.tokens import find_token
from hookbus.gateway.access import TokenError, usable
from hookbus.gateway.console import forgery
from hookbus.gateway.console.visits import Pages, Visit

pages = Pages()

_HOME = "/console/"
_ENDED = "Your session has ended, so nothing was done. Sign in, and do it again."
_BAD_LINK = "This link was used already, or is too old. `hookbus token link` prints a new one."
_AGENT = "This is an agent's token. The console takes any other role's."

log = structlog.get_logger()


@pages.add("GET", SIGN_IN_PATH, "nobody")
def sign_in_form(visit: Visit) -> Response:
    return _form(visit, visit.query.get("next"), _ENDED if "ended" in visit.query else None)


@pages.add("POST", SIGN_IN_PATH, "nobody")
def sign_in(visit: Visit) -> Response:
    wanted, link = visit.form.get("next"), visit.form.get("link")
    if link:
        token = signed_in_token(visit.bus, "link", link)
        if token is None and visit.token:  # opened a second time, in the browser that it signed in
            return visit.redirect(_page_of_ours(wanted).removeprefix(_HOME))
    else:
        try:
            token = usable(find_token(visit.bus, visit.form.get("token", "").strip()))
        except TokenError as refusal:
            visit.refused_token = refusal
            return _form(visit, wanted, str(refusal), 403)
    if token is None or token.role == "agent":
        return _form(visit, wanted, _AGENT if token else _BAD_LINK, 403)

    if visit.token:
        end_session(visit.bus, visit.session)
    log.info("Signed in to the console", name=token.name, role=token.role)
    origin = visit.call.headers.get("origin", "")  # behind a proxy, only the browser knows about TLS
    response = visit.redirect(_page_of_ours(wanted).removeprefix(_HOME))
    response.set_cookie(
        visit.cookie_name,
        create_sign_in(visit.bus, "session", token, forgery.seal(visit.form)),
        max_age=SECONDS["session"],
        path=None,  # so the browser takes /console, with any prefix of a proxy
        secure=origin.startswith("https:") or visit.call.request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",  # so that a link in an alert opens signed in. No GET changes anything.
    )
    return response


@pages.add("POST", "/console/sign-out")
def sign_out(visit: Visit) -> Response:
    end_session(visit.bus, visit.session)
    response = visit.redirect("sign-in")
    response.delete_cookie(visit.cookie_name, path=None)  # type: ignore[arg-type]
    return response


def _form(visit: Visit, wanted: str | None, problem: str | None, code: int = 200) -> Response:
    return visit.bare_page("sign_in.html", code, next=_page_of_ours(wanted), problem=problem)


def _page_of_ours(wanted: str | None) -> str:
    return wanted if wanted and re.fullmatch(r"/console/[a-z][\w/%?&=.~-]*", wanted, re.ASCII) else _HOME
