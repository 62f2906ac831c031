"""The real processes that a row measures. Each ends with its `with` block."""

import importlib
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hookbus.bus.bus import Bus
from tests.support import RedisServer
from tests.support.gateways import GatewayProcess, start_gateway
from tests.support.workers import WorkerProcess

ROOT = Path(__file__).parents[1]
CHECKS, WAITS = "benchmarks.hooks:checks", "benchmarks.hooks:waits"
_PATIENCE_SECONDS = 60  # beyond a round's own length


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="hookbus-bench-") as folder:
        yield Path(folder)


@contextmanager
def fresh_bus() -> Iterator[Bus]:
    """On a Redis of its own, over TCP on loopback, with nothing written to disk."""
    with scratch_folder() as folder, RedisServer(folder) as server, Bus(server.url) as bus:
        yield bus


@contextmanager
def worker(bus: Bus, hooks: str | Path = CHECKS, *options: object) -> Iterator[WorkerProcess]:
    """`hookbus worker`, on default settings but for `options`."""
    with scratch_folder() as folder:
        process = WorkerProcess(bus, hooks, *options, log_path=folder / "log", env={"PYTHONPATH": str(ROOT)})
        try:
            yield process.wait_until_ready()
        finally:
            process.kill()


@contextmanager
def served_bus(hooks: str | Path = CHECKS, *options: object) -> Iterator[Bus]:
    with fresh_bus() as bus, worker(bus, hooks, *options):
        yield bus


@contextmanager
def gateway(bus: Bus) -> Iterator[GatewayProcess]:
    with scratch_folder() as folder:
        # On a quick machine one caller outruns a token's default rate. The limit is still counted.
        process = start_gateway(bus, folder, "--rate", 100_000)
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def system(module: str) -> Iterator[Callable]:
    """One of `benchmarks.systems`, as `run(function, seconds)`.

    Its server, worker and client are processes of its own, so that none pays for another's imports.
    """
    module = f"benchmarks.systems.{module}"
    with (
        fresh_bus() as bus,
        worker(bus) if module.endswith("hookbus") else _serving(module, bus.url),
        multiprocessing.get_context("spawn").Pool(1) as client,
    ):

        def run(function: str, seconds: float) -> object:
            outcome = client.apply_async(_call, (module, function, bus.url, seconds))
            return outcome.get(2 * seconds + _PATIENCE_SECONDS)

        run("alone", 0)  # returns once the worker serves
        yield run


def _call(module: str, function: str, *arguments: object) -> object:
    return getattr(importlib.import_module(module), function)(*arguments)


@contextmanager
def _serving(module: str, url: str) -> Iterator[None]:
    command = [sys.executable, "-c", f"import {module} as system; system.serve({url!r})"]
    quiet = os.environ | {"PYTHONWARNINGS": "ignore"}
    with subprocess.Popen(command, cwd=ROOT, env=quiet, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.kill()
