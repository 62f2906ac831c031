"""A request for a page. The session's cookie counts only here: it opens no route of the HTTP API.

    pages = Pages()

    @pages.add("POST", "/console/freeze", "admin")
    def freeze(visit: Visit) -> Response: ...

The function runs in a thread, once the visitor's role and the form's origin have been checked.
"""

from __future__ import annotations

import asyncio
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property, lru_cache
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, quote

from starlette.responses import Response

from hookbus.access.roles import ROLES_FOR, Need
from hookbus.access.sign_in import end_session, signed_in_token
from hookbus.access.tokens import Token
from hookbus.bus.bus import Bus
from hookbus.bus.dead_letters import count_dead_letters
from hookbus.bus.fleet import live_workers
from hookbus.bus.freezes import freezes
from hookbus.bus.reviews import Review, count_waiting_reviews, pack_reviewers, waiting
from hookbus.gateway.access import TokenError
from hookbus.gateway.bodies import read_body
from hookbus.gateway.console import forgery
from hookbus.gateway.console.rendering import redirect, render, url
from hookbus.gateway.responses import HttpError, as_http_error
from hookbus.gateway.routing import Function, HttpCall, Route
from hookbus.operations.operation import Actor
from hookbus.operations.reviews import why_not

_LARGEST_FORM = 65_536
_LONG_QUEUE, _RECOUNT_SECONDS = 400, 20  # every page counts the reviews, so a long queue is read less often
_THREADS = ThreadPoolExecutor(3, "hookbus-console")  # its own, so that a search keeps no agent waiting


@dataclass
class Visit:
    call: HttpCall
    form: dict[str, str]
    token: Token | None = None
    refused_token: TokenError | None = None  # the gateway counts it, on the event loop's thread

    @property
    def bus(self) -> Bus:
        return self.call.bus

    @property
    def actor(self) -> Actor:
        assert self.token is not None
        return Actor.of(self.token)

    @property
    def cookie_name(self) -> str:
        return f"hookbus-{self.bus.namespace}"

    @property
    def session(self) -> str:
        return self.call.request.cookies.get(self.cookie_name, "")

    @cached_property
    def query(self) -> dict[str, str]:
        """Without the fields that were left empty."""
        return {name: value for name, value in self.call.request.query_params.items() if value}

    @cached_property
    def now(self) -> float:
        return self.bus.now()

    @property
    def is_poll(self) -> bool:
        """The script asks for a page again, and wants only its live parts."""
        return "hookbus-seen" in self.call.headers

    @property
    def root(self) -> str:
        """The console's root, relative to this page."""
        depth: int = self.call.request.scope["path"].count("/")
        return "console/" if depth == 1 else "../" * (depth - 2) or "./"

    @property
    def path(self) -> str:
        """This page, relative to the console's root."""
        return "./" + quote(self.call.request.scope["path"].partition("/console/")[2])

    def redirect(self, page: str, /, **fields: object) -> Response:
        return redirect(self.root + url(page, **fields))

    def bare_page(self, template: str, code: int = 200, **context: Any) -> Response:
        """For somebody who is not signed in, or a bus that does not answer."""
        return render(template, code, root=self.root, visitor=None, **context)

    def page(self, template: str, code: int = 200, **context: Any) -> Response:
        """A page within the frame that all have: the menu, its counts, and what everybody must know."""
        frame = {
            "visitor": self.token,
            "is_admin": self.token and self.token.role == "admin",
            "form_key": forgery.form_key(self.session),
            "namespace": self.bus.namespace,
            "root": self.root,
            "path": self.path,
            "query": self.query,
            "now": self.now,
            "review_count": _count_reviews(self.bus, self.actor),
            "dead_count": count_dead_letters(self.bus),
            "freezes": freezes(self.bus),
            "workers": live_workers(self.bus),
        }
        return render(template, code, **frame | context)


class Pages(list[Route]):
    """One module's pages. Their routes need no token, as `_serve` checks the session."""

    def add(self, method: str, path: str, need: Need = "viewer") -> Callable[[Function], Function]:
        def declare(function: Function) -> Function:
            async def serve(call: HttpCall, **parts: str) -> Response:
                visit = Visit(call, await _read_form(call) if method == "POST" else {})
                loop = asyncio.get_running_loop()
                response = await loop.run_in_executor(_THREADS, _serve, visit, need, function, parts)
                if visit.refused_token:
                    call.services.gatekeeper.activity.refused(visit.refused_token, call.request)
                return response

            self.append(Route(method=method, path=path, need="nobody", function=serve, tag="Console"))
            return function

        return declare


async def _read_form(call: HttpCall) -> dict[str, str]:
    body = await read_body(call.request, call.headers.get("content-length"), _LARGEST_FORM, call.hold)
    return {name: value.replace("\r\n", "\n") for name, value in parse_qsl(body.decode(errors="replace"))}


def _serve(visit: Visit, need: Need, function: Callable[..., Response], parts: dict[str, str]) -> Response:
    is_form = visit.call.request.method == "POST"
    try:
        if is_form:
            forgery.check_origin(visit.call.headers)
        if visit.session:
            visit.token = signed_in_token(visit.bus, "session", visit.session)
        if need != "nobody":
            if visit.token is None:
                return _to_sign_in(visit, is_form)
            if visit.token.role not in ROLES_FOR[need]:
                raise HttpError(403, f"This needs the role {need}, and you have {visit.token.role}.")
            if is_form:
                forgery.check_form_key(visit.session, visit.form)
                if not forgery.is_from_its_browser(visit.session, visit.form):
                    end_session(visit.bus, visit.session)
                    return _to_sign_in(visit, is_form)
        return function(visit, **parts)
    except Exception as error:
        return _error_page(visit, error)


def _to_sign_in(visit: Visit, is_form: bool) -> Response:
    if is_form:
        return visit.redirect("sign-in", ended=1, next=visit.form.get("next"))
    wanted = url(visit.call.request.scope["path"], **visit.query)
    return visit.redirect("sign-in", next=wanted != "/console/" and wanted)


def _error_page(visit: Visit, error: Exception) -> Response:
    refusal = as_http_error(error, visit.bus)
    if visit.token and refusal.code < 500:
        try:
            return visit.page("error.html", refusal.code, status=refusal.code, error=str(refusal))
        except Exception as second_error:
            refusal = as_http_error(second_error, visit.bus)
    may_see = visit.token or isinstance(error, HttpError)  # strangers are not told where Redis is
    text = str(refusal) if may_see else "The gateway cannot read its Redis. Check that Redis runs."
    return visit.bare_page("error.html", refusal.code, status=refusal.code, error=text)


def _count_reviews(bus: Bus, actor: Actor) -> int:
    """Those that the visitor may decide. For a viewer, who decides none, all."""
    total = count_waiting_reviews(bus)
    if not total or (actor.token and actor.token.role == "viewer"):
        return total
    groups = _review_groups(bus, monotonic() if total < _LONG_QUEUE else monotonic() // _RECOUNT_SECONDS)
    return sum(size for review, size in groups if not why_not(actor, review))


@lru_cache(1)
def _review_groups(bus: Bus, when: float) -> list[tuple[Review, int]]:
    """The waiting reviews, grouped by who may decide them: one of each group, and the group's size.

    All visitors share the answer for as long as `when` stays the same.
    """
    examples, sizes = {}, Counter[object]()
    for review in waiting(bus):
        key = review.source, pack_reviewers(review.reviewers)
        examples[key] = review
        sizes[key] += 1
    return [(review, sizes[key]) for key, review in examples.items()]
