"""What a coding agent waits for at each tool call: the whole `hookbus hook` process, verdict included.

It runs from a wheel install with bytecode, against `hookbus up` with the starter policy, in turns with
`python -c "import json, socket"` from the same environment. Run: python -m benchmarks --only hook
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGET = 1.0
HOOKBUS = [sys.executable, "-P", "-m", "hookbus"]


def take_turns(count: int) -> list[tuple[float, float]]:
    """For each turn, the seconds that bare Python took and those that the hook took."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        programs = _install_wheel(folder)
        env = {"PATH": os.environ["PATH"], "HOME": scratch}
        with _bus(folder, env):
            hook = _installed_command(programs, env)
            bare = [programs / "python", "-c", "import json, socket"]
            if b"hookbus blocked it" not in _run(hook, input=_call("hookbus uninstall codex"), env=env):
                raise RuntimeError("The hook gets no verdict, so there is nothing to time.")
            return [(_time(bare, env, n), _time(hook, env, n)) for n in range(count + 10)][10:]


def _installed_command(programs: Path, env: dict[str, str]) -> list[str]:
    """What `install` writes into the settings, less the shell's part, which any command would pay for."""
    dependencies = {"PYTHONPATH": sysconfig.get_path("purelib")}
    _run([programs / "hookbus", "install", "claude-code"], env=env | dependencies)
    settings = json.loads(Path(env["HOME"], ".claude/settings.json").read_text())
    return shlex.split(settings["hooks"]["PreToolUse"][0]["hooks"][0]["command"].partition(" || ")[0])


def _install_wheel(folder: Path) -> Path:
    source, programs = folder / "source", folder / "venv" / "bin"
    unwanted = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "dist", "tests")
    shutil.copytree(ROOT, source, symlinks=True, ignore=unwanted)
    _run([sys.executable, "-m", "venv", folder / "venv"])
    pip = [programs / "python", "-m", "pip"]
    _run([*pip, "install", "--no-deps", "--compile", source])  # the hook imports no dependency
    _run([*pip, "uninstall", "--yes", "setuptools"])  # its start-up file would slow both sides alike
    return programs


@contextmanager
def _bus(folder: Path, env: dict[str, str]) -> Iterator[None]:
    _run([*HOOKBUS, "init"], cwd=folder, env=env)
    # The user's own variables stay, so that `up` can find or fetch its server as it always does.
    own = {name: value for name, value in os.environ.items() if not name.startswith("HOOKBUS_")}
    own["XDG_STATE_HOME"] = str(folder / ".local/state")
    with open(folder / "up.log", "wb") as log:
        up = subprocess.Popen([*HOOKBUS, "up", "--port", "0"], cwd=folder, env=own, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 120
        while not (folder / ".local/state/hookbus/up.json").exists():
            if up.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"hookbus up did not start:\n{(folder / 'up.log').read_text()}")
            time.sleep(0.1)
        yield
    finally:
        up.terminate()
        up.wait()


def _call(command: str) -> bytes:
    call = {"tool_name": "Bash", "tool_input": {"command": command}}
    return json.dumps(
        {"hook_event_name": "PreToolUse", "session_id": "s", "cwd": "/srv/app", **call}
    ).encode()


def _time(command: list, env: dict[str, str], number: int) -> float:
    payload = _call(f"git status && pytest tests/test_{number}.py")
    start = time.perf_counter()
    if output := _run(command, input=payload, env=env):
        raise RuntimeError(f"A harmless call was not allowed: {output.decode()}")
    return time.perf_counter() - start


def _run(command: list, **options) -> bytes:
    done = subprocess.run(command, capture_output=True, **options)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr.decode()}")
    return done.stdout
