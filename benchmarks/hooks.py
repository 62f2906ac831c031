"""What the benchmark's workers run: the workload's three checks, alone or among other handlers."""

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


def _checks_and(no_ops: int) -> HookManager:
    hooks = HookManager()
    for number in range(no_ops):
        hooks.register_simple("call", lambda event: None, name=f"no-op-{number}")
    for handler in checks.handlers:
        hooks.register(handler)
    return hooks


chain_of_10, chain_of_100, chain_of_1000 = _checks_and(7), _checks_and(97), _checks_and(997)
waits = _checks_and(0)


@waits.on("wait")
def wait(event: Event) -> None:
    time.sleep(event.data["seconds"])
    event.set("waited", True)


floods = _checks_and(0)
floods.on("wait")(wait)
floods.on("fail", name="fail")(lambda event: 1 / 0)
floods.on("review", name="review", mode="review")(lambda event: event.stop("A person must look."))
floods.on("grow", name="grow")(lambda event: event.set("text", "word " * 20_000))
