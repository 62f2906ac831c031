import os
import shutil
from types import SimpleNamespace

import pytest

from hookbus import Producer
from hookbus.bus.bus import Bus
from tests.support.gateways import start_gateway
from tests.support.workers import WorkerProcess

POLICY = """
version: 1
hooks:
  - {name: currency, event: refund, use: set, with: {values: {data.params.currency: EUR}}}
  - {name: second-look, event: refund, use: block, with: {reason: Refunds need a second look}, mode: review}
  - {name: no-drops, event: "drop*", use: block, with: {reason: Nothing may be dropped}}
  - {name: trial, event: fetch, use: block, with: {reason: On trial}, mode: shadow}
  - {name: flaky, event: sync, use: "flaky:sync"}
"""
FLAKY = """
from pathlib import Path

def sync(event):
    if not Path(__file__).with_name(f"mended-{event.id}").exists():
        raise ConnectionError(event.get("error", "The CRM refused"))
"""


@pytest.fixture(scope="package")
def site(redis_url, tmp_path_factory):
    """One bus with a worker and a gateway, for all of these tests. Each test has an agent of its own."""
    folder = tmp_path_factory.mktemp("console")
    (folder / "hooks.yaml").write_text(POLICY)
    (folder / "flaky.py").write_text(FLAKY)
    with Bus(redis_url, f"console-{os.urandom(4).hex()}") as bus:
        worker = WorkerProcess(bus, folder / "hooks.yaml", "--retries", 0, log_path=folder / "worker.log")
        try:
            with start_gateway(bus, folder) as gateway:
                worker.wait_until_ready()
                yield SimpleNamespace(bus=bus, gateway=gateway, url=gateway.url, folder=folder)
        finally:
            worker.kill()


@pytest.fixture
def source():
    return f"agent-{os.urandom(4).hex()}"


@pytest.fixture
def agent(site, source):
    with Producer(site.bus.url, namespace=site.bus.namespace, source=source, timeout=30) as producer:
        yield producer


@pytest.fixture(scope="package")
def chromium():
    """HOOKBUS_TEST_BROWSER, else one on PATH, else Playwright's own."""
    from playwright.sync_api import expect, sync_playwright

    on_path = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    program = os.environ.get("HOOKBUS_TEST_BROWSER") or next(on_path, None)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-background-networking"]
        )
        yield browser
        browser.close()
