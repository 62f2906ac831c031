"""A visitor without a browser, and events for visitors to look at."""

import os
import re
from urllib.parse import quote

from hookbus import Event, Producer
from hookbus.bus.dead_letters import dead_letters
from hookbus.bus.freezes import freeze, unfreeze
from hookbus.search.results import Filters, latest

HOSTILE = "<img src=x onerror=alert(1)>\"'><script>alert(1)</script>{{7*7}}\x1b[31m\n=SUM(A1)\u202e"
LISTS = ("", "results", "reviews", "dead-letters", "hooks", "workers", "freeze", "activity")


class Visitor:
    """Signed in by form."""

    def __init__(self, gateway, role, **fields):
        self.name = f"{role}-{os.urandom(4).hex()}"
        self.token, self.client = gateway.token(self.name, role), gateway.client()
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


def refund(**params):
    return Event("refund", {"tool": "pay_refund", "params": {"amount": 900} | params})


def result_page(bus, verdict):
    return f"results/{latest(bus, Filters(id=verdict.id), 1)[0].position}"


def letter_page(bus, verdict):
    found = (each.result.position for each in dead_letters(bus) if each.result.id == verdict.id)
    return next((f"dead-letters/{position}" for position in found), None)


def hostile_pages(site):
    """Every page, once an agent has put hostile text wherever it can."""
    bus, data = site.bus, {"tool": HOSTILE, "error": HOSTILE, "params": {HOSTILE: [HOSTILE, "W" * 400]}}
    about = {"session": HOSTILE, "trace_id": HOSTILE, "batch_id": HOSTILE}
    with Producer(bus.url, namespace=bus.namespace, source=HOSTILE, labels={HOSTILE: HOSTILE}) as agent:
        names = ("refund", "sync", f"drop{HOSTILE}")
        held, failed, blocked = (
            agent.publish(Event(name, dict(data), **about), timeout=30) for name in names
        )
    assert (held.status, failed.status, blocked.status) == ("pending", "failed", "blocked")
    freeze(bus, HOSTILE, by=HOSTILE, reason=HOSTILE)
    try:
        yield from LISTS
        yield from (f"reviews/{held.review_id}", letter_page(bus, failed))
        yield from (result_page(bus, each) for each in (held, failed, blocked))
        for page in (
            "timeline?trace_id",
            "results?text",
            "results?source",
            "results?within",
            "freeze?source",
        ):
            yield f"{page}={quote(HOSTILE)}"
    finally:
        unfreeze(bus, HOSTILE, by="tests")
