"""One set of hooks on a throwaway bus: the code that workers run, on the events' own clock."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from time import perf_counter
from typing import TYPE_CHECKING, Any

from hookbus.bus.bus import Bus
from hookbus.bus.policies import RecordRules
from hookbus.chain.drivers import drive
from hookbus.chain.event import Event, new_id
from hookbus.chain.manager import HookManager
from hookbus.chain.result import Result, Status, Verdict
from hookbus.chain.run import Call, Chain, Run, stopped
from hookbus.errors import HookbusError, UnavailableError
from hookbus.handlers.toolkit.context import replaying
from hookbus.handlers.webhook import Webhook
from hookbus.policy.backtest.blind_spots import BlindSpots, FieldPath
from hookbus.policy.builder import Builder
from hookbus.policy.offline import OfflineBus, quietly, scratch_bus
from hookbus.policy.sources import import_hooks, is_python
from hookbus.testing import Clock

if TYPE_CHECKING:
    from hookbus.policy.policy import Policy

_REVIEWS: dict[Any, Status] = {"approved": "allowed", "rejected": "blocked", "lapsed": "blocked"}


class Replay:
    """Made by `open_replay`. `policy` is None for HOOKS in Python."""

    def __init__(self, hooks: HookManager, policy: Policy | None, bus: Bus, clock: Clock) -> None:
        self.hooks, self._bus, self._clock, self._blind_spots = hooks, bus, clock, BlindSpots(policy)
        teams = [team.rules._replace(keep=()) for team in policy.team_records] if policy else []
        self.records = RecordRules.together([RecordRules.of(hooks), *teams])  # the strictest of any scope
        self.webhooks = [each.name for each in hooks.handlers if isinstance(each.func, Webhook)]
        written = policy.hooks if policy else []
        self._tag_hooks = {hook.keys["name"] for hook in written if hook.options.get("block") == "tags"}

    def judge(
        self, published: Event, time: float, record: Mapping[str, Any], hidden: set[FieldPath]
    ) -> tuple[Result, list[str]]:
        """The result, and the hooks that read a field which the record has masked or cut."""
        self._clock.now, started = time, perf_counter()
        run = _RecordedRun(self._chain_for(published, record), published.copy(), record, self.webhooks)
        run.event.occurrence = new_id()
        with quietly(), replaying(self._bus, self._clock):
            drive(run, run.calls())
        if run.outage:
            raise UnavailableError(f"The backtest's own server failed, so it stops here. {run.outage}")
        result = run.result(duration_ms=round((perf_counter() - started) * 1e3, 3), policy=self.hooks.policy)
        result.original = published.data if published.data != result.data else None
        if not hidden:
            return result, []
        names = [handler.name for handler, _ in run.chain.links]
        if result.status != "pending" and result.blocked_by in names:
            names = names[: names.index(result.blocked_by) + 1]
        ran = {step.name for step in result.steps}
        return result, self._blind_spots.doubted(published, hidden, names, ran)

    def _chain_for(self, event: Event, record: Mapping[str, Any]) -> Chain:
        """Masking puts tags into a record, so a hook against tags stops only what it stopped at the time."""
        chain = self.hooks.chain_for(event.name)
        if not self._tag_hooks or "status" not in record:
            return chain
        left_out = self._tag_hooks - {str(record.get("blocked_by"))}
        return Chain(
            [(handler, rest) for handler, rest in chain.links if handler.name not in left_out], chain.watchers
        )


class _RecordedRun(Run):
    """What cannot be asked again, a person or a webhook, answers as the record says that it did."""

    def __init__(self, chain: Chain, event: Event, record: Mapping[str, Any], webhooks: list[str]) -> None:
        super().__init__(chain, event)
        self._record, self._webhooks = record, webhooks
        self.outage: BaseException | None = None

    def end_call(self, call: Call, error: BaseException | None) -> None:
        self.outage = error if isinstance(error, UnavailableError) else self.outage
        super().end_call(call, error)

    def conclude(self) -> Verdict | None:
        name = self._record.get("blocked_by", "")
        was_reached = name in self._webhooks and any(step[0] == name for step in self.steps)
        if was_reached and self._record["status"] == "blocked" and not (self.failure or self.event.blocked):
            self.block(name, self._record.get("reason"))
        return super().conclude()

    def review(self) -> Verdict:
        steps = self._record.get("steps")
        known = [step for step in steps if isinstance(step, dict)] if isinstance(steps, list) else []
        asked = [step.get("name") for step in known if step.get("outcome") == "review"]
        was_asked = all(handler.name in asked for handler in self.asking)
        status = _REVIEWS.get(str(self._record.get("review")), "pending") if was_asked else "pending"
        if status == "allowed":
            return {"status": status}
        first, reason = next(iter(self.asking.items()))
        may_ask = status == "pending" and all(handler.mode == "ask" for handler in self.asking)
        return stopped(status, first.name, reason) | {"ask": may_ask}


@contextmanager
def open_replay(hooks: str) -> Iterator[Replay]:
    """For any HOOKS. Its state starts empty, and is gone afterwards."""
    clock = Clock()
    with ExitStack() as closing:
        with quietly():
            if is_python(hooks):
                policy, bus = None, _bus_if_one_can_be_had(closing)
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
        yield Replay(manager, policy, bus, clock)


def _bus_if_one_can_be_had(closing: ExitStack) -> Bus:
    """Nothing tells whether hooks in Python keep state, and those that do not should run anywhere."""
    try:
        return closing.enter_context(scratch_bus(needs_redis=True))
    except HookbusError:
        return closing.enter_context(scratch_bus(needs_redis=False))


def _close(handlers: HookManager | Builder) -> None:
    with quietly():
        handlers.close()
