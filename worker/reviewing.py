"""The names by which job.py and worker.py still reach worker/reviews.py."""

from __future__ import annotations

from hookbus.bus.bus import Bus
from hookbus.bus.message import Header
from hookbus.bus.verdicts import Edit, Verdict
from hookbus.chain.run import Run
from hookbus.worker import reviews
from hookbus.worker.entry import Entry
from hookbus.worker.rules import Rules

run_approved_events = reviews.follow_up_reviews


def ask_for_review(
    bus: Bus, rules: Rules, header: Header, edit: Edit, run: Run, *, is_emitted: bool
) -> Verdict:
    handlers = {link.handler.name: link.handler for link in run.chain.links}
    asking = {handlers[name]: why for name, why in run.asking.items()}
    return reviews.ask_for_review(
        bus,
        header,
        edit,
        asking,
        run.event.occurrence,
        limits=rules.limits,
        secrets=rules.secrets,
        recorder=rules.recorder,
        is_emitted=is_emitted,
    )


def return_approval(bus: Bus, entry: Entry, occurrence: str) -> None:
    reviews.return_approval(bus, entry.header, entry.data, occurrence)
