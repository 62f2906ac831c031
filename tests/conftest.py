import itertools
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from hookbus.bus.bus import Bus
from hookbus.testing.fake_bus import FakeBus
from tests.support import RedisServer
from tests.support.matrix import MATRIX, running

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would each process to which a test sends Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--server", choices=MATRIX, help="Run on this server, protocol and topology.")


@pytest.fixture(autouse=True, scope="session")
def own_folders(tmp_path_factory):
    """No test may find the developer's own bus, or write beside it."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("HOOKBUS_") and not name.startswith("HOOKBUS_TEST_"):
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


@pytest.fixture(scope="session")
def redis_url(request, tmp_path_factory):
    """One real server for all tests. A test that stops or flushes a server starts its own."""
    if url := os.environ.get("HOOKBUS_TEST_URL"):
        yield url
    elif name := request.config.getoption("--server"):
        with running(name, tmp_path_factory.mktemp("redis")) as url:
            yield url
    else:
        with RedisServer(tmp_path_factory.mktemp("redis")) as server:
            yield server.url


@pytest.fixture
def namespace():
    return f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def bus(request, namespace):
    is_fake = request.node.get_closest_marker("fakeredis")
    with FakeBus(namespace) if is_fake else Bus(request.getfixturevalue("redis_url"), namespace) as bus:
        yield bus


@pytest.fixture
def producer(bus):
    from hookbus import Producer

    with Producer(bus.url, namespace=bus.namespace, source="test-agent", timeout=30) as producer:
        yield producer


@pytest.fixture
def start_worker(bus, tmp_path):
    """`start_worker(hooks, "--processes", 2)` returns once the workers serve the bus."""
    from tests.support.workers import WorkerProcess

    started, numbers = [], itertools.count(1)

    def start(hooks, *options, bus=bus, env=None, wait=True):
        log_path = tmp_path / f"worker-{next(numbers)}.log"
        started.append(worker := WorkerProcess(bus, hooks, *options, log_path=log_path, env=env))
        return worker.wait_until_ready() if wait else worker

    yield start
    for worker in started:
        worker.kill()
        print(worker.log_path.read_text()[-6000:])


@pytest.fixture
def cli(bus, tmp_path):
    """Runs `hookbus …` as a process in `tmp_path`, on this test's bus."""

    def run(*arguments, env=None, **options):
        where = {"HOOKBUS_URL": bus.url, "HOOKBUS_NAMESPACE": bus.namespace}
        command = [sys.executable, "-P", "-m", "hookbus", *map(str, arguments)]
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 90} | options
        return subprocess.run(command, env=os.environ | where | (env or {}), **options)

    return run


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets, which are not part of this repository."""
    folder = os.environ.get("HOOKBUS_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HOOKBUS_TEST_DATA does not name a folder with the data sets")
    return Path(folder)
