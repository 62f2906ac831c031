import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from structlog.testing import capture_logs

from hookbus import Producer
from hookbus.bus.bus import Bus
from tests.support.streams import SCRIPTED, Gate
from tests.support.workers import WorkerProcess


@pytest.fixture(scope="module")
def served(redis_url, tmp_path_factory):
    """A worker that the tests of one file share. Its bus is `served.bus`."""
    with Bus(redis_url, f"test-{uuid.uuid4().hex[:12]}") as bus:
        log_path = tmp_path_factory.mktemp("worker") / "worker.log"
        worker = WorkerProcess(bus, SCRIPTED, "--retry-delay", "10ms", log_path=log_path)
        try:
            yield worker.wait_until_ready()
        finally:
            worker.kill()


@pytest.fixture
def agent(served):
    bus = served.bus
    with Producer(
        bus.url, namespace=bus.namespace, source=f"agent-{uuid.uuid4().hex[:6]}", timeout=30
    ) as agent:
        yield agent


@pytest.fixture(autouse=True)
def logged():
    """What a worker's parts log in the test's own process."""
    with capture_logs() as lines:
        yield lines


@pytest.fixture
def gate(tmp_path):
    yield (gate := Gate(tmp_path))
    gate.open()


@pytest.fixture
def aside():
    """`aside(function, …)` runs it in another thread, and returns a future."""
    threads = ThreadPoolExecutor(64)
    yield threads.submit
    threads.shutdown(wait=False, cancel_futures=True)
