"""up.json: how the command hook finds the gateway of `hookbus up`, and a token for it."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from hookbus import places
from hookbus.access.tokens import create_token, find_token
from hookbus.bus.acts import local_actor
from hookbus.bus.bus import Bus
from hookbus.embedded.server import private_folder
from hookbus.errors import ConfigError

FILE_VERSION = 1
LOCAL_AGENT = "local-agent"  # the token's name, and so the source of what coding agents publish with it


@contextmanager
def up_file(bus: Bus, gateway_url: str) -> Iterator[Path | None]:
    """The file, for the length of the block. None if it belongs to another `up` that still runs."""
    import fcntl

    folder = private_folder(places.state_dir())
    with open(folder / "up.lock", "w") as lock:
        try:
            fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            path = folder / "up.json"
        except OSError:
            path = None
        if path:
            about = {"gateway": reachable(gateway_url), "token": _token(bus, folder), "pid": os.getpid()}
            _write_privately(path, about)
        try:
            yield path
        finally:
            if path:
                path.unlink(missing_ok=True)


def reachable(gateway_url: str) -> str:
    """A gateway that listens on every interface, as this machine addresses it."""
    return gateway_url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def gateway_of_up() -> str | None:
    with suppress(OSError, ValueError, LookupError, TypeError):
        return str(json.loads(Path(places.state_dir(), "up.json").read_bytes())["gateway"])
    return None


def _token(bus: Bus, folder: Path) -> str:
    """The same from run to run, unless it was revoked."""
    path = folder / f"token-{sha256(repr(bus).encode()).hexdigest()[:12]}.json"
    with suppress(OSError, ValueError, LookupError, TypeError):
        secret: str = json.loads(path.read_bytes())["token"]
        if find_token(bus, secret):
            return secret
    secret = create_token(bus, LOCAL_AGENT, "agent", by=local_actor(), additional=True)
    _write_privately(path, {"token": secret})
    return secret


def _write_privately(path: Path, content: dict[str, Any]) -> None:
    """Readers see the whole file or none, and only this user can read it."""
    try:
        with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as file:
            json.dump({"v": FILE_VERSION} | content, file)
        os.replace(file.name, path)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Check the disk and the rights.") from None
