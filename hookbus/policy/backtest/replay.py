"""One set of hooks on a throwaway bus: the code that workers run, on the events' own clock."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import Any, NamedTuple

from hookbus.bus.bus import Bus
from hookbus.chain.drivers import drive
from hookbus.chain.event import Event, new_id
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result, Status, Step, result_of
from hookbus.chain.run import Run
from hookbus.errors import HookbusError, UnavailableError
from hookbus.handlers.toolkit.context import replaying
from hookbus.handlers.webhook import Webhook
from hookbus.policy.backtest.blind_spots import BlindSpots, Path
from hookbus.policy.builder import Builder
from hookbus.policy.offline import OfflineBus, quietly, scratch_bus
from hookbus.policy.sources import import_hooks, is_python
from hookbus.testing import Clock

_REVIEWS: dict[Any, Status] = {"approved": "allowed", "rejected": "blocked", "lapsed": "blocked"}


class Answer(NamedTuple):
    """`doubted` are the hooks that read a field which the record has masked or cut."""

    result: Result
    doubted: list[str]


class Replay:
    """Made by `open_replay`."""

    def __init__(self, hooks: HookManager, bus: Bus, clock: Clock, blind_spots: BlindSpots) -> None:
        self.hooks, self._bus, self._clock, self._blind_spots = hooks, bus, clock, blind_spots
        self.webhooks = [each.name for each in hooks.handlers if isinstance(each.func, Webhook)]

    def judge(self, published: Event, time: float, record: Mapping[str, Any], hidden: set[Path]) -> Answer:
        """What cannot be asked again, a person or a webhook, answers as the `record` says that it did."""
        self._clock.now, started = time, perf_counter()
        run = Run(self.hooks.chain_for(published.name), published.copy())
        run.event.occurrence = new_id()
        with quietly(), replaying(self._bus, self._clock):
            drive(run, run.turns())
            self._stop_as_a_webhook_did(run, record)
            status = _decided(run, record)
            drive(run, run.settling_turns(status))
            if status == "allowed" != run.status:  # settling failed, so its charges go back
                drive(run, run.settling_turns(status := run.status))
        if run.error and str(self._bus.address) in run.error:
            raise UnavailableError(f"The backtest's own server failed, so it stops here. {run.error}")
        result = _result(run, status, self.hooks.policy, perf_counter() - started)
        result.original = published.data if published.data != result.data else None
        if not hidden:
            return Answer(result, [])
        names = [link.handler.name for link in run.chain.links]
        if status != "pending" and result.blocked_by in names:
            names = names[: names.index(result.blocked_by) + 1]
        ran = {step.name for step in result.steps}
        return Answer(result, self._blind_spots.doubted(published, hidden, names, ran))

    def _stop_as_a_webhook_did(self, run: Run, record: Mapping[str, Any]) -> None:
        name = record.get("blocked_by")
        was_reached = name in self.webhooks and any(step[0] == name for step in run.steps)
        if was_reached and record["status"] == "blocked" and run.status == "allowed":
            run.event.stop(record.get("reason"))
            run.event.blocked_by = name


@contextmanager
def open_replay(hooks: str) -> Iterator[Replay]:
    """For any HOOKS. Its state starts empty, and is gone afterwards."""
    clock = Clock()
    with ExitStack() as closing:
        with quietly():
            if is_python(hooks):
                bus, blind_spots = _bus_if_one_can_be_had(closing), BlindSpots(None)
                with replaying(bus, clock):
                    manager = import_hooks(hooks)
                closing.callback(_close, manager)
            else:
                from hookbus.policy.policy import Policy  # needs the `server` extra

                with replaying(OfflineBus(), clock):
                    policy = Policy(hooks)
                bus = closing.enter_context(scratch_bus(policy.may_need_redis))
                builder = Builder(bus, clock=clock, dry_run=True)
                closing.callback(_close, builder)
                with replaying(bus, clock):
                    manager = policy.build(builder)
                blind_spots = BlindSpots(policy.hooks)
        yield Replay(manager, bus, clock, blind_spots)


def _bus_if_one_can_be_had(closing: ExitStack) -> Bus:
    """Nothing tells whether hooks in Python keep state, and those that do not should run anywhere."""
    try:
        return closing.enter_context(scratch_bus(needs_redis=True))
    except HookbusError:
        return closing.enter_context(scratch_bus(needs_redis=False))


def _close(handlers: HookManager | Builder) -> None:
    with quietly():
        handlers.close()


def _decided(run: Run, record: Mapping[str, Any]) -> Status:
    if run.status != "allowed" or not run.asking:
        return run.status
    steps = record.get("steps") if isinstance(record.get("steps"), list) else None
    asked = [
        step.get("name") for step in steps or () if isinstance(step, dict) and step.get("outcome") == "review"
    ]
    was_put_to_a_person = all(name in asked for name in run.asking)
    return _REVIEWS.get(str(record.get("review")), "pending") if was_put_to_a_person else "pending"


def _result(run: Run, status: Status, policy: str | None, seconds: float) -> Result:
    event = run.event
    blocked_by, reason = event.blocked_by, event.reason
    if run.failure:
        blocked_by, reason = run.failure[0].name, run.error
    elif status != "allowed" and not event.blocked:
        blocked_by, reason = next(iter(run.asking.items()))
    return result_of(
        event,
        status,
        blocked_by=blocked_by,
        reason=reason,
        retry_after=event.retry_after,
        error=run.error,
        steps=[Step(*step) for step in run.steps],
        shadowed=run.shadowed,
        notes=run.notes,
        duration_ms=round(seconds * 1e3, 3),
        policy=policy,
        **run.particulars(status, blocked_by),
    )
