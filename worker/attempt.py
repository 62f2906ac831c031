"""One attempt at one event: the chain's rule, with what a bus adds to it.

That is the caller's deadline, freezes, reviews, retries, and an outcome that must survive a crash.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import Enum, auto
from functools import partial
from typing import Any

import structlog
from msgpack import unpackb

from hookbus.bus.message import check_size
from hookbus.bus.records import masked_words
from hookbus.bus.values import pack
from hookbus.bus.verdicts import Edit, apply_changes
from hookbus.chain.event import Event
from hookbus.chain.result import Verdict
from hookbus.chain.run import EXPIRED, Call, Chain, Run, Settlements, is_tracing, stopped
from hookbus.errors import HandlerTimeoutError, InvalidEventError, place_of
from hookbus.worker.heartbeat import Heartbeat
from hookbus.worker.lane import DONE, NOT_OURS, TOO_LATE, Entry, Lane, Outcome
from hookbus.worker.policy import PolicySnapshot
from hookbus.worker.reviews import ask_for_review, return_approval
from hookbus.worker.settings import CRASHES_TO_DEAD_LETTER, HANDLER_SECONDS, LONGEST_BACKOFF, WorkerSettings
from hookbus.worker.tally import Tally

_LONGEST_MARGIN = 0.25  # of the caller's time, kept back so that it can be told which handler hung
_SHORTEST_CALL, _SHORTEST_ATTEMPT = 0.02, 0.1
_SHADOW_SECONDS, _SHORTEST_SHADOW = 0.25, 0.1  # from the attempt's start, and for each handler in shadow
_EMITTED_SHADOW_SECONDS = 5.0
_REFUND_TRIES = 3
_LONGEST_REASON = 16_384
_CRASHED = f"The event's worker process was lost {CRASHES_TO_DEAD_LETTER} times, the last while it ran alone."
# Allowed events are most of the traffic, and a line for each would cost a quarter of the speed.
_LOG_LINES = {
    "allowed": ("debug", "Allowed"),
    "blocked": ("info", "Blocked"),
    "pending": ("info", "Waiting for a review"),
    "expired": ("warning", "Expired"),
    "failed": ("error", "Dead letter"),
}

_LOGGED = ("duration_ms", "reason", "retries", "review_id")
_NO_HANDLERS = Chain([], [])
_as_outcome = partial(tuple.__new__, Outcome)  # Outcome._make, without its call into Python

log = structlog.get_logger()


class State(Enum):
    RUNNING = auto()  # handlers, or settling. Next: any other state
    DECIDED = auto()  # its outcome waits to be written. Next: OVER, REFUNDING, or RUNNING if it came too late
    REFUNDING = auto()  # another worker has the event, or settling failed: charges go back. Next: OVER
    OVER = auto()  # finished, or left with Redis for a retry


RUNNING, DECIDED, REFUNDING, OVER = State  # reading an enum's member is slow


@dataclass(frozen=True, slots=True)
class WorkerServices:
    """What all attempts of one process share."""

    settings: WorkerSettings
    heartbeat: Heartbeat
    tally: Tally


class Attempt(Run):
    """The executor makes its `next_calls`, on whichever thread holds it, and then looks at its `state`."""

    __slots__ = (
        *("lane", "entry", "policy", "state", "outcome", "next_calls", "current"),
        *("_services", "_started", "_edit"),
    )

    _edit: Edit  # once it has concluded

    def __init__(self, lane: Lane, entry: Entry, policy: PolicySnapshot, services: WorkerServices) -> None:
        self.lane, self.entry, self.policy = lane, entry, policy
        Run.__init__(self, _NO_HANDLERS, self._new_event(), lane.clock)
        self.state, self._services, self._started = RUNNING, services, 0.0
        self.outcome: Outcome | None = None
        self.next_calls = self.calls()
        self.current: list[Call] = []  # the call now being made. Whoever removes it reports how it ended.

    def calls(self) -> Iterator[Call]:
        entry, self._started = self.entry, self.clock()
        self.chain = self.policy.hooks.chain_for(self.event.name)
        try:
            self.event.data = entry.read_data(self.policy.limits)
        except InvalidEventError as error:
            self._forget_handlers(f"The entry is malformed. {error}")
        if is_tracing():
            self.start_tracing(entry.header.get("traceparent", ""))
        if entry.has_run_before:
            self._resume()
        self.deadline = self.lane.server_clock.to_local(entry.deadline_ms)
        if self.outcome:
            yield from self.find_watchers()
        elif self._started > self.deadline:
            self.overruled = EXPIRED
            yield from self.find_watchers()
        elif not self.overruled:
            self._obey_freeze()
            yield from self.run_handlers()
        yield from self._end()

    def _resume(self) -> None:
        entry = self.entry
        self.settle_with_all()
        if entry.deliveries > CRASHES_TO_DEAD_LETTER + 1:  # even settling it is fatal
            self._forget_handlers(_CRASHED)
        elif entry.saved:
            self.outcome, self.verdict = entry.saved, unpackb(entry.saved.verdict)
            apply_changes(self.event.data, self.verdict)
        elif entry.deliveries > CRASHES_TO_DEAD_LETTER:
            self.overruled, entry.deadline_ms = _failed(_CRASHED), math.inf

    def _end(self) -> Iterator[Call]:
        yield from self.conclude_and_settle()
        if self.state is RUNNING:
            self.state = DECIDED
        elif self.state is REFUNDING:
            yield from self._refund()

    # The steps of the rule that differ on a bus.

    def conclude(self) -> Verdict | None:
        if self.outcome and not (self.outcome.status == "allowed" and (self.failure or self.event.blocked)):
            return self.verdict  # an earlier worker saved it
        if self.failure and not self.overruled:
            self._retry_if_possible()
        if self.state is not RUNNING:
            return None
        if self.overruled or self.failure or not self._check_data():
            self._edit = Edit.none(self.entry.data)
        else:
            self._obey_freeze()  # again, as one may have come while a handler ran
        verdict = Run.conclude(self)
        assert verdict is not None
        self.outcome = self._packed(verdict)
        return verdict

    def review(self) -> Verdict:
        lane, policy, header = self.lane, self.policy, self.entry.header
        return lane.outages.retry_until_connected(
            lambda: ask_for_review(
                *(lane.bus, header, self._edit, self.asking, self.event.occurrence),
                limits=policy.limits,
                secrets=policy.secrets,
                recorder=policy.recorder_for(header),
                is_emitted=lane.is_emitted,
                evidence=self.evidence,
            )
        )

    def commit(self, settlements: Settlements | None) -> bool:
        assert self.outcome is not None
        returns_approval = self.outcome.status != "allowed" and self._may_hold_approval()
        if not (settlements or returns_approval):
            return True  # finishing the event commits it, a round trip sooner
        if (answer := self.lane.save_outcome(self.entry, self.outcome)) != DONE:
            self._turned_away(answer)
        elif returns_approval:
            self._return_approval()
        return answer == DONE

    # What the executor asks and reports.

    def time_limit(self, call: Call) -> float:
        timeout, left = call.handler.timeout, self.deadline - call.started
        if call.handler.mode == "shadow":
            if left == math.inf:
                return timeout or _EMITTED_SHADOW_SECONDS
            allowance = max(self._started + _SHADOW_SECONDS - call.started, _SHORTEST_SHADOW)
            return min(timeout or math.inf, allowance, left / 10 if left > 0 else math.inf)
        if left <= 0:  # state is settled, however late it is
            return timeout or HANDLER_SECONDS
        return min(timeout or HANDLER_SECONDS, max(left - min(left / 5, _LONGEST_MARGIN), _SHORTEST_CALL))

    def time_out(self, call: Call) -> None:
        """The call's time is up. Its thread may still run, and then holds an event that no longer counts."""
        limit, own_limit = self.time_limit(call), call.handler.timeout or HANDLER_SECONDS
        if call.is_step and not call.handler.may_be_overruled and not call.exemption:
            self.event = self._new_event()
            self.event.data = unpackb(self.entry.data)
        queued = self._started - self.lane.server_clock.to_local(self.entry.time_ms)
        is_cut_short = limit < own_limit and call.is_step and call.handler.mode != "shadow"
        if is_cut_short and queued > self.deadline - self._started and not self.entry.failures:
            self.overruled = EXPIRED  # the queue took most of the time, so the handler is not to blame
        self.end_call(call, call.timeout_error(limit))

    def skip(self, call: Call) -> None:
        self.end_call(call, HandlerTimeoutError("It was left out, as its earlier calls have not returned."))

    def returned_late(self, call: Call) -> None:
        """On the thread of a call that came back after its time was up."""
        handler, given = call.handler, call.given
        if not (call.is_step and given):
            return
        if handler.mode == "shadow" and given.blocked:
            log.info("Would have been blocked", handler=handler.name, reason=given.reason)
        if handler in self.chain.settlers and (status := self.lane.recorded_status(self.entry)):
            try:
                if status != "allowed":
                    handler.complete(handler.func.settle(given, status))  # type: ignore[attr-defined]
            except BaseException:
                log.exception("Cannot give back what a late handler counted", handler=handler.name)

    def write_off(self, why: str) -> None:
        """End the event as a dead letter, with no handler's help."""
        self._forget_handlers(why)
        self.state, self.next_calls = RUNNING, self._end()

    def finished(self, answer: int) -> None:
        """Take in what finish.lua answered."""
        if answer != DONE:
            self.state = RUNNING
            self._turned_away(answer)
            self.next_calls = self._end()
            return
        self._report()
        if self.unsettled:  # tried again now that the caller has its verdict
            self.settlers = {handler: None for handler in self.settlers if handler in self.unsettled}
            self.state, self.next_calls = REFUNDING, self._refund()
        else:
            self.state = OVER

    def close(self) -> None:
        """An exception's traceback leads back here, so the event would stay until the next collection."""
        self.failure = None

    def log_fields(self) -> dict[str, Any]:
        header, current = self.entry.header.get, self.current[:]
        fields = {"trace_id": header("trace_id"), "event_name": header("name"), "event_id": header("id")}
        return fields | {"source": header("source"), "handler": current[0].handler.name if current else None}

    # When things go wrong.

    def _retry_if_possible(self) -> None:
        """Leave the event with Redis for another attempt, if one is left and the caller has the time."""
        assert self.failure is not None
        settings, retries, culprit = self._services.settings, self.event.retries, self.failure[0].name
        backoff = min(settings.retry_delay * 2 ** min(retries, 30), LONGEST_BACKOFF)
        delay = backoff * random.uniform(0.75, 1.25)
        time_needed = delay + max(self.clock() - self._started, _SHORTEST_ATTEMPT)
        if retries >= settings.retries or self.clock() + time_needed > self.deadline:
            return
        self._note_failure(culprit, self.error)
        if (answer := self.lane.retry_later(self.entry, delay)) != DONE:
            self._turned_away(answer)
            return
        self.state = OVER
        self._services.tally.attempts.append((None, self.steps, None))
        if self.spans:
            self.spans.end("retrying", culprit)
        line = self.log_fields() | {"handler": culprit, "duration_ms": self._duration_ms()}
        log.warning("Attempt failed", **line, error=self.error, attempt=retries + 1, retry_in=round(delay, 3))

    def _turned_away(self, answer: int) -> None:
        assert answer in (NOT_OURS, TOO_LATE)
        self.outcome, self.overruled = None, EXPIRED
        if answer == NOT_OURS:
            self.state, self.unsettled = REFUNDING, []

    def _refund(self) -> Iterator[Call]:
        """Settle by the status on record. While there is none a charge stays, as that can never overspend."""
        self.deadline = -math.inf
        for _ in range(_REFUND_TRIES):
            self.watchers = [handler for handler in self.watchers if handler in self.unsettled]
            if not (self.settlers or self.watchers or self.event.approved):
                break
            if (status := self.lane.recorded_status(self.entry)) is None:
                break
            if status == "allowed":
                self.settlers = {}
            elif self.event.approved:
                self._return_approval()
            yield from self.settle(self.settlements(status), status)
            if not self.unsettled:
                break
        self.state = OVER

    def _forget_handlers(self, why: str) -> None:
        self.entry.write_off()
        self.chain, self.event, self.settlers, self.watchers = _NO_HANDLERS, self._new_event(), {}, []
        self.overruled, self.outcome = _failed(why), None

    def _note_failure(self, handler: str | None, error: str | None) -> None:
        masked = masked_words(error or "It failed.", self.policy.recorder_for(self.entry.header).masker)
        failure = {"at": datetime.now(UTC).isoformat(), "handler": handler, "error": masked}
        known = {"place": self.failure and place_of(self.failure[1]), "rerun": b"rerun" in self.entry.fields}
        self.entry.failures.append(failure | {name: value for name, value in known.items() if value})

    def _may_hold_approval(self) -> bool:
        if not self.entry.has_run_before:
            return bool(self.event.approved)
        return any(handler.mode in ("review", "ask") for handler, _ in self.chain.links)

    def _return_approval(self) -> None:
        lane, entry, occurrence = self.lane, self.entry, self.event.occurrence
        lane.outages.retry_until_connected(
            lambda: return_approval(lane.bus, entry.header, entry.data, occurrence)
        )

    # From the entry to an event, and from the verdict to an outcome.

    def _new_event(self) -> Event:
        entry = self.entry
        occurrence = f"{self.lane.label}:{entry.id.decode()}:{entry.header['id']}"
        return Event.delivered(entry.header, occurrence, len(entry.failures))

    def _obey_freeze(self) -> None:
        latest = self._services.heartbeat.snapshot
        freeze = latest.freezes and latest.freeze_of(self.entry.header.get("source"))
        if freeze and not self.event.blocked:
            self.block("freeze", freeze.explain())

    def _check_data(self) -> bool:
        """Whether the data, as the handlers left it, can travel back. No retry would mend it if not."""
        limits = self.policy.limits
        try:
            edit = self._edit = Edit.by_handlers(self.entry.data, self.event.data, limits.event_depth)
            if edit.changes:
                check_size(len(edit.packed_after), limits, edit.after)
        except InvalidEventError as error:
            self.overruled = _failed(f"After the handlers: {error}")
            return False
        return True

    def _packed(self, verdict: Verdict) -> Outcome:
        """Completes the verdict, and packs it."""
        entry, policy, status, retries = self.entry, self.policy, verdict["status"], self.event.retries
        verdict |= self.details(verdict)
        verdict["duration_ms"] = self._duration_ms()
        if policy.hooks.policy:
            verdict["policy"] = policy.hooks.policy
        if retries:
            verdict["retries"] = retries
        if status == "failed":
            verdict["error"] = verdict["reason"]
            self._note_failure(verdict.get("blocked_by"), verdict["error"])
        # An exception's text may hold a secret of the worker's own, which is not for the agent to read.
        if self.notes:
            verdict["notes"] = masked_words(self.notes, policy.secrets)
        if error := verdict.get("error"):
            verdict["error"] = masked_words(error, policy.secrets)
            if verdict.get("reason") == error:
                verdict["reason"] = verdict["error"]
        record = policy.recorder_for(entry.header).record(entry.header, verdict, self._edit)
        for_caller = verdict | self._edit.changes
        if "reason" in verdict:
            for_caller["reason"] = verdict["reason"][:_LONGEST_REASON]
        failures = pack(entry.failures) if status == "failed" else b""
        return _as_outcome((status, retries, record, failures, pack(for_caller)))

    def _report(self) -> None:
        assert self.outcome is not None
        lane, verdict, status = self.lane, self.verdict, self.outcome.status
        latency_ms = max(lane.server_clock.to_server(self.clock()) - self.entry.time_ms, 0)
        self._services.tally.attempts.append((status, self.steps, None if lane.is_emitted else latency_ms))
        lane.count(self.entry, self.outcome, verdict["duration_ms"])
        if self.spans:
            self.spans.end(status, verdict.get("blocked_by"))
        if status == "allowed" and self._services.settings.log_level != "debug":
            return
        level, message = _LOG_LINES[status]
        line = self.log_fields() | {"handler": verdict.get("blocked_by"), "blocked": status != "allowed"}
        line |= {key: verdict[key] for key in _LOGGED if key in verdict}
        if self.failure and status == "failed":
            line["exc_info"] = self.failure[1]
        getattr(log, level)(message, **line)

    def _duration_ms(self) -> float:
        return int((self.clock() - self._started) * 1e6) / 1e3


def _failed(why: str) -> Verdict:
    return stopped("failed", None, why)
