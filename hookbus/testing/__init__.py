"""For testing your own handlers: a clock to set, a fake or throwaway Redis, and a bus's habits."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hookbus.bus.bus import Bus
from hookbus.chain.drivers import drive
from hookbus.chain.event import Event, new_id
from hookbus.chain.handler import Handler
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Status, Verdict
from hookbus.chain.run import Run
from hookbus.errors import ConfigError
from hookbus.handlers.toolkit.context import Context
from hookbus.text.durations import parse_duration

__all__ = ["Clock", "fake_context", "rehearse", "throwaway_context"]


class Clock:
    """A clock that moves only when told to. `now` is in seconds since 1970, and may be set."""

    def __init__(self, now: float = 1_800_000_000.0) -> None:
        self.now = now

    def __call__(self) -> float:
        return self.now

    def advance(self, duration: str | float) -> None:
        """Move on by `30s`, `2h` or a number of seconds."""
        self.now += parse_duration(duration) if duration != 0 else 0


def fake_context(name: str = "test", **options: Any) -> Context:
    """A `Context` with empty state in fakeredis, so that no server is needed. `options` are Context's.

    A handler that runs Lua scripts needs the extra `hookbus[testing]`.
    """
    from hookbus.testing.fake_bus import FakeBus  # fakeredis is slow to import

    return Context(name, bus=FakeBus(), **options)


@contextmanager
def throwaway_context(name: str = "test", *, url: str | None = None, **options: Any) -> Iterator[Context]:
    """A `Context` with empty state, on a server of its own. `options` are Context's, such as `clock`.

    With a `url` it uses a new namespace on that server, and deletes it afterwards.
    """
    with ExitStack() as cleanup:
        if url is None:
            from hookbus.embedded.server import throwaway_server

            url = cleanup.enter_context(throwaway_server())
        bus = cleanup.enter_context(Bus(url, f"test-{new_id()}"))
        cleanup.callback(_delete_keys, bus)
        yield Context(name, bus=bus, **options)


def rehearse(
    hooks: HookManager | Handler,
    event: Event,
    *,
    attempts: int = 1,
    ends: Status = "allowed",
    approved: bool = False,
) -> Event:
    """Run a copy of the event as a bus does on a bad day, and return that copy.

    The chain runs `attempts` times from the original data, and is then settled as often. If the handlers
    let the event through, it is settled as `ends`: `blocked`, say, as if by some later handler. With
    `approved`, a person approves whatever is put to a review.
    """
    if attempts < 1:
        raise ConfigError(f"attempts must be 1 or more, not {attempts}.")
    manager = hooks if isinstance(hooks, HookManager) else HookManager()
    if isinstance(hooks, Handler):
        manager.register(hooks)
    chain, occurrence = manager.chain_for(event.name), new_id()
    for retries in range(attempts):
        run = _Rehearsal(chain, event.copy())
        run.ends, run.is_approved = ends, approved
        run.event.occurrence, run.event.retries = occurrence, retries
        run.settle_with_all()
        drive(run, run.run_handlers())
    for _ in range(attempts):
        drive(run, run.conclude_and_settle())
    if run.failure:
        raise run.failure[1]
    return run.event


class _Rehearsal(Run):
    ends: Status
    is_approved: bool

    def review(self) -> Verdict:
        return {"status": "allowed"} if self.is_approved else super().review()

    def conclude(self) -> Verdict | None:
        verdict = super().conclude()
        return {"status": self.ends} if verdict == {"status": "allowed"} else verdict


def _delete_keys(bus: Bus) -> None:
    for key in bus.redis.scan_iter(f"hookbus:{{{bus.namespace}*", count=1000):
        bus.redis.delete(key)
