import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from hookbus.embedded.server import find_server
from tests.support import wait_until
from tests.support.workers import HOOKBUS


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A user with no bus yet, who has `hookbus`, `python` and a server on PATH."""
    for program in (find_server(), sys.executable):
        monkeypatch.setenv("PATH", str(Path(program).parent), prepend=os.pathsep)
    monkeypatch.setenv("HOOKBUS_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def start_up(home, tmp_path):
    """Starts `hookbus up` and waits until it is. `.about` is its up.json."""
    started = []

    def start(*arguments, env=None, command=HOOKBUS):
        log_path = tmp_path / f"up-{len(started)}.log"
        with open(log_path, "wb") as log:
            process = subprocess.Popen(
                [*command, "up", *map(str, arguments)],
                env=os.environ | {"HOOKBUS_PORT": "0"} | (env or {}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        started.append(process)
        wait_until(lambda: process.poll() is not None or "gateway  " in log_path.read_text(), 90)
        assert process.poll() is None, log_path.read_text()
        process.about, process.log_path = json.loads((home / "state/up.json").read_text()), log_path
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
