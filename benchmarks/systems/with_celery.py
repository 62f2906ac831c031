"""Celery: the solo pool, late acknowledgements, a deep prefetch, and no chatter between workers."""

import functools
from time import perf_counter

from celery import Celery, Task

from benchmarks.workload import CALLERS, WARM_UP, check, decide, one_caller, tool_call


def serve(url: str) -> None:
    no_chatter = ["--without-gossip", "--without-mingle", "--without-heartbeat"]
    _task(url).app.worker_main(["worker", "--pool", "solo", "--loglevel", "ERROR", *no_chatter])


def alone(url: str, seconds: float) -> list[float]:
    task = _task(url)
    return one_caller(lambda number: check(number, **task.delay(tool_call(number)).get(30)), seconds)


def crowd(url: str, seconds: float) -> float:
    _rate(_task(url), seconds * WARM_UP)
    return _rate(_task(url), seconds)


@functools.cache
def _task(url: str) -> Task:
    app = Celery("bench", broker=url, backend=url)
    app.conf.update(task_acks_late=True, worker_prefetch_multiplier=CALLERS)
    return app.task(decide, name="judge")


def _rate(task: Task, seconds: float) -> float:
    """It has no async client, so one thread sends 64 calls and then collects them."""
    done, start = 0, perf_counter()
    while perf_counter() < start + seconds or not done:
        sent = {number: task.delay(tool_call(number)) for number in range(done, done + CALLERS)}
        for number, result in sent.items():
            check(number, **result.get(30))
        done += CALLERS
    return done / (perf_counter() - start)
