"""Finds the program that the embedded server runs: on PATH, else from conda-forge, fetched once."""

from __future__ import annotations

import asyncio
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from hookbus import places
from hookbus.errors import ConfigError, UnavailableError

_OLDEST_VERSION = 7
_PACKAGE = "valkey-server >=8,<10"
_FETCH_SECONDS = 600
_INSTALL_COMMANDS = {
    "debian": "sudo apt install redis-server",
    "fedora": "sudo dnf install valkey",
    "arch": "sudo pacman -S valkey",
    "alpine": "sudo apk add valkey",
    "suse": "sudo zypper install valkey",
    "darwin": "brew install valkey",
    "freebsd": "sudo pkg install valkey",
}


def find_server() -> str:
    """The path of a `redis-server` or `valkey-server` that is new enough."""
    if sys.platform == "win32":
        raise ConfigError("The embedded server does not run on Windows. Use WSL, or name a Redis with --url.")
    on_path = [path for name in ("redis-server", "valkey-server") if (path := shutil.which(name))]
    for program in on_path:
        if _major_version(program) >= _OLDEST_VERSION:
            return str(Path(program).absolute())
    prefix = Path(places.cache_dir(), "valkey")
    if not (prefix / "complete").exists():
        lack = (
            f"{on_path[0]} is not version 7 or later" if on_path else "No Redis or Valkey server is on PATH"
        )
        if not find_spec("rattler"):
            raise ConfigError(
                f"{lack}. Install one with `{_install_command()}`, "
                "or install hookbus again as hookbus[embedded], which fetches its own."
            )
        _need_writable(prefix.parent)
        print(f"{lack}. Fetching Valkey from conda-forge into {prefix}, once.", file=sys.stderr, flush=True)
        try:
            fetch_once(_PACKAGE, prefix)
        except UnavailableError as error:
            raise UnavailableError(f"{error}\nOr install a server with `{_install_command()}`.") from None
    return str(prefix / "bin" / "valkey-server")


def _need_writable(cache: Path) -> None:
    try:
        cache.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=cache).close()
    except OSError as error:
        raise ConfigError(
            f"Cannot keep a server in {cache}: {error.strerror}. Set HOOKBUS_HOME to a folder of your own."
        ) from None


def _major_version(program: str) -> int:
    with suppress(OSError, subprocess.SubprocessError):
        said = subprocess.run([program, "--version"], capture_output=True, timeout=20).stdout
        if found := re.search(rb"\bv=(\d+)\.", said):
            return int(found[1])
    return 0


def _install_command() -> str:
    systems = [platform.system().lower()]
    with suppress(OSError):
        release = platform.freedesktop_os_release()
        systems += [release["ID"], *release.get("ID_LIKE", "").split()]
    known = (_INSTALL_COMMANDS[system] for system in systems if system in _INSTALL_COMMANDS)
    return next(known, "conda install -c conda-forge valkey-server")


def fetch_once(package: str, prefix: Path) -> None:
    """Install a package from conda-forge under `prefix`, unless that has been done."""
    import fcntl

    try:
        prefix.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{prefix}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if (prefix / "complete").exists():
                return
            shutil.rmtree(prefix, ignore_errors=True)  # what an interrupted fetch left
            # In a process of its own, so that the caller gets none of rattler's threads or event loop.
            command = [sys.executable, "-P", "-m", __name__, package, str(prefix)]
            subprocess.run(command, capture_output=True, timeout=_FETCH_SECONDS, check=True)
            (prefix / "complete").touch()
    except (OSError, subprocess.SubprocessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip()
        cause = said[-400:] or error
        raise UnavailableError(f"Cannot fetch {package}: {cause}\nCheck the network and try again.") from None


async def _fetch(package: str, prefix: Path) -> None:
    import rattler

    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            [package],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(_fetch(sys.argv[1], Path(sys.argv[2])))
    except Exception as error:
        sys.exit(str(error))
