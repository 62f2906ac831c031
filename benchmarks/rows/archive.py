"""Whether the archiver keeps up with the workers."""

import time
from collections.abc import Iterator

from benchmarks import stage
from benchmarks.figures import Figure, Plan, Target
from benchmarks.systems.with_hookbus import crowd
from benchmarks.workload import WrongVerdictError
from hookbus.archive.archiver import Archiver
from hookbus.archive.files import Folder


def archive(plan: Plan) -> Iterator[Figure]:
    """The archiver beside a saturated worker"""
    made, archived = [], []
    for _ in range(plan.rounds):
        with stage.served_bus() as bus, stage.scratch_folder() as folder:
            made.append(crowd(bus.url, plan.seconds))
            archiver, start = Archiver(bus, Folder(folder)), time.perf_counter()
            archiver.catch_up()
            archived.append(archiver.written["result"] / (time.perf_counter() - start))
            if archiver.written["result"] != bus.redis.xlen(bus.shards[0].results):
                raise WrongVerdictError("The archive lacks a result.")
    worker, archiver = Figure("one worker", "verdicts/s", made), Figure("the archiver", "results/s", archived)
    yield from (worker, archiver)
    yield Target("the workers that it keeps up with", "×", archiver / worker, "at least", 4)


ROWS = [archive]
