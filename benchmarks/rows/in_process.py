"""The chain with no bus. Each side makes its own events, inside the timing."""

import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace

import pluggy

from benchmarks.figures import Figure, Plan, Target
from benchmarks.workload import WrongVerdictError
from hookbus import Event, HookManager

EVENTS, HANDLERS, UNRELATED = 10_000, 100, 9_999
REPEATS = 5  # in a round, of which each side's quickest counts

Side = Callable[[list[Callable]], Callable[[], object]]  # handlers -> what publishes one event


class BareEvent:
    def __init__(self, name: str) -> None:
        self.name, self.data, self.blocked = name, {}, False


def dispatch(plan: Plan) -> Iterator[Figure]:
    """In one process: 100 no-op handlers, 10,000 events"""
    sides = {"a bare loop": _bare_loop, "hookbus": _hookbus, "pluggy": _pluggy}
    bare, ours, theirs = figures = _compare(plan, sides, HANDLERS)
    yield from figures
    yield Target("time, against a bare loop", "×", ours / bare, "at most", 1.5)
    yield Target("speed, against pluggy", "×", theirs / ours, "at least", 3)


def index(plan: Plan) -> Iterator[Figure]:
    """In one process: one match among 10,000 handlers"""
    sides = {"one handler": _hookbus, "one among 10,000": partial(_hookbus, unrelated=UNRELATED)}
    one, among = figures = _compare(plan, sides, 1)
    yield from figures
    yield Target("time, against one handler", "×", among / one, "at most", 1.2)


def _compare(plan: Plan, sides: dict[str, Side], handlers: int) -> list[Figure]:
    events, timers = plan.sized(EVENTS), {}
    for name, side in sides.items():
        _check(name, side, handlers)
        publish = side([lambda event: None for _ in range(handlers)])
        timers[name] = partial(timeit.timeit, publish, timer=time.process_time, number=events)
    rounds = [Plan(rounds=REPEATS).interleave(timers) for _ in range(plan.rounds)]
    return [Figure(name, "µs", [min(each[name]) / events * 1e6 for each in rounds]) for name in sides]


def _check(name: str, side: Side, handlers: int) -> None:
    """No-op handlers leave no trace, so the same is built once with handlers that do."""
    ran = []
    side([_recorder(ran, number) for number in range(handlers)])()
    if sorted(ran) != list(range(handlers)):
        raise WrongVerdictError(f"{name} did not run each of its {handlers} handlers once.")


def _recorder(ran: list[int], number: int) -> Callable:
    return lambda event: ran.append(number)


def _bare_loop(functions: list[Callable]) -> Callable[[], None]:
    def publish() -> None:
        event = BareEvent("bench")
        for function in functions:
            function(event)
            if event.blocked:
                break

    return publish


def _hookbus(functions: list[Callable], unrelated: int = 0) -> Callable[[], Event]:
    hooks = HookManager()
    for function in functions:
        hooks.register_simple("bench", function)
    for number in range(unrelated):
        hooks.register_simple(f"other-{number}", _must_not_run)
    return lambda: hooks.publish(Event("bench"))


def _must_not_run(event: Event) -> None:
    raise WrongVerdictError("A handler ran for an event that it does not match.")


def _pluggy(functions: list[Callable]) -> Callable[[], object]:
    manager, implementation = pluggy.PluginManager("bench"), pluggy.HookimplMarker("bench")
    for number, function in enumerate(functions):
        manager.register(SimpleNamespace(bench=implementation(function)), name=str(number))
    return lambda: manager.hook.bench(event=BareEvent("bench"))


ROWS = [dispatch, index]
