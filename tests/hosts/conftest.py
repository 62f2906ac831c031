import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hookbus.cli.main import hookbus
from tests.hosts.mock_gateway import MockGateway


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch HOME and working folder, and no variable that could lead a host to the real ones."""
    for name in list(os.environ):
        if name not in ("PATH", "LANG", "SYSTEMROOT", "PYTEST_CURRENT_TEST"):
            monkeypatch.delenv(name)
    for folder in ("home", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "project")
    return tmp_path / "home"


@pytest.fixture
def gateway():
    with MockGateway() as gateway:
        yield gateway


@pytest.fixture
def run():
    """Runs a command in this process."""
    return lambda *arguments: CliRunner().invoke(hookbus, [*map(str, arguments)], catch_exceptions=False)


@pytest.fixture
def hook():
    """Runs `hookbus hook` as a host does. Returns its answer, or None when it printed nothing."""

    def call(host, payload, *options, gateway=None, token=None, **variables):
        where = {"HOOKBUS_GATEWAY": getattr(gateway, "url", gateway), "HOOKBUS_TOKEN": token}
        done = subprocess.run(
            [sys.executable, "-P", "-m", "hookbus", "hook", host, *options],
            input=payload if isinstance(payload, bytes) else json.dumps(payload).encode(),
            env=os.environ | {name: value for name, value in where.items() if value} | variables,
            capture_output=True,
            timeout=30,
        )
        assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout) if done.stdout else None

    return call
