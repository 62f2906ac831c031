import os
import shutil
from datetime import date, timedelta
from types import SimpleNamespace

import pytest

from hookbus import Producer
from hookbus.bus.bus import Bus
from tests.console.visitors import Windows
from tests.support.gateways import start_gateway
from tests.support.workers import WorkerProcess

DESK = {"width": 1280, "height": 800}
POLICY = """
version: 1
name: shop
owner: platform team
hooks:
  - {name: currency, event: refund, use: set, with: {values: {data.params.currency: EUR}}}
  - {name: second-look, event: refund, use: block, with: {reason: Refunds need a second look}, mode: review}
  - {name: no-drops, event: "drop*", use: block, with: {reason: Nothing may be dropped}}
  - {name: trial, event: fetch, use: block, with: {reason: On trial}, mode: shadow}
  - {name: flaky, event: sync, use: "flaky:sync"}
  - {name: finance, event: payout, use: block, mode: review, reviewers: {labels.team: finance}}
  - {name: legal, event: payout, use: block, mode: review, reviewers: {labels.team: legal}}
  - {name: commands, event: run, use: shell, with: {deny: [terraform destroy, git push]}, mode: review}
  - {name: planted, event: before_tool_call, use: provenance, mode: review}
  - {name: slowly, event: search, use: rate_limit, with: {limit: 1, per: 1h, by: source}}
  - name: spending
    event: before_model_call
    use: budget
    with: {limit: 1000, per: 1h, by: source}
exceptions:
  - {hook: no-drops, match: {source: migration}, until: SOON, why: Moving the orders}
""".replace("SOON", str(date.today() + timedelta(4)))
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


@pytest.fixture(scope="module")  # while Playwright runs, no other test can start an event loop
def browser():
    """The program in HOOKBUS_TEST_BROWSER, else a Chromium on PATH, else Playwright's own."""
    from playwright.sync_api import expect, sync_playwright

    on_path = filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome")))
    program = os.environ.get("HOOKBUS_TEST_BROWSER") or next(on_path, None)
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        if "firefox" in (program or ""):  # an ordinary Firefox, over WebDriver BiDi
            browser = playwright.firefox.launch(executable_path=program, channel="moz-firefox")
        else:
            browser = playwright.chromium.launch(
                executable_path=program, args=["--disable-background-networking"]
            )
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def windows(site, browser):
    with Windows(site, browser) as windows:
        yield windows


@pytest.fixture
def open_console(windows):
    """Signs a new visitor in."""
    yield windows.open
    windows.leave()


@pytest.fixture(scope="module")
def admins_window(windows):
    return windows.open("admin", viewport=DESK)


@pytest.fixture
def page(windows, admins_window):
    """An admin who is signed in already."""
    admins_window.set_viewport_size(DESK)
    admins_window.bring_to_front()
    yield admins_window
    windows.leave()
