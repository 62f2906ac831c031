"""What the benchmark's workers run: the workload's three checks, alone or with a handler that waits."""

import time

from benchmarks.workload import STAFF
from hookbus import AttributeMatcher, Event, HookManager

checks = HookManager()


@checks.on("call", priority=10)
def mark(event: Event) -> None:
    event.set("seen", True)


@checks.on("call", priority=20)
def permission(event: Event) -> None:
    if event.get("user") not in STAFF:
        event.stop()


@checks.on(AttributeMatcher("tool", "^pay_", use_regex=True), priority=30)
def route(event: Event) -> None:
    event.set("routed", "payments")


waits = HookManager()
for handler in checks.handlers:
    waits.register(handler)


@waits.on("wait")
def wait(event: Event) -> None:
    time.sleep(event.data["seconds"])
    event.set("waited", True)
