"""One attempt at one event, from its entry to its ending.

A job does not call users' code. It hands out turns, and whichever thread holds the job takes them. So
when a turn runs out of time, its thread can be left behind while another goes on with the job.
"""

from __future__ import annotations

import math
import random
from collections.abc import Iterator
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any

from msgpack import unpackb

from hookbus.bus.message import check_size
from hookbus.bus.records import masked_words
from hookbus.bus.values import repack_data
from hookbus.bus.verdicts import Edit, Verdict, apply_changes
from hookbus.chain.event import Event
from hookbus.chain.index import Chain
from hookbus.chain.result import Status
from hookbus.chain.run import Run, Turn
from hookbus.chain.tracing import start_run
from hookbus.errors import InvalidEventError
from hookbus.worker.ending import Ending, add_particulars, pack_ending, stopped
from hookbus.worker.entry import Entry
from hookbus.worker.refunds import refunding_turns
from hookbus.worker.reports import report_retry
from hookbus.worker.reviewing import ask_for_review, return_approval
from hookbus.worker.rules import Rules
from hookbus.worker.settings import CRASHES_TO_DEAD_LETTER, HANDLER_SECONDS, LONGEST_BACKOFF

if TYPE_CHECKING:
    from hookbus.worker.lane import Lane

DONE, NOT_OURS, TOO_LATE = 1, 0, -1  # what the scripts answer

_LONGEST_MARGIN = 0.25  # of the caller's time, kept back so that it can be told which handler hung
_SHORTEST_TURN = 0.02  # a handler that got less is not to blame for the deadline
_SHORTEST_ATTEMPT = 0.1
_EXPIRED = "The caller's deadline passed before the event was finished."
_CRASHED = f"The event's worker process was lost {CRASHES_TO_DEAD_LETTER} times, the last while it ran alone."
_NO_HANDLERS = Chain([], [])


class Job:
    __slots__ = (
        "_fatal",
        "_is_late",
        "_started",
        "_used_approval",
        "deadline",
        "ending",
        "entry",
        "is_unsettled",
        "lane",
        "rules",
        "run",
        "running",
        "turns",
        "verdict",
    )

    run: Run
    verdict: Verdict

    def __init__(self, lane: Lane, entry: Entry, rules: Rules) -> None:
        self.lane, self.entry, self.rules = lane, entry, rules
        self.turns = self._attempt()
        self.running: list[Turn] = []  # the turn now being taken; whoever removes it decides how it ended
        self.ending: Ending | None = None  # stays None if the event was put off, or is no longer ours
        self.deadline = self._started = 0.0
        self._is_late = self._used_approval = self.is_unsettled = False
        self._fatal: str | None = None  # an error that no retry could mend

    def time_limit(self, turn: Turn) -> float:
        limit, left = turn.handler.timeout or HANDLER_SECONDS, self.deadline - turn.started
        if left <= 0:  # state is settled, however late it is
            return limit
        return min(limit, max(left - min(left / 5, _LONGEST_MARGIN), _SHORTEST_TURN))

    def time_out(self, turn: Turn) -> None:
        """End a turn whose thread still runs. That thread keeps an event which no longer counts."""
        if turn.is_step and not turn.on_draft:
            self.run.event = self._event(unpackb(self.entry.data))
        self.run.end_turn(turn, turn.timed_out(self.time_limit(turn)))

    def expire(self) -> None:
        """The server found the ending too late. End again, as expired, and give back what was charged."""
        self._is_late, self.ending, self.turns = True, None, self._conclude()

    def refund(self) -> Iterator[Turn]:
        """The turns that are left when another worker has the event, or its settling failed."""
        self.ending, self.deadline = None, 0.0
        return refunding_turns(self, with_approval=self._used_approval)

    def write_off(self, error: str) -> Iterator[Turn]:
        """The turns that end the event as a dead letter, with no handler's help."""
        self.entry.write_off()
        self.run = Run(_NO_HANDLERS, self._event({}))
        self._fatal, self._is_late, self.ending = error, False, None
        return self._conclude()

    def about(self) -> dict[str, Any]:
        """For log lines."""
        header, running = self.entry.header.get, self.running[:]
        about = {"trace_id": header("trace_id"), "event_name": header("name"), "event_id": header("id")}
        return about | {"source": header("source"), "handler": running[0].handler.name if running else None}

    def _attempt(self) -> Iterator[Turn]:
        entry, self._started = self.entry, perf_counter()
        try:
            event = self._event(entry.open(self.rules.limits))
        except InvalidEventError as error:
            return (yield from self.write_off(f"The entry is malformed. {error}"))
        if entry.deliveries > CRASHES_TO_DEAD_LETTER + 1:  # even settling it is fatal
            return (yield from self.write_off(_CRASHED))
        self.deadline = self.lane.clock.to_local(entry.deadline_ms)
        chain = self.rules.hooks.chain_for(event.name)
        run = self.run = start_run(chain, event, entry.header.get("traceparent", ""))
        if entry.held:
            self.ending, self.verdict = entry.held, unpackb(entry.held.verdict)
            apply_changes(event.data, self.verdict)
            yield from run.watching_turns()
        elif entry.deliveries > CRASHES_TO_DEAD_LETTER:
            self._fatal, entry.deadline_ms = _CRASHED, math.inf
        elif self._started > self.deadline:
            self._is_late = True
        else:
            self._obey_freeze()
            for turn in run.turns():
                if turn.started > self.deadline:
                    self._is_late = True
                    break
                yield turn
        return (yield from self._conclude())

    def _conclude(self) -> Iterator[Turn]:
        """If state was touched, the ending goes on record first. A takeover then resumes at the settling."""
        run, entry, lane = self.run, self.entry, self.lane
        if entry.has_run_before:
            run.settle_all()
        while True:
            if self.ending is None:
                if run.failure and not self._is_late and (answer := self._put_off()) in (DONE, NOT_OURS):
                    return None if answer == DONE else (yield from self.refund())
                self._decide()
            status: Status = self.verdict["status"]
            returns_approval = status != "allowed" and self._may_hold_approval()
            if not (returns_approval or ((run.settlers or run.watchers) and run.settlements(status))):
                return None
            if (answer := lane.save_progress(entry, self.ending)) != DONE:
                self.ending, self._is_late = None, True
                if answer == NOT_OURS:
                    return (yield from self.refund())
                continue
            entry.held = self.ending
            if returns_approval:
                lane.outages.persist(partial(return_approval, lane.bus, entry, run.event.occurrence))
            steps = len(run.steps)
            yield from run.settling_turns(status)
            if status != "allowed" or run.status == "allowed":
                self.is_unsettled = len(run.steps) > steps  # tried again once the caller has its verdict
                return None
            self.ending = None  # settling failed, so the event is not allowed after all

    def _put_off(self) -> int | None:
        """Hand a failed attempt to Redis for a retry, if one is left and the caller has the time for it."""
        settings, retries = self.lane.settings, self.run.event.retries
        backoff = min(settings.retry_delay * 2 ** min(retries, 30), LONGEST_BACKOFF)
        delay = backoff * random.uniform(0.75, 1.25)
        time_needed = delay + max(self.duration_ms() / 1000, _SHORTEST_ATTEMPT)
        if retries >= settings.retries or perf_counter() + time_needed > self.deadline:
            return None
        self._note_failure()
        answer = self.lane.save_progress(self.entry, None, delay)
        if answer == DONE:
            report_retry(self, delay)
        self._is_late = answer == TOO_LATE
        return answer

    def _decide(self) -> None:
        run, entry, rules = self.run, self.entry, self.rules
        if not (self._is_late or self._fatal or run.failure) and (edit := self._edit()):
            verdict = self._ruling(edit)
        elif self._is_late:
            verdict, edit = stopped("expired", None, _EXPIRED), Edit.none(entry.data)
        else:
            culprit, why = self._note_failure()
            verdict, edit = stopped("failed", culprit, why) | {"error": why}, Edit.none(entry.data)
        add_particulars(verdict, run, rules)
        verdict["duration_ms"] = self.duration_ms()
        self.verdict, self.ending = verdict, pack_ending(entry.header, verdict, edit, entry.attempts, rules)

    def _edit(self) -> Edit | None:
        published, limits = self.entry.data, self.rules.limits
        try:
            data, packed = repack_data(self.run.event.data, published, limits.event_depth)
            check_size(len(packed), limits, data)
        except InvalidEventError as error:
            self._fatal = f"After the handlers: {error}"
            return None
        return Edit(published, data, packed)

    def _ruling(self, edit: Edit) -> Verdict:
        """The verdict of a chain that ran to its end or to a stop."""
        self._obey_freeze()  # again, as one may have come while a handler ran
        run, event = self.run, self.run.event
        if event.blocked:
            return stopped("blocked", event.blocked_by, event.reason, event.retry_after)
        if not run.asking:
            return {"status": "allowed"}
        ask = partial(ask_for_review, self.lane.bus, self.rules, self.entry.header, edit, run)
        verdict = self.lane.outages.persist(partial(ask, is_emitted=self.lane.is_emitted))
        self._used_approval = verdict["status"] == "allowed"
        event.approved = tuple(run.asking) if self._used_approval else ()
        return verdict

    def duration_ms(self) -> float:
        return int((perf_counter() - self._started) * 1e6) / 1e3

    def _event(self, data: dict[str, Any]) -> Event:
        occurrence = f"{self.lane.label}:{self.entry.id.decode()}:{self.entry.header['id']}"
        return self.entry.as_event(data, occurrence)

    def _obey_freeze(self) -> None:
        event, rules = self.run.event, self.lane.heartbeat.rules
        freeze = rules.freeze_of(self.entry.header.get("source")) if rules.freezes else None
        if freeze and not event.blocked:
            event.stop(freeze.explain())
            event.blocked_by = "freeze"

    def _may_hold_approval(self) -> bool:
        may_ask = (link.handler.mode in ("review", "ask") for link in self.run.chain.links)
        return self._used_approval or (self.entry.has_run_before and any(may_ask))

    def _note_failure(self) -> tuple[str | None, str]:
        culprit = self.run.failure and self.run.failure[0].name
        why = self._fatal or self.run.error or "It failed."
        self.entry.note_failure(culprit, masked_words(why, self.rules.recorder.masker))
        return culprit, why
