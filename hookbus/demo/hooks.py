"""The demo's handlers, as its workers load them."""

from __future__ import annotations

from collections.abc import Mapping

from hookbus import AttributeMatcher, Event, HookManager
from hookbus.bus.bus import Bus
from hookbus.worker.policy import HookSource

# Two keys stand in for the world outside.
AUDIT_TRAIL, MAIL_SERVER_IS_UP = "demo:audit-trail", "demo:mail-server-is-up"


def make_hooks(bus: Bus) -> HookManager:
    hooks = HookManager()

    @hooks.on("*", priority=10)
    def audit(event: Event) -> None:
        # A handler can run more than once for an event, so what it writes is keyed by the event's id.
        bus.call(
            bus.keys, "HSET", AUDIT_TRAIL, event.id, f"{event.get('user')} asked for {event.get('tool')}"
        )

    @hooks.on("before_tool_call", priority=20)
    def permission(event: Event) -> None:
        if event.get("user") not in ("admin", "operator"):
            event.stop("only staff may call tools")

    @hooks.on(AttributeMatcher("tool", "^pay_", use_regex=True), priority=30)
    def payment(event: Event) -> None:
        event.data["params"]["fee"] = round(event.data["params"]["amount"] * 0.02, 2)

    @hooks.on(AttributeMatcher("tool", "book_flight"), priority=30)
    def flaky_lookup(event: Event) -> None:
        if event.retries < 2:
            raise ConnectionError("the fare service did not answer")

    @hooks.on("after_tool_call", priority=30)
    def send_receipt(event: Event) -> None:
        if not bus.call(bus.keys, "EXISTS", MAIL_SERVER_IS_UP):
            raise ConnectionError("the mail server is down")

    return hooks


class DemoHooks(HookSource):
    """A `HookSource` whose handlers share the worker's bus."""

    name = "demo"

    def open(self, bus: Bus) -> None:
        self._hooks = make_hooks(bus)

    def refresh(self, registered: Mapping[str, str]) -> HookManager:
        return self._hooks

    def close(self) -> None:
        self._hooks.close()
