"""hookbus beside the floor and its peers, on the same job."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks import stage
from benchmarks.figures import Figure, Plan, Target, percentile_ms

PEERS = {"FastStream": "with_faststream", "taskiq": "with_taskiq", "Celery": "with_celery"}


def latency(plan: Plan) -> Iterator[Figure]:
    """One caller"""
    with _systems(plan) as systems:
        sides = {name: partial(run, "alone", plan.seconds) for name, run in systems.items()}
        sides["hookbus async"] = partial(systems["hookbus"], "alone_async", plan.seconds)
        times = plan.interleave(sides)
    medians = {name: percentile_ms(f"{name}, median", rounds) for name, rounds in times.items()}
    tails = {name: percentile_ms(f"{name}, 99th percentile", rounds, 0.99) for name, rounds in times.items()}
    yield from [*medians.values(), *tails.values()]
    yield Target("median, against the floor", "×", medians["hookbus"] / medians["floor"], "at most", 2)
    if plan.with_peers:
        best = min(PEERS, key=lambda name: medians[name].median)
        ratios = medians["hookbus"] / medians[best]
        yield Target(f"median, against the best peer ({best})", "×", ratios, "at most", 0.25)
    yield Target("99th percentile, against the floor", "×", tails["hookbus"] / tails["floor"], "at most", 2.5)


def throughput(plan: Plan) -> Iterator[Figure]:
    """64 callers, one worker process"""
    with _systems(plan) as systems:
        samples = plan.interleave(
            {name: partial(run, "crowd", plan.seconds) for name, run in systems.items()}
        )
    rates = {name: Figure(name, "verdicts/s", rounds) for name, rounds in samples.items()}
    yield from rates.values()
    if plan.with_peers:
        best = max(PEERS, key=lambda name: rates[name].median)
        ratios = rates["hookbus"] / rates[best]
        yield Target(f"verdicts a second, against the best peer ({best})", "×", ratios, "at least", 7)
    ratios = rates["hookbus"] / rates["floor"]
    yield Target("verdicts a second, against the floor", "×", ratios, "at least", 0.2)


@contextmanager
def _systems(plan: Plan) -> Iterator[dict[str, Callable]]:
    modules = {"floor": "floor", "hookbus": "with_hookbus"} | (PEERS if plan.with_peers else {})
    with ExitStack() as running:
        yield {name: running.enter_context(stage.system(module)) for name, module in modules.items()}


ROWS = [latency, throughput]
