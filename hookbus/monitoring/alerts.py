"""Announces dead letters and new reviews to a webhook.

Every process that has an alert URL runs an Announcer, and the one with the lease sends. It saves a message
in the same step that marks its items as announced, and removes it once the receiver has taken it. So a
crash loses nothing, and a repeat has the same id.
"""

from __future__ import annotations

import json
import os
import re
import socket
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from time import monotonic
from typing import Any, NamedTuple, Self

import structlog

from hookbus.bus.bus import Bus
from hookbus.bus.keys import quoted
from hookbus.bus.reviews import Review
from hookbus.bus.scripts import Script
from hookbus.bus.versions import refuse_newer
from hookbus.errors import ConfigError, HookbusError, UnavailableError
from hookbus.handlers.conditions.reviewers import hooks_naming
from hookbus.monitoring.alert_messages import DEAD_LETTERS, REVIEWS, compose, new_dead_letters, new_reviews
from hookbus.threads import start_thread
from hookbus.webhooks import Endpoint, WebhookError, secret_from

LEDGER_VERSION = 1
SECRET_VARIABLE = "HOOKBUS_ALERT_SECRET"
BURST = 5  # messages of one kind that may go at once after a quiet time

_CLAIM = Script(__file__, "claim_alerts")
_SAVE = Script(__file__, "save_alerts")
_POLL_SECONDS = 1.0
_POST_SECONDS = 10.0
_LEASE_SECONDS = 5.0
_LONGEST_BACKOFF = 300.0
_TEAM = re.compile(r"(?P<who>[^=,]+=[^=,]+(?:,[^=,]+=[^=,]+)*?)=(?P<url>https?://.*)")

log = structlog.get_logger()


@dataclass(frozen=True, kw_only=True)
class AlertSettings:
    alert_url: str | None = field(default=None, repr=False)  # Slack's is a secret
    alert_team: Sequence[str] = field(default=(), repr=False)  # each is LABEL=VALUE=URL
    alert_interval: float = 60.0
    alert_link: str | None = None  # the gateway's address, as people's browsers reach it


@dataclass
class Outbox:
    """One kind of alert for one receiver, so that neither a storm nor a broken receiver delays the others."""

    message: dict[str, Any] | None = None  # stays until the receiver has taken it
    error: str | None = None  # why it has not
    written_at: float = 0.0  # when the latest message was written
    credit: float = 0.0  # how many more could have been sent then; each interval adds one


@dataclass
class Ledger:
    """What has been announced, and what is on its way. It is on the bus, so any process can carry on."""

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
        """Drop the others, or a team that no longer has a URL would report its last error for ever."""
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


class Subscription(NamedTuple):
    """One kind of alert for one webhook."""

    outbox: str
    kind: str
    endpoint: Endpoint
    is_wanted: Callable[[Review], bool] | None = None  # None wants all


class _Team(NamedTuple):
    """An --alert-team. It hears of the reviews that a token with this name and these labels may decide."""

    who: str
    url: str
    name: str | None
    labels: dict[str, str]

    @classmethod
    def read(cls, text: str) -> _Team:
        if not (found := _TEAM.fullmatch(text)):  # the text is not shown, as a URL can be a secret
            raise ConfigError("--alert-team takes a label and a URL: team=finance=https://example.com/hook.")
        pairs = dict(pair.split("=") for pair in found["who"].split(","))
        name = pairs.pop("source", None)
        labels = {key.removeprefix("labels."): value for key, value in pairs.items()}
        return cls(found["who"], found["url"], name, labels)

    def hooks_in(self, review: Review) -> list[str]:
        return hooks_naming(review.reviewers, self.name, self.labels)

    def is_asked(self, review: Review) -> bool:
        return bool(self.hooks_in(review))


def _subscriptions(settings: AlertSettings, secret: bytes | None) -> list[Subscription]:
    """Each team hears of its own reviews. The general URL hears of the rest, and of dead letters."""
    teams = [*map(_Team.read, settings.alert_team)]
    if len({team.who for team in teams}) < len(teams):
        raise ConfigError("--alert-team names one team twice. Give each team one URL.")

    def needs_others(review: Review) -> bool:
        told = {hook for team in teams for hook in team.hooks_in(review)}
        return not told or told != review.reviewers.keys()

    subscriptions = []
    for team in teams:
        endpoint = _endpoint(team.url, secret, "team's ")
        subscriptions.append(Subscription(f"{REVIEWS}:{quoted(team.who)}", REVIEWS, endpoint, team.is_asked))
    if settings.alert_url:
        endpoint = _endpoint(settings.alert_url, secret, "")
        subscriptions.append(Subscription(REVIEWS, REVIEWS, endpoint, needs_others if teams else None))
        subscriptions.append(Subscription(DEAD_LETTERS, DEAD_LETTERS, endpoint))
    return subscriptions


def _endpoint(url: str, secret: bytes | None, whose: str) -> Endpoint:
    try:
        return Endpoint(url, secret)
    except ConfigError as error:
        raise ConfigError(f"--alert-{whose}{error}") from None


class Announcer:
    """Works in a thread for the length of a `with` block. A bad URL or secret is refused when it is made."""

    def __init__(self, bus: Bus, settings: AlertSettings) -> None:
        secret = secret_from(SECRET_VARIABLE) if os.environ.get(SECRET_VARIABLE) else None
        self._subscriptions = _subscriptions(settings, secret)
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
        for subscription in self._subscriptions:
            if self._stopping.is_set() or not (claim := self._claim(_LEASE_SECONDS)):
                return
            now, ledger = claim
            name = subscription.outbox
            is_due = monotonic() >= self._retries.get(name, (0, 0))[0]
            if is_due and (ledger.outboxes[name].message or self._write(subscription, ledger, now)):
                self._deliver(subscription)

    def resign(self) -> None:
        """Let another process take over at once."""
        for subscription in self._subscriptions:
            subscription.endpoint.close()
        with suppress(HookbusError):
            self._claim(0)

    def _keep_announcing(self) -> None:
        pause = 0.0
        while not self._stopping.wait(pause):
            pause = _POLL_SECONDS
            try:
                self.announce()
            except UnavailableError:
                pass  # the workers say so already
            except Exception:
                log.exception("Cannot look for alerts")
                pause = 30 * _POLL_SECONDS
        self.resign()

    def _write(self, subscription: Subscription, ledger: Ledger, now: float) -> bool:
        """Put all that is new into one message, unless too many were sent lately."""
        bus, name, interval = self._bus, subscription.outbox, self._settings.alert_interval
        outbox = ledger.outboxes[name]
        credit = min(outbox.credit + max(now - outbox.written_at, 0) / interval, BURST)
        if credit < 1:
            return False
        if subscription.kind == REVIEWS:
            news = new_reviews(bus, name, subscription.is_wanted)
        else:
            news = new_dead_letters(bus, ledger.dead_after)
        if news.total:
            message = compose(subscription.kind, news, bus.namespace, now, self._settings.alert_link)
            ledger.outboxes[name] = Outbox(message, written_at=now, credit=credit - 1)
        elif not news.review_ids:
            return False
        return self._save(ledger, name, *news.review_ids) and bool(news.total)

    def _deliver(self, subscription: Subscription) -> None:
        if not (claim := self._claim(_POST_SECONDS + _LEASE_SECONDS)):
            return
        name, ledger = subscription.outbox, claim[1]
        outbox = ledger.outboxes[name]
        if (message := outbox.message) is None:
            return
        about = {"alert": name, "alert_id": message["id"], "count": message["data"]["count"]}
        try:
            subscription.endpoint.post(message["id"], message, _POST_SECONDS)
        except WebhookError as error:
            pause = min(2 * self._retries.get(name, (0, 0))[1] or _POLL_SECONDS, _LONGEST_BACKOFF)
            self._retries[name], outbox.error = (monotonic() + pause, pause), str(error)
            log.warning("An alert was not delivered", **about, error=outbox.error, retry_in=pause)
        else:
            self._retries.pop(name, None)
            outbox.message = outbox.error = None
            log.info("Alert sent", **about)
        self._save(ledger, name)

    def _claim(self, seconds: float) -> tuple[float, Ledger] | None:
        if not (reply := self._bus.run(_CLAIM, self._bus.keys, self._name, round(seconds * 1000))):
            return None
        ledger = Ledger.from_json(reply[1])
        ledger.keep_outboxes(subscription.outbox for subscription in self._subscriptions)
        return reply[0] / 1000, ledger

    def _save(self, ledger: Ledger, outbox: str, *review_ids: str) -> bool:
        return bool(self._bus.run(_SAVE, self._bus.keys, self._name, ledger.to_json(), outbox, *review_ids))
