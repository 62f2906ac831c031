"""Runs the demo. Every fact in a scene is read back from the bus."""

from __future__ import annotations

import subprocess
import sys
import time
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any, NamedTuple

from hookbus.bus import dead_letters
from hookbus.bus.bus import Bus
from hookbus.chain.result import Result
from hookbus.demo import agent
from hookbus.demo.hooks import AUDIT_TRAIL, MAIL_SERVER_IS_UP, DemoHooks
from hookbus.embedded.server import throwaway_server
from hookbus.errors import UnavailableError
from hookbus.monitoring.status import read_status
from hookbus.search.filters import Filters
from hookbus.search.results import search
from hookbus.text.printable import to_json
from hookbus.worker.background import Service
from hookbus.worker.settings import WorkerSettings
from hookbus.worker.supervisor import Supervisor

LOG_LEVEL = "critical"  # the failures are staged, and the scenes tell of them
_PATIENCE_SECONDS = 60


class Scene(NamedTuple):
    title: str
    facts: dict[str, Any]
    result: Result | None = None
    went_as_told: bool = True


def scenes() -> Generator[Scene, None, None]:
    with ExitStack() as running:
        url = running.enter_context(throwaway_server())
        bus = running.enter_context(Bus(url, agent.NAMESPACE))
        settings = WorkerSettings(
            url=url, namespace=bus.namespace, processes=2, retry_delay=0.05, log_level=LOG_LEVEL
        )
        running.enter_context(Service.of_workers(Supervisor(DemoHooks(), settings)))
        yield _opening(bus)
        for source in agent.CALLS:
            command = [sys.executable, "-P", "-m", agent.__name__, url, source]
            process = running.enter_context(subprocess.Popen(command, start_new_session=True))
            running.callback(process.kill)
        yield _call(bus, "An admin is allowed, and a handler adds a fee", "billing-agent", "allowed")
        yield _call(bus, "A guest is blocked before the payment handler runs", "support-agent", "blocked")
        yield _call(bus, "A flaky handler is retried", "travel-agent", "allowed")
        yield from _dead_letter(bus, "shop-agent")
        yield _closing(bus)


def _opening(bus: Bus) -> Scene:
    status = read_status(bus)
    facts = {
        "server": status.servers[0].version,
        "workers": "processes " + " and ".join(str(worker.pid) for worker in status.workers),
        "handlers": ", ".join(
            f"{each['name']} ({each['priority']:g})" for each in status.workers[0].handlers
        ),
    }
    return Scene("Two workers serve a throwaway bus", facts, went_as_told=len(status.workers) == 2)


def _call(bus: Bus, title: str, source: str, expected: str, number: int = 0) -> Scene:
    result = _wait_for_result(bus, source, number)
    sent = result.data if result.original is None else result.original
    facts = {
        "agent": f"{result.source} (process {result.labels['pid']})",
        "event": f"{result.name} {to_json(sent)}",
        "chain": ", ".join(f"{step.name} {step.outcome}" for step in result.steps),
        "changed": result.original is not None and f"params {to_json(result.data['params'])}",
        "retries": result.retries,
        "status": result.status,
        "reason": result.status == "blocked" and result.reason,
    }
    return Scene(title, facts, result, result.status == expected)


def _dead_letter(bus: Bus, source: str) -> Generator[Scene, None, None]:
    failure = _call(bus, "A broken handler makes a dead letter, which is shown masked", source, "failed")
    letters = [*dead_letters.dead_letters(bus)]
    attempts = [attempt for letter in letters for attempt in letter.attempts]
    failure.facts["attempts"] = [f"{number}. {each['error']}" for number, each in enumerate(attempts, 1)]
    yield failure
    bus.call(bus.keys, "SET", MAIL_SERVER_IS_UP, 1)
    for letter in letters:
        dead_letters.retry(bus, letter, by="demo")
    yield _call(bus, "Once the mail server is back, the dead letter runs again", source, "allowed", number=1)


def _closing(bus: Bus) -> Scene:
    status = read_status(bus).to_dict()
    facts = {
        "audit trail": sorted(line.decode() for line in bus.call(bus.keys, "HVALS", AUDIT_TRAIL)),
        "results": str(status["results"]),
        "backlog": str(status["backlog"]),
        "dead letters": str(status["dead_letters"]),
    }
    return Scene("What is left on the bus", facts, went_as_told=not status["dead_letters"])


def _wait_for_result(bus: Bus, source: str, number: int) -> Result:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while len(found := [*search(bus, Filters(source=source))]) <= number:
        if time.monotonic() > deadline:
            raise UnavailableError(
                f"The demo's {source} got no result in {_PATIENCE_SECONDS} s. Run it again."
            )
        time.sleep(0.02)
    return found[number]
