"""One event's way through its chain: the rule for modes, errors and timeouts stands here, once."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from time import perf_counter
from typing import Any

from hookbus.chain.event import Event
from hookbus.chain.handler import Handler
from hookbus.chain.index import Chain, Link
from hookbus.chain.matchers import ask
from hookbus.chain.result import Outcome, Status
from hookbus.errors import HandlerTimeoutError, describe

log = logging.getLogger("hookbus")


class Turn:
    """One call into users' code on behalf of a handler: its matcher, if any, and then `func`."""

    __slots__ = ("condition", "event", "exception", "func", "handler", "is_step", "on_draft", "started")

    def __init__(self, link: Link, func: Callable[[Event], Any], on_draft: bool, is_step: bool) -> None:
        self.handler, self.condition = link
        self.func, self.on_draft, self.is_step = func, on_draft, is_step
        self.event: Event | None = None  # what `func` was given; None until the matcher has said yes
        self.exception: str | None = None  # why the event is exempt from this handler
        self.started = perf_counter()

    def call(self, event: Event) -> Any:
        if self.condition is not None and not ask(self.condition, event):
            return None
        if self.is_step and self.handler.exception and (why := self.handler.exception(event)):
            self.exception, self.on_draft = why, True
        self.event = event.copy() if self.on_draft else event
        return self.func(self.event)

    def timed_out(self, seconds: float) -> HandlerTimeoutError:
        return HandlerTimeoutError(f"Handler {self.handler.name!r} timed out after {seconds:.3g} s.")


class Run:
    """Hands out turns and takes in how they ended. Who calls the code, and times it, is up to a driver."""

    def __init__(self, chain: Chain, event: Event) -> None:
        self.chain, self.event = chain, event
        self.steps: list[tuple[str, Outcome, float]] = []
        self.shadowed: list[str] = []
        self.notes: dict[str, str] = {}
        self.asking: dict[str, str | None] = {}  # the handlers that want a review, and why
        self.askers: list[Handler] = []  # those same handlers
        self.exceptions: dict[str, str] = {}
        self.failure: tuple[Handler, BaseException] | None = None
        self.error: str | None = None
        self.settlers: list[Handler] = []
        self.watchers: list[Handler] = []

    @property
    def status(self) -> Status:
        if self.failure:
            return "failed"
        return "blocked" if self.event.blocked else "allowed"

    def particulars(self, status: str, blocked_by: str | None) -> dict[str, Any]:
        """The result's fields that come from the handlers' own settings. Empty ones are left out."""
        fields: dict[str, Any] = {"exceptions": self.exceptions}
        if status == "pending":
            fields["ask"] = all(handler.mode == "ask" for handler in self.askers)
        for handler, _ in self.chain.links if blocked_by else ():
            if handler.name == blocked_by:
                fields |= {"owner": handler.owner, "description": handler.description}
        return {name: value for name, value in fields.items() if value}

    def turns(self) -> Iterator[Turn]:
        """The handlers in order, until one stops the event or fails."""
        for link in self.chain.links:
            if self.event.blocked or self.failure:
                break
            handler = link.handler
            on_draft = handler.mode == "shadow" or handler.on_error == "continue" or bool(handler.timeout)
            yield Turn(link, handler.func, on_draft, True)
        if self.chain.watchers:
            yield from self.watching_turns()

    def watching_turns(self) -> Iterator[Turn]:
        """Find who watches this event. A watcher that cannot tell must still be able to fail it."""
        for link in self.chain.watchers:
            turn = Turn(link, _do_nothing, False, False)
            yield turn
            if turn.event is not None:
                self.watchers.append(link.handler)

    def settle_all(self) -> None:
        """Settle with every handler, because an earlier attempt may have got further than this one."""
        self.settlers = [link.handler for link in self.chain.links if hasattr(link.handler.func, "settle")]

    def settlements(self, status: Status) -> list[tuple[Handler, Callable[[Event, str], Any]]]:
        """The calls that tell stateful handlers how the event ended."""
        calls = [(handler, "watch") for handler in self.watchers] + [
            (handler, "settle")
            for handler in self.settlers
            if status != "allowed" or getattr(handler.func, "settles_allowed", True)
        ]
        return [(handler, getattr(handler.func, method)) for handler, method in calls]

    def settling_turns(self, status: Status) -> Iterator[Turn]:
        """Settle. If that fails an allowed event, the caller settles again to give its charges back."""
        for handler, method in self.settlements(status):
            yield Turn(Link(handler, None), _with_status(method, status), True, False)

    def end_turn(self, turn: Turn, error: BaseException | None) -> None:
        if error is None and (turn.event is None or not turn.is_step):
            return
        handler = turn.handler
        if turn.is_step and hasattr(handler.func, "settle"):
            self.settlers.append(handler)
        outcome = self._succeeded(turn) if error is None else self._raised(handler, error)
        self.steps.append((handler.name, outcome, int((perf_counter() - turn.started) * 1e6) / 1e3))

    def end(self, status: str, blocked_by: str | None) -> None:
        """Told how the attempt ended. Only a traced run has a use for that."""

    def block_for_lack_of_reviewer(self) -> None:
        if self.asking and self.status == "allowed":
            name, reason = next(iter(self.asking.items()))
            self.event.stop(reason or "This needs a person's review, and there is no bus to ask one.")
            self.event.blocked_by = name

    def _succeeded(self, turn: Turn) -> Outcome:
        handler, event, handled = turn.handler, self.event, turn.event
        assert handled is not None
        if handler.mode == "shadow":
            if not handled.blocked:
                return "passed"
            self.shadowed.append(handler.name)
            self.notes[handler.name] = handled.reason or ""
            return "shadowed"
        if turn.exception:
            if not handled.blocked and handled.data == event.data:
                return "passed"
            self.exceptions[handler.name] = self.notes[handler.name] = turn.exception
            return "excepted"
        if handled is not event:
            event.adopt(handled)
        if not event.blocked:
            return "passed"
        if handler.owner:
            event.reason = f"{event.reason or 'Stopped.'} (owner: {handler.owner})"
        if handler.mode in ("review", "ask"):
            self.askers.append(handler)
            self.asking[handler.name] = event.reason
            self.notes[handler.name] = event.reason or ""
            event.lift_block()
            return "review"
        event.blocked_by = handler.name
        return "blocked"

    def _raised(self, handler: Handler, error: BaseException) -> Outcome:
        if handler.mode == "shadow" or handler.on_error == "continue" or self._is_lost_already(handler):
            self.notes[handler.name] = describe(error)
            about = {"trace_id": self.event.trace_id, "event_name": self.event.name, "handler": handler.name}
            log.warning("Handler %r failed and was passed over", handler.name, exc_info=error, extra=about)
        elif handler.on_error == "block":
            self.error = describe(error)
            self.event.stop(self.error)
            self.event.blocked_by = handler.name
        else:
            self.error = describe(error)
            self.failure = (handler, error)
        return "timeout" if isinstance(error, HandlerTimeoutError) else "error"

    def _is_lost_already(self, handler: Handler) -> bool:
        """A later error must not hide who stopped or failed the event first."""
        return self.failure is not None or self.event.blocked_by not in (None, handler.name)


def _do_nothing(event: Event) -> None:
    pass


def _with_status(method: Callable[[Event, str], Any], status: Status) -> Callable[[Event], Any]:
    return lambda event: method(event, status)
