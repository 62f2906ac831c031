import json
import os
import subprocess
from pathlib import Path

import pytest
from click.testing import CliRunner

from hookbus.adapters.hosts import dialect_of
from hookbus.adapters.hosts.edits import this_program
from hookbus.cli.main import hookbus
from tests.hosts.mock_gateway import MockGateway


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """A scratch HOME, /etc and working folder, and no variable that could lead a host to the real ones."""
    for name in list(os.environ):
        if name not in ("PATH", "LANG", "SYSTEMROOT", "PYTEST_CURRENT_TEST"):
            monkeypatch.delenv(name)
    for folder in ("home", "project"):
        (tmp_path / folder).mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("USERPROFILE", str(tmp_path / "home"))
    monkeypatch.setattr("hookbus.adapters.hosts.config.SYSTEM_ROOT", str(tmp_path / "system"))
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
            [*this_program(), "hook", host, *options],
            input=payload if isinstance(payload, bytes) else json.dumps(payload).encode(),
            env=os.environ | {name: value for name, value in where.items() if value} | variables,
            capture_output=True,
            timeout=30,
        )
        assert done.returncode == 0 and b"Traceback" not in done.stderr, done.stderr
        return json.loads(done.stdout) if done.stdout else None

    return call


@pytest.fixture
def install(run, gateway):
    """Installs for the mock gateway, and returns the path of the host's file."""

    def install(host, *options):
        done = run("install", host, "--gateway", gateway.url, "--token", "hb_1", *options)
        assert done.exit_code == 0, done.output
        return Path(dialect_of(host).settings_path(None))

    return install


@pytest.fixture
def installed_hook(hook):
    """Like `hook`, with the options that `install` writes into the user's settings."""
    return lambda host, payload, **variables: hook(
        host, payload, "--settings", dialect_of(host).saved_path(None), **variables
    )


@pytest.fixture
def findings(run):
    """What `doctor` says at one level."""

    def at(level):
        result = run("doctor", "--json")
        found = [json.loads(line) for line in result.stdout.splitlines()]
        assert result.exit_code == any(each["level"] == "problem" for each in found)
        return " ".join(each["detail"] for each in found if each["level"] == level)

    return at


@pytest.fixture
def write(tmp_path):
    """Writes a file, as JSON unless it is text. `~/` is the home, `/` the system, the rest the project."""

    def write(name, content):
        folder = {"~": "home", "/": "system"}.get(name[0], "project")
        (path := tmp_path / folder / name.lstrip("~/")).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict) and path.exists():
            content = json.loads(path.read_text()) | content
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    return write
