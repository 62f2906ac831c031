import os
import re
import signal
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from tests.support import wait_until
from tests.support.processes import have_ended
from tests.support.workers import HOOKBUS


@pytest.fixture
def demo(home):
    """A running demo, whose working and temporary folder is `.folder`."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        env = os.environ | {"TMPDIR": folder, "HOOKBUS_URL": "unix:///no/such/bus"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen([*HOOKBUS, "demo"], cwd=folder, env=env, **pipes) as process:
            process.folder, process.first_line = Path(folder), process.stdout.readline()
            process.family = psutil.Process(process.pid).children(recursive=True)
            yield process
            process.kill()


def test_the_demo_tells_the_main_job_and_leaves_nothing_behind(demo, home):
    told = demo.first_line + demo.stdout.read()
    assert demo.wait() == 0, told
    assert re.findall(r"status +(\w+)", told) == ["allowed", "blocked", "allowed", "failed", "allowed"]
    assert '"fee": 0.8' in told and "guest asked for pay_refund" in told and "buyer@" not in told
    assert len({*re.findall(r"\(process (\d+)\)", told)}) == 4
    assert have_ended(demo.family) and not [*demo.folder.iterdir()] and not home.exists()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_demo_that_is_interrupted_leaves_nothing_either(demo, number):
    demo.send_signal(number)
    wait_until(lambda: have_ended(demo.family) and not [*demo.folder.iterdir()], 60)
    assert "Traceback" not in demo.stdout.read()
