"""Visitors with a browser and without, and events for visitors to look at."""

import os
import re
from contextlib import ExitStack
from urllib.parse import quote

from hookbus import Event, Producer
from hookbus.access.sign_in import sign_in_link
from hookbus.bus.dead_letters import dead_letters
from hookbus.bus.freezes import freeze, unfreeze
from hookbus.search.filters import Filters
from hookbus.search.results import search

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(1)</script>{{7*7}}\x1b[31m\n=SUM(A1)\u202e"
LISTS = (
    "",
    "results",
    "reviews",
    "agents",
    "dead-letters",
    "hooks",
    "policy",
    "workers",
    "freeze",
    "activity",
)


class Visitor:
    """Signed in by form."""

    def __init__(self, gateway, role, labels=None, **fields):
        self.name = f"{role}-{os.urandom(4).hex()}"
        self.token, self.client = gateway.token(self.name, role, **labels or {}), gateway.client()
        self.welcome = self.client.post("/console/sign-in", data={"token": self.token} | fields)
        self.form_key = re.search(r'name="form_key" value="(\w+)"', self.read("reviews"))[1]

    def get(self, page, **options):
        return self.client.get(f"/console/{page}", **options)

    def read(self, page, **query):
        answer = self.get(page, **({"params": query} if query else {}))
        assert answer.status_code == 200, answer.text
        return answer.text

    def post(self, page, headers=None, **fields):
        return self.client.post(
            f"/console/{page}", data={"form_key": self.form_key} | fields, headers=headers
        )


class Windows(ExitStack):
    """A browser's windows, each with cookies of its own."""

    def __init__(self, site, browser):
        super().__init__()
        self.site, self.browser, self.problems, self._pages = site, browser, [], {}

    def open(self, role, *, signed_in=True, **options):
        """A window is slow to open, so one with the same options is signed out and used again."""
        if (key := repr(options)) not in self._pages:
            self._pages[key] = self._new_page(options)
        site, page = self.site, self._pages[key]
        page.context.clear_cookies()
        page.bring_to_front()  # in Firefox, only the front window has a focus
        page.name = f"{role}-{os.urandom(4).hex()}"
        page.token = site.gateway.token(page.name, role)
        if signed_in:
            page.goto(sign_in_link(site.bus, site.url, page.name, by="tests"), wait_until="commit")
            page.get_by_role("heading", name="Overview").wait_for()
        return page

    def leave(self):
        """After a test: nothing goes on polling, and no window ran into an error or asked another host."""
        for page in (each for each in self._pages.values() if each.url != "about:blank"):
            page.mouse.move(0, 0)
            page.goto("about:blank")
        problems, self.problems[:] = [*self.problems], []
        assert problems == []

    def _new_page(self, options):
        context = self.enter_context(
            self.browser.new_context(base_url=f"{self.site.url}/console/", **options)
        )
        page, note = context.new_page(), lambda problem: self.problems.append(problem)
        page.on("pageerror", note)
        page.on("dialog", lambda dialog: (note(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: re.search("Content.Security", line.text) and note(line.text))
        page.on("request", lambda ask: re.match(r"about:|http://127\.0\.0\.1:", ask.url) or note(ask.url))
        return page


def refund(**params):
    return Event("refund", {"tool": "pay_refund", "params": {"amount": 900} | params})


def result_page(bus, verdict):
    return f"results/{next(search(bus, Filters(id=verdict.id), newest_first=True)).position}"


def letter_page(bus, verdict):
    found = (each.result.position for each in dead_letters(bus) if each.result.id == verdict.id)
    return next((f"dead-letters/{position}" for position in found), None)


def hostile_pages(site):
    """Every page, once an agent has put hostile text wherever it can."""
    bus, data = site.bus, {"tool": HOSTILE, "error": HOSTILE, "params": {HOSTILE: [HOSTILE, "W" * 400]}}
    data["params"] |= {"path": HOSTILE, "old_string": f"{HOSTILE} a", "new_string": f"{HOSTILE} {'W' * 400}"}
    about = {"session": HOSTILE, "trace_id": HOSTILE, "batch_id": HOSTILE}
    with Producer(bus.url, namespace=bus.namespace, source=HOSTILE, labels={HOSTILE: HOSTILE}) as agent:
        names = ("refund", "sync", f"drop{HOSTILE}")
        held, failed, blocked = (
            agent.publish(Event(name, dict(data), **about), timeout=30) for name in names
        )
    assert (held.status, failed.status, blocked.status) == ("pending", "failed", "blocked")
    freeze(bus, HOSTILE, by=HOSTILE, reason=HOSTILE)
    try:
        yield from (*LISTS, "hook?name=no-drops", f"policy/{blocked.policy}")
        yield from (f"reviews/{held.review_id}", letter_page(bus, failed))
        yield from (result_page(bus, each) for each in (held, failed, blocked))
        for page in (
            "timeline?trace_id",
            "results?text",
            "results?source",
            "results?within",
            "freeze?source",
            "freeze?done=freeze&frozen",
            "hook?name",
            "agents?text",
            "reviews?view=decided&source",
            "dead-letters?source",
        ):
            yield f"{page}={quote(HOSTILE)}"
    finally:
        unfreeze(bus, HOSTILE, by="tests")
