"""One bus, worker and gateway serve most tests here. Each test has its own tokens, and so its own source."""

import uuid
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookbus.bus.bus import Bus
from hookbus.cli.main import hookbus
from tests.support.gateways import start_gateway
from tests.support.workers import WorkerProcess

HOOKS = Path(__file__).with_name("hooks.yaml")


@pytest.fixture(scope="session")
def served_bus(redis_url, tmp_path_factory):
    log_path = tmp_path_factory.mktemp("worker") / "worker.log"
    with Bus(redis_url, f"gateway-{uuid.uuid4().hex[:12]}") as bus:
        worker = WorkerProcess(bus, HOOKS, "--retries", 0, log_path=log_path)
        try:
            worker.wait_until_ready()
            yield bus
        finally:
            worker.kill()


@pytest.fixture(scope="session")
def gateway(served_bus, tmp_path_factory):
    with start_gateway(served_bus, tmp_path_factory.mktemp("gateway")) as gateway:
        yield gateway
        assert [line for line in gateway.log() if line["level"] == "error"] == []


@pytest.fixture(scope="session")
def strict_gateway(served_bus, tmp_path_factory):
    """A second gateway on the same bus: open to anonymous callers, and with limits that are easy to reach."""
    limits = ("--max-body", 4096, "--max-batch", 5, "--rate", 20, "--read-timeout", "1s")
    with start_gateway(
        served_bus, tmp_path_factory.mktemp("gateway"), "--allow-anonymous", *limits
    ) as gateway:
        yield gateway


@pytest.fixture
def source():
    return f"agent-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def token(gateway, source):
    return gateway.token(source, team="finance")


@pytest.fixture
def agent(gateway, token):
    return gateway.client(token)


@pytest.fixture
def reviewer(gateway):
    return gateway.client(gateway.token("on-call", "reviewer"))


@pytest.fixture
def admin(gateway):
    return gateway.client(gateway.token("platform", "admin"))


@pytest.fixture
def command(gateway):
    """Runs `hookbus …` in this process: on Redis, or through the gateway if it is given a token."""

    def run(*arguments, token=None):
        url = gateway.url if token else gateway.bus.url
        variables = {"HOOKBUS_URL": url, "HOOKBUS_NAMESPACE": gateway.bus.namespace, "HOOKBUS_TOKEN": token}
        return CliRunner().invoke(hookbus, arguments, env=variables, catch_exceptions=False)

    return run
