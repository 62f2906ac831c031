import os
import re
import signal
import socket
import stat
import subprocess

import httpx
import psutil
import pytest

from hookbus import Event, Producer
from hookbus.bus.bus import Bus
from hookbus.bus.fleet import live_workers
from hookbus.search.filters import Filters
from hookbus.search.results import search
from tests.support import free_port, wait_until
from tests.support.docs import ROOT
from tests.support.processes import have_ended
from tests.support.workers import HOOKBUS

HOOKS = f"{ROOT}/examples/in_process.py:hooks"


def refusal(*arguments, cwd):
    done = subprocess.run([*HOOKBUS, "up", *arguments], capture_output=True, text=True, cwd=cwd, timeout=90)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


def test_up_serves_with_no_setting_and_keeps_data_and_token_from_a_killed_run(start_up, home, tmp_path):
    first = start_up(HOOKS, env={"HOOKBUS_CONCURRENCY": "7"})
    assert stat.S_IMODE((home / "state/up.json").stat().st_mode) == 0o600
    assert first.about["pid"] == first.pid and first.about["token"] not in first.log_path.read_text()
    with Producer(timeout=30) as producer, Bus() as bus:
        assert producer.publish(Event("before_tool_call", {"tool": "pay_out"})).blocked_by == "permission"
        assert [worker.concurrency for worker in live_workers(bus)] == [7]
        caps = [value for name, value in vars(bus.limits).items() if name.endswith("_bytes")]
        at_most = sum(caps) + bus.limits.backlog_bytes  # there are two lanes
        assert 1.5 * at_most < bus.redis.info("memory")["maxmemory"] < 2 * at_most
    status, said = refusal(HOOKS, cwd=tmp_path)
    assert status == 2 and "runs already" in said

    family = psutil.Process(first.pid).children(recursive=True)
    first.kill()
    wait_until(lambda: have_ended(family), 60)

    assert "such as 8GiB" in refusal(HOOKS, "--maxmemory", "lots", cwd=tmp_path)[1]
    second = start_up(HOOKS, env={"HOOKBUS_MAXMEMORY": "512MiB"})
    headers = {"Authorization": f"Bearer {first.about['token']}"}
    url = f"{second.about['gateway']}/api/hook/publish"
    assert not httpx.post(url, json={"event_name": "agent_start", "data": {}}, headers=headers).json()[
        "blocked"
    ]
    with Bus() as bus:
        assert [result.source for result in search(bus, Filters())] == [None, "local-agent"]
        assert bus.redis.info("memory")["maxmemory"] == 512 << 20

    family = psutil.Process(second.pid).children(recursive=True)
    os.killpg(second.pid, signal.SIGINT)  # as Ctrl-C does
    assert second.wait(60) == 0
    assert have_ended(family) and not (home / "state/up.json").exists()
    assert "Traceback" not in second.log_path.read_text()


@pytest.mark.slow
def test_with_a_url_up_starts_no_server_and_leaves_another_ups_file_alone(start_up, home, bus):
    first = start_up(HOOKS, "--url", bus.url, "--namespace", bus.namespace)
    second = start_up(HOOKS, "--url", bus.url, "--namespace", bus.namespace)
    assert len(live_workers(bus)) == 2 and not (home / "state/data").exists()
    second.terminate()
    assert second.wait(60) == 0
    assert second.about == first.about and (home / "state/up.json").exists()


@pytest.mark.slow
def test_up_ends_with_an_error_when_its_server_dies(start_up):
    up = start_up(HOOKS)
    with Bus() as bus:
        os.kill(bus.redis.info()["process_id"], signal.SIGKILL)
    assert up.wait(90) == 3
    assert "The embedded server has ended" in up.log_path.read_text()


def test_with_no_policy_up_points_to_init(home, tmp_path):
    status, said = refusal(cwd=tmp_path)
    assert status == 2 and "hookbus init" in said and not home.exists()


@pytest.mark.slow
def test_what_keeps_up_from_starting_is_named_and_nothing_stays(home, tmp_path):
    (tmp_path / "hooks.yaml").write_text("version: 1\nhooks: [{name: a, event: b, use: blok}]")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for options, status, cause in [
            (["--port", "0"], 2, "blok"),
            (["--port", str(taken.getsockname()[1])], 2, "is in use"),
            (["--url", f"redis://127.0.0.1:{free_port()}"], 3, "Cannot reach Redis"),
        ]:
            found, said = refusal(*options, cwd=tmp_path)
            assert found == status and cause in said
            assert not [*home.glob("state/up.json"), *home.glob("state/*.sock")]


@pytest.mark.slow
def test_up_prints_a_link_that_signs_in_to_the_console(start_up):
    said = start_up(HOOKS).log_path.read_text
    page, secret = wait_until(lambda: re.search(r"(http://\S+/console/sign-in)#(\S+)", said())).groups()
    with httpx.Client(follow_redirects=True, trust_env=False, timeout=60) as browser:
        assert "local-admin" in browser.post(page, data={"link": secret}).text
