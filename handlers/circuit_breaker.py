"""`circuit_breaker`: stops calls to a tool that keeps failing, until a trial call succeeds."""

from __future__ import annotations

from hookbus.chain.event import Event
from hookbus.chain.matchers import AllMatchMatcher, CallableMatcher, EventNameMatcher
from hookbus.handlers.toolkit.amounts import try_again_in
from hookbus.handlers.toolkit.context import Context
from hookbus.handlers.toolkit.groups import MaskedGroups, is_report_for
from hookbus.handlers.toolkit.options import microseconds_option, whole_number_option
from hookbus.handlers.toolkit.state_script import lua

CALL, REPORT = "before_tool_call", "after_tool_call"


class CircuitBreaker:
    """Counts `after_tool_call` errors, stops `before_tool_call` while open, then lets one trial through.

    `failures`: how many errors within `per` open the circuit.
    `per`: how long an error counts, such as 1m.
    `cooldown`: how long the circuit stays open, and how long a trial has to report back.
    `by`: a field or a list of fields, with a circuit for each value.
    `reason`: what a stopped caller is told.
    """

    needs_redis = True
    settles_allowed = False

    def __init__(
        self,
        context: Context,
        *,
        failures: int,
        per: str | float,
        cooldown: str | float,
        by: str | list[str] = "data.tool",
        reason: str | None = None,
    ) -> None:
        whole_number_option("failures", failures, 1, 1_000_000)
        self._rule = (failures, microseconds_option("per", per), microseconds_option("cooldown", cooldown))
        self._groups = MaskedGroups(by, context)
        self._reason = reason
        self._context = context
        self._script = context.script(lua("circuit_breaker"))
        self.watches = AllMatchMatcher(
            [EventNameMatcher(REPORT), CallableMatcher(self._is_of_a_guarded_call)]
        )

    def __call__(self, event: Event) -> None:
        if event.name != CALL:
            return
        group = self._groups.of(event)
        if not (explaining := self._context.explaining):
            self._groups.note_charge(event.occurrence, group)
        if wait := self._run("ask", group, event) / 1e6:
            if not explaining:
                self._groups.note_charge(event.occurrence, None)
            why = f"Paused after repeated failures. {try_again_in(wait)}"
            event.stop(self._reason or why, retry_after=wait)

    def settle(self, event: Event, status: str) -> None:
        """A trial that does not reach the tool leaves its place to the next call."""
        if status != "allowed" and event.name == CALL and (group := self._groups.to_refund(event)):
            self._run("withdraw", group, event)

    def watch(self, event: Event, status: str) -> None:
        if status == "allowed" and (group := self._groups.find(event)):
            self._run("failure" if event.get("error") else "success", group, event)

    def _is_of_a_guarded_call(self, report: Event) -> bool:
        return self._groups.find(report) is not None and is_report_for(self._context, report)

    def _run(self, action: str, group: str, event: Event) -> int:
        key = self._context.key(f"circuit:v1:{group}")
        keys = (key, f"{key}:failures", f"{key}:heard")
        return int(self._script(keys, action, event.occurrence, *self._rule, source=event.source))
