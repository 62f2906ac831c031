"""Where the hook's verdicts come from: the gateway or, while that is away, the fallback policy."""

from __future__ import annotations

import sys

from hookbus.adapters.hosts.gateway import Gateway
from hookbus.adapters.hosts.link import Link, OutageError, RefusedTokenError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from hookbus.adapters.hosts.dialect import Json
    from hookbus.adapters.hosts.spool import Spool

    Judge = Callable[[str, Json], tuple[Json, Json]]
    """Given a policy's path and an event, it gives the verdict and the masked record."""

GRACE = 1.0  # seconds for the way to the gateway and back, on top of what the bus is given
JUDGED_HERE = "The gateway is away, so hookbus judges by the fallback policy on this machine."
_FALLBACK_SECONDS = 15.0  # for loading a policy, on a busy machine
_HANDOVER_SECONDS = 2.0


def longest_run(timeout: float, review_wait: float, has_fallback: bool = False) -> float:
    """The seconds that the hook may spend on verdicts, whatever happens."""
    return (timeout + 2 * GRACE) * (2 if review_wait else 1) + review_wait + has_fallback * _FALLBACK_SECONDS


class Verdicts:
    def __init__(self, link: Link, saved_path: str, host: str, judge: Judge) -> None:
        self._link, self._host, self._judge = link, host, judge
        self._connected: Gateway | None = None
        self._spool: Spool | None = None
        self.is_gateway_away = self._is_gateway_back = False
        if link.fallback:
            from hookbus.adapters.hosts import spool

            self._spool = spool.Spool(saved_path, link)

    def notify(self, event: Json, seconds: float) -> None:
        """For an event that needs no verdict."""
        self._gateway.publish({**event, "wait": False}, seconds)

    def get(self, event: Json, *, can_ask: bool = False) -> Json:
        if not self._spool:
            return self._from_gateway(event, can_ask=can_ask)
        if not self.is_gateway_away:
            is_known_outage = self._spool.had_outage_lately()
            try:
                if is_known_outage:  # off the company's network, each call would else wait its whole timeout
                    self._gateway.knock(GRACE)
                return self._from_gateway(event, can_ask=can_ask)
            except OutageError as outage:
                self.is_gateway_away = True
                print(f"hookbus: {JUDGED_HERE} {outage}", file=sys.stderr)
                if not is_known_outage:
                    self._spool.note_outage()
        return self._from_fallback(event, can_ask)

    def after_review(self, event: Json, verdict: Json, *, was_for_user: bool = False) -> Json:
        """Waits for reviewers, and puts before them a call that the host's user could not be asked about.

        That is a request of its own, so that an outage during the wait is no reason to let the call through.
        """
        if verdict.get("status") != "pending":
            return verdict
        if self.is_gateway_away:
            return _without_reviewer(verdict)
        if not (wait := self._link.review_wait) and not was_for_user:
            return verdict
        try:
            return self._from_gateway(event | {"review_wait": wait, "trace_id": verdict.get("trace_id")})
        except OutageError:
            return verdict

    def hand_over(self) -> None:
        if self._spool and self._is_gateway_back and not self.is_gateway_away:
            self._spool.hand_over(self._gateway, _HANDOVER_SECONDS)

    @property
    def _gateway(self) -> Gateway:
        self._connected = self._connected or Gateway(self._link, self._host)
        return self._connected

    def _from_gateway(self, event: Json, *, can_ask: bool = False) -> Json:
        timeout = self._link.timeout
        seconds = timeout + event.get("review_wait", 0) + GRACE
        try:
            verdict = self._gateway.publish({**event, "timeout": timeout}, seconds, can_ask=can_ask)
        except RefusedTokenError as refusal:
            if self._spool:
                self._spool.note_refusal(str(refusal))
            raise
        if verdict.get("status") in ("expired", "unavailable"):
            raise OutageError(f"{verdict.get('reason') or 'No verdict came.'} `hookbus doctor` says more.")
        if self._spool:
            self._spool.note_verdict(verdict)
            self._is_gateway_back = True
        return verdict

    def _from_fallback(self, event: Json, can_ask: bool) -> Json:
        assert self._spool and self._link.fallback
        verdict, record = self._judge(self._link.fallback, event | self._spool.identity())
        is_denied = verdict["status"] == "pending" and not (can_ask and verdict["ask"])
        self._spool.add(_without_reviewer(record) if is_denied else record)
        if verdict["blocked"]:
            reason = str(verdict.get("reason") or verdict.get("error") or "No reason is given").rstrip(".")
            verdict["reason"] = f"{reason}. {JUDGED_HERE}"
        return verdict


def _without_reviewer(pending: Json) -> Json:
    cannot = "It needs a person's review, which must wait for the gateway."
    return pending | {"status": "blocked", "reason": f"{pending['reason']} {cannot}"}
