"""The one rule by which an event is judged, for workers, `HookManager`, backtests and `hookbus.testing`.

1. Run the handlers in order, until one stops the event or fails.
2. Conclude: turn what they did into a verdict.
3. Settle: tell stateful handlers that verdict. If that fails an allowed event, go back to 2.

A `Run` calls no handler itself. It yields each `Call`, and its driver makes the call and reports how it
ended. So the same rule serves plain code, async code, and a worker that has to leave a hung thread behind.
"""

from __future__ import annotations

import logging
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from hookbus.chain.event import Event
from hookbus.chain.handler import Handler, HandlerFunction
from hookbus.chain.matchers import BaseMatcher, ask
from hookbus.chain.result import Result, Step, StepOutcome, Verdict, result_of
from hookbus.errors import HandlerTimeoutError, describe

if TYPE_CHECKING:
    from hookbus.chain.spans import Spans

EXPIRED = {"status": "expired", "reason": "The caller's deadline passed before the event was finished."}
_NO_REVIEWER = "This needs a person's review, and there is no bus to ask one."
_SPARE_SECONDS = 0.05  # with less time left, handlers in shadow are left out

Settlements = list[tuple[Handler, str]]  # who is to be told the verdict, and by which method

log = logging.getLogger("hookbus")


# A handler, and what is left of its matcher once the event's name is known: None if it always applies.
# A plain tuple, since Python unpacks a named one much more slowly.
Link = tuple[Handler, BaseMatcher | None]


class Chain:
    """What to run, in order, for one event name. It never changes, so one event sees one set of hooks."""

    def __init__(self, links: list[Link], watchers: list[Link]) -> None:
        self.links, self.watchers = links, watchers
        self.settlers = {handler: None for handler, _ in links if hasattr(handler.func, "settle")}
        # With only default options, a handler runs on the event itself, and its stop or its error is final.
        self.is_plain = not (watchers or self.settlers) and all(
            (each.on_error, each.mode) == ("raise", "enforce")
            and not (each.timeout or each.owner or each.exception)
            for each, _ in links
        )
        self.plain_calls = [(_only_if(condition, handler.func), handler) for handler, condition in links]


def _only_if(condition: BaseMatcher | None, func: HandlerFunction) -> HandlerFunction:
    return func if condition is None else lambda event: func(event) if ask(condition, event) else None


class Call:
    """One call into users' code: a handler's matcher and function (a step), or its `settle` or `watch`."""

    __slots__ = ("condition", "event", "exemption", "func", "given", "handler", "is_step", "started")

    def __init__(
        self,
        handler: Handler,
        condition: BaseMatcher | None,
        func: HandlerFunction,
        event: Event,
        started: float,
        is_step: bool = True,
    ) -> None:
        self.handler, self.condition, self.func = handler, condition, func
        self.event, self.started, self.is_step = event, started, is_step
        self.given: Event | None = None  # the event, or a draft of it, once the matcher has said yes
        self.exemption: str | None = None  # why the event is exempt from this handler

    def make(self) -> Any:
        event, handler = self.event, self.handler
        if self.condition is not None and not ask(self.condition, event):
            return None
        if handler.exception and self.is_step:
            self.exemption = handler.exception(event) or None
        if handler.may_be_overruled or self.exemption or not self.is_step:
            event = event.copy()  # a draft, as what it does to the event may have to be dropped
        self.given = event
        return self.func(event)

    def timeout_error(self, seconds: float) -> HandlerTimeoutError:
        return HandlerTimeoutError(f"Handler {self.handler.name!r} timed out after {seconds:.3g} s.")


class Run:
    """One event's way through its chain. A subclass may change `review`, `conclude` and `commit`."""

    __slots__ = (
        *("chain", "event", "clock", "deadline", "spans", "steps", "notes", "evidence", "asking", "failure"),
        *("error", "overruled", "verdict", "settlers", "watchers", "unsettled", "_before_teams"),
    )

    def __init__(self, chain: Chain, event: Event, clock: Callable[[], float] = perf_counter) -> None:
        self.chain, self.event, self.clock = chain, event, clock
        self.deadline = math.inf  # by `clock`
        self.spans: Spans | None = None
        self.steps: list[tuple[str, StepOutcome, float]] = []
        self.notes: dict[str, str] = {}
        self.evidence: dict[str, Sequence[dict[str, str]]] = {}
        self.asking: dict[Handler, str | None] = {}  # the handlers that want a review, and why
        self.failure: tuple[Handler, BaseException] | None = None
        self.error: str | None = None
        self.overruled: Verdict | None = None  # the verdict, whatever the handlers did
        self.verdict: Verdict = {}  # until it has concluded
        self.settlers: dict[Handler, None] = {}  # those that may have counted the event, in order
        self.watchers: list[Handler] = []
        self.unsettled: list[Handler] = []  # their `settle` or `watch` failed
        self._before_teams: Event | None = None  # the event as it was when the first scoped handler came

    def calls(self) -> Iterator[Call]:
        yield from self.run_handlers()
        yield from self.conclude_and_settle()

    # 1. Run the handlers.

    def run_handlers(self) -> Iterator[Call]:
        shadows: list[tuple[Link, Event]] = []
        is_simple = self.chain.is_plain and not self.spans
        for handler, condition in self.chain.links:
            event = self.event  # a worker replaces an event that a hung handler still holds
            if event.blocked or self.failure or self.overruled:
                break
            if (now := self.clock()) > self.deadline:
                self.overruled = EXPIRED
            elif is_simple:
                yield Call(handler, condition, handler.func, event, now)
            else:
                if handler.scoped and not self._before_teams and (self.settlers or self.chain.watchers):
                    self._before_teams = event.copy()
                if handler.mode == "shadow" and self.deadline != math.inf:
                    # It runs last, so that it cannot use the time of those that decide.
                    shadows.append(((handler, condition), event.copy()))
                else:
                    yield Call(handler, condition, self._traced(handler), event, now)
        if self.chain.watchers:
            yield from self.find_watchers()
        if shadows:
            yield from self._run_shadows(shadows)

    def find_watchers(self) -> Iterator[Call]:
        """A watcher whose matcher fails must still be able to fail the event."""
        for handler, condition in self.chain.watchers:
            call = Call(handler, condition, lambda event: None, self._seen_by(handler), self.clock(), False)
            yield call
            if call.given is not None:
                self.watchers.append(handler)

    def _run_shadows(self, shadows: list[tuple[Link, Event]]) -> Iterator[Call]:
        for (handler, condition), event in shadows:
            if (now := self.clock()) + _SPARE_SECONDS < self.deadline:
                yield Call(handler, condition, self._traced(handler), event, now)
        places = {handler.name: place for place, (handler, _) in enumerate(self.chain.links)}
        self.steps.sort(key=lambda step: places.get(step[0], len(places)))

    def end_call(self, call: Call, error: BaseException | None) -> None:
        """The driver's report."""
        handler = call.handler
        if error is not None:
            outcome = self._raised(call, error)
        elif call.given is self.event and not self.event.blocked:
            outcome = "passed"
        elif call.given is None or not call.is_step:
            return
        else:
            outcome = self._returned(call)
        if not call.is_step:
            self.unsettled.append(handler)
        elif self.chain.settlers and handler in self.chain.settlers:
            self.settlers[handler] = None
        seconds = self.clock() - call.started
        self.steps.append((handler.name, outcome, int(seconds * 1e6) / 1e3))
        if self.spans:
            self.spans.end_step(handler, outcome, error, seconds)

    def _returned(self, call: Call) -> StepOutcome:
        handler, event, given = call.handler, self.event, call.given
        assert given is not None
        if given.blocked and given.evidence and not call.exemption:
            self.evidence[handler.name] = given.evidence
        if call.exemption:
            if not given.blocked and (handler.mode == "shadow" or given.data == event.data):
                return "passed"
            self.notes[handler.name] = call.exemption
            return "excepted"
        if handler.mode == "shadow":
            if not given.blocked:
                return "passed"
            self.notes[handler.name] = given.reason or ""
            return "shadowed"
        if given is not event:
            event.adopt(given)
        if not event.blocked:
            return "passed"
        if handler.owner:
            event.reason = f"{event.reason or 'Stopped.'} (owner: {handler.owner})"
        if handler.mode in ("review", "ask"):
            self.asking[handler], self.notes[handler.name] = event.reason, event.reason or ""
            event.lift_block()
            return "review"
        event.blocked_by = handler.name
        return "blocked"

    def _raised(self, call: Call, error: BaseException) -> StepOutcome:
        handler, event = call.handler, self.event
        may_fail = not call.is_step and getattr(handler.func, "watch_may_fail", False)
        # A later error must not hide who stopped or failed the event first.
        is_stopped = self.verdict.get("status", "allowed") != "allowed"
        is_decided = is_stopped or self.failure or (event.blocked and not call.is_step)
        if (
            handler.mode == "shadow"
            or handler.on_error == "continue"
            or may_fail
            or is_decided
            or call.exemption
        ):
            self.notes[handler.name] = call.exemption or describe(error)
            about = {"trace_id": event.trace_id, "event_name": event.name, "handler": handler.name}
            log.warning("Handler %r failed and was passed over", handler.name, exc_info=error, extra=about)
        elif handler.on_error == "block":
            self.error = describe(error)
            self.block(handler.name, self.error)
        else:
            self.error, self.failure = describe(error), (handler, error)
        if call.exemption:  # no answer of the handler's would have counted
            return "excepted"
        return "timeout" if isinstance(error, HandlerTimeoutError) else "error"

    def block(self, by: str, reason: str | None) -> None:
        self.event.stop(reason)
        self.event.blocked_by = by

    # 2. Conclude, and 3. settle.

    def conclude_and_settle(self) -> Iterator[Call]:
        while verdict := self.conclude():
            self.verdict, status = verdict, verdict["status"]
            settlements = self.settlements(status) if self.settlers or self.watchers else None
            if not self.commit(settlements):
                continue
            if settlements:
                yield from self.settle(settlements, status)
            if status != "allowed" or not (self.failure or self.event.blocked):
                return

    def conclude(self) -> Verdict | None:
        """The verdict as things stand. A subclass gives None to end the run without one."""
        event = self.event
        if self.overruled:
            return dict(self.overruled)
        if self.failure:
            return stopped("failed", self.failure[0].name, self.error)
        if event.blocked:
            return stopped("blocked", event.blocked_by, event.reason, event.retry_after)
        if not self.asking:
            return {"status": "allowed"}
        verdict = self.review()
        if verdict["status"] == "allowed":
            event.approved = tuple(handler.name for handler in self.asking)
        return verdict

    def review(self) -> Verdict:
        """The verdict when only handlers that want a review stand in the way. Here nobody can be asked."""
        handler, reason = next(iter(self.asking.items()))
        self.block(handler.name, reason or _NO_REVIEWER)
        return stopped("blocked", handler.name, self.event.reason)

    def commit(self, settlements: Settlements | None) -> bool:
        """Make the verdict final before anything is settled by it. False asks for a new conclusion."""
        return True

    def settlements(self, status: str) -> Settlements:
        return [(handler, "watch") for handler in self.watchers] + [
            (handler, "settle")
            for handler in self.settlers
            if status != "allowed" or getattr(handler.func, "settles_allowed", True)
        ]

    def settle(self, settlements: Settlements, status: str) -> Iterator[Call]:
        self.unsettled = []
        for handler, method in settlements:
            tell = _with_status(getattr(handler.func, method), status)
            yield Call(handler, None, tell, self._seen_by(handler), self.clock(), False)

    def settle_with_all(self) -> None:
        """For when an earlier attempt may have got further along the chain than this one will."""
        self.settlers = dict(self.chain.settlers)

    def _seen_by(self, handler: Handler) -> Event:
        """A team's handler must not be able to hide an event from the company's."""
        if handler.scoped or not (earlier := self._before_teams):
            return self.event
        earlier.blocked, earlier.approved = self.event.blocked, self.event.approved
        return earlier

    # What there is to tell.

    def details(self, verdict: Verdict) -> Verdict:
        """The result's other fields. Empty ones are left out, as a bus keeps each verdict for minutes."""
        details: Verdict = {"steps": self.steps} if self.steps else {}
        if self.error:
            details["error"] = self.error
        if self.evidence:
            details["evidence"] = self.evidence
        if self.notes:
            details["notes"] = self.notes
            details["shadowed"] = [name for name, outcome, _ in self.steps if outcome == "shadowed"]
            if excepted := [name for name, outcome, _ in self.steps if outcome == "excepted"]:
                details["exceptions"] = {name: self.notes[name] for name in excepted}
        if verdict["status"] != "allowed":
            for handler, _ in self.chain.links:
                if handler.name == verdict.get("blocked_by"):
                    about = {"owner": handler.owner, "description": handler.description}
                    details |= {name: text for name, text in about.items() if text}
        return details

    def result(self, **fields: Any) -> Result:
        steps: Verdict = {"steps": [Step(*step) for step in self.steps]}
        return result_of(self.event, **self.verdict | self.details(self.verdict) | steps | fields)

    def start_tracing(self, traceparent: str | None = None) -> None:
        """Spans go under the current one. A worker gives the event's `traceparent`, or "" if it has none."""
        from hookbus.chain.spans import Spans

        self.spans = Spans(self.event, traceparent)

    def _traced(self, handler: Handler) -> HandlerFunction:
        return self.spans.around(handler) if self.spans else handler.func


def is_tracing() -> bool:
    """Whether the program has set an OpenTelemetry provider. Many libraries import the API and set none."""
    # The public way to ask costs a microsecond. Should the name change, spans are made in any case.
    api = sys.modules.get("opentelemetry.trace")
    return api is not None and getattr(api, "_TRACER_PROVIDER", True) is not None


def stopped(status: str, by: str | None, reason: object, retry_after: float | None = None) -> Verdict:
    fields = {
        "status": status,
        "blocked_by": by,
        "reason": reason and str(reason),
        "retry_after": retry_after,
    }
    return {name: value for name, value in fields.items() if value is not None}


def _with_status(method: Callable[[Event, str], Any], status: str) -> HandlerFunction:
    return lambda event: method(event, status)
