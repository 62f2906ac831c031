"""Announces dead letters and new reviews to a webhook.

Every process that has an alert URL runs an Announcer, and the one with the lease sends. It saves a message
in the same step that marks its items as announced, and removes it once the receiver has taken it. So a
crash loses nothing, and a repeat has the same id.
"""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic
from typing import Self

import structlog

from hookbus.bus.bus import Bus
from hookbus.bus.scripts import Script
from hookbus.errors import HookbusError, UnavailableError
from hookbus.monitoring.alert_ledger import REVIEWS, Ledger, Outbox
from hookbus.monitoring.alert_messages import compose
from hookbus.monitoring.alert_news import new_dead_letters, new_reviews
from hookbus.monitoring.alert_routes import Route, make_routes
from hookbus.threads import start_thread
from hookbus.webhooks import WebhookError, secret_from

SECRET_VARIABLE = "HOOKBUS_ALERT_SECRET"
BURST = 5  # messages of one kind that may go at once after a quiet time

_CLAIM = Script(__file__, "claim_alerts")
_SAVE = Script(__file__, "save_alerts")
_LOOK_SECONDS = 1.0
_POST_SECONDS = 10.0
_LEASE_SECONDS = 5.0
_LONGEST_BACKOFF = 300.0

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    alert_url: str | None = field(default=None, repr=False)  # Slack's is a secret
    alert_team: Sequence[str] = field(default=(), repr=False)  # each is LABEL=VALUE=URL
    alert_interval: float = 60.0
    alert_link: str | None = None  # the gateway's address, as people's browsers reach it


class Announcer:
    """Works in a thread for the length of a `with` block. A bad URL or secret is refused when it is made."""

    def __init__(self, bus: Bus, settings: AlertSettings) -> None:
        secret = secret_from(SECRET_VARIABLE) if os.environ.get(SECRET_VARIABLE) else None
        self._routes = make_routes(settings.alert_url, settings.alert_team, secret)
        self._bus, self._settings, self._is_signed = bus, settings, secret is not None
        self._name = f"{socket.gethostname()}-{os.urandom(6).hex()}"
        self._retries: dict[str, tuple[float, float]] = {}  # by outbox: when, and after how long a pause
        self._stopping = threading.Event()

    def __enter__(self) -> Self:
        log.info("Alerts are on", signed=self._is_signed)
        self._thread = start_thread(self._keep_announcing)
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._thread.join(_POST_SECONDS + 1)

    def announce(self) -> None:
        """One look at the bus, and at most one post for each outbox."""
        for route in self._routes:
            if self._stopping.is_set() or not (claim := self._claim(_LEASE_SECONDS)):
                return
            now, ledger = claim
            is_due = monotonic() >= self._retries.get(route.outbox, (0, 0))[0]
            if is_due and (ledger.outboxes[route.outbox].message or self._write(route, ledger, now)):
                self._deliver(route)

    def resign(self) -> None:
        """Let another process take over at once."""
        for route in self._routes:
            route.endpoint.close()
        with suppress(HookbusError):
            self._claim(0)

    def _keep_announcing(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            pause = _LOOK_SECONDS
            try:
                self.announce()
            except UnavailableError:
                pass  # the workers say so already
            except Exception:
                log.exception("Cannot look for alerts")
                pause = 30 * _LOOK_SECONDS
        self.resign()

    def _write(self, route: Route, ledger: Ledger, now: float) -> bool:
        """Put all that is new into one message, unless too many were sent of late."""
        bus, outbox, interval = self._bus, ledger.outboxes[route.outbox], self._settings.alert_interval
        credit = min(outbox.credit + max(now - outbox.written_at, 0) / interval, BURST)
        if credit < 1:
            return False
        if route.kind == REVIEWS:
            news = new_reviews(bus, route.outbox, route.is_wanted)
        else:
            news = new_dead_letters(bus, ledger.dead_after)
        if news.total:
            message = compose(route.kind, news, bus.namespace, now, self._settings.alert_link)
            ledger.outboxes[route.outbox] = Outbox(message, written_at=now, credit=credit - 1)
        elif not news.review_ids:
            return False
        return self._save(ledger, route, *news.review_ids) and bool(news.total)

    def _deliver(self, route: Route) -> None:
        if not (claim := self._claim(_POST_SECONDS + _LEASE_SECONDS)):
            return
        name, ledger = route.outbox, claim[1]
        outbox = ledger.outboxes[name]
        if (message := outbox.message) is None:
            return
        about = {"alert": name, "alert_id": message["id"], "count": message["data"]["count"]}
        try:
            route.endpoint.post(message["id"], message, _POST_SECONDS)
        except WebhookError as error:
            pause = min(2 * self._retries.get(name, (0, 0))[1] or _LOOK_SECONDS, _LONGEST_BACKOFF)
            self._retries[name], outbox.error = (monotonic() + pause, pause), str(error)
            log.warning("An alert was not delivered", **about, error=outbox.error, retry_in=pause)
        else:
            self._retries.pop(name, None)
            outbox.message = outbox.error = None
            log.info("Alert sent", **about)
        self._save(ledger, route)

    def _claim(self, seconds: float) -> tuple[float, Ledger] | None:
        if not (reply := self._bus.run(_CLAIM, self._bus.keys, self._name, round(seconds * 1000))):
            return None
        ledger = Ledger.from_json(reply[1])
        ledger.keep_outboxes(route.outbox for route in self._routes)
        return reply[0] / 1000, ledger

    def _save(self, ledger: Ledger, route: Route, *review_ids: str) -> bool:
        saved = self._bus.run(_SAVE, self._bus.keys, self._name, ledger.to_json(), route.outbox, *review_ids)
        return bool(saved)
