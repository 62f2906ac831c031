"""What has been announced, and what is on its way. It is kept on the bus, so any process can carry on."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

from hookbus.bus.bus import Bus
from hookbus.bus.versions import refuse_newer

LEDGER_VERSION = 1
DEAD_LETTERS, REVIEWS = "dead_letters", "reviews"


@dataclass
class Outbox:
    """One kind of alert for one receiver, so that neither a storm nor a broken receiver delays the others."""

    message: dict[str, Any] | None = None  # stays until the receiver has taken it
    error: str | None = None  # why it has not
    written_at: float = 0.0  # that of the latest message
    credit: float = 0.0  # the messages that it could still have sent then; each interval adds one


@dataclass
class Ledger:
    outboxes: dict[str, Outbox] = field(default_factory=lambda: {REVIEWS: Outbox(), DEAD_LETTERS: Outbox()})
    dead_after: dict[str, str] = field(default_factory=dict)  # by shard: the last entry that was announced

    @classmethod
    def from_json(cls, text: bytes | None) -> Ledger:
        if not text:
            return cls()
        saved = json.loads(text)
        refuse_newer("The ledger of alerts", saved["v"], LEDGER_VERSION)
        return cls({kind: Outbox(**each) for kind, each in saved["outboxes"].items()}, saved["dead_after"])

    def keep_outboxes(self, names: Iterable[str]) -> None:
        """One of a team that no longer has a URL would report its last error for ever."""
        self.outboxes = {name: self.outboxes.get(name, Outbox()) for name in (REVIEWS, DEAD_LETTERS, *names)}

    def to_json(self) -> str:
        return json.dumps({"v": LEDGER_VERSION, **asdict(self)})


class AlertState(NamedTuple):
    sender: str | None  # None: no live process has an alert URL
    error: str | None  # why the latest alert has not been delivered


def read_alert_state(bus: Bus) -> AlertState:
    sender, ledger = bus.call(bus.keys, "MGET", bus.keys.alert_sender, bus.keys.alerts)
    if sender is None:
        return AlertState(None, None)
    errors = (outbox.error for outbox in Ledger.from_json(ledger).outboxes.values())
    return AlertState(sender.decode(), next(filter(None, errors), None))
