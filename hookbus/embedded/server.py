"""A private Redis for those who have none: a throwaway one, or the lasting one of `hookbus up`."""

from __future__ import annotations

import os
import shutil
import socket
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO
from urllib.parse import quote

from hookbus import places
from hookbus.embedded.program import find_server
from hookbus.errors import ConfigError, UnavailableError

__all__ = ["MAXMEMORY", "EmbeddedServer", "find_server", "lasting_server", "throwaway_server"]

# The default limits let a bus hold 3 GiB. The rest is for Redis's own bookkeeping. compose.yaml has it too.
MAXMEMORY = "5gb"

_KEEPER = Path(__file__).with_name("keeper.py")
_START_SECONDS = 30  # to answer at all; loading data may take longer
_HANDOVER_SECONDS = 40  # for the server of an `up` that was killed to finish writing
_LONGEST_TEMPORARY_FOLDER = 64  # a socket's whole path may have about 100 bytes

_ALWAYS = ("--port", "0", "--unixsocketperm", "600", "--save", "", "--maxmemory-policy", "noeviction")
# Plain commands, with no snapshot at their head, so that Redis and Valkey can read each other's data.
_LASTING = ("--appendonly", "yes", "--appendfsync", "everysec", "--aof-use-rdb-preamble", "no")


@dataclass(frozen=True)
class EmbeddedServer:
    """A server that runs until its `with` block, or this process, ends."""

    socket_path: str
    folder: Path
    keeper: subprocess.Popen[bytes]

    @property
    def url(self) -> str:
        return f"unix://{quote(self.socket_path)}"

    def check(self) -> None:
        """Raise if the server has ended."""
        if self.keeper.poll() is None:
            return
        lines = (self.folder / "server.log").read_text(errors="replace").splitlines()
        raise UnavailableError("\n  ".join(["The embedded server has ended. Its last words:", *lines[-4:]]))


@contextmanager
def throwaway_server() -> Iterator[str]:
    """The URL of a new server. It leaves nothing behind, even if this process is killed."""
    program = find_server()
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
    folder = Path(tempfile.mkdtemp(prefix="hookbus-", dir=None if is_short else "/tmp"))
    try:
        with _running(
            [program, "--maxmemory", MAXMEMORY], folder, str(folder / "redis.sock"), is_throwaway=True
        ) as server:
            yield server.url
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def lasting_server(maxmemory: str = MAXMEMORY) -> Iterator[EmbeddedServer]:
    """The server that clients find with no setting. It keeps its data from one run to the next."""
    program, socket_path = find_server(), places.embedded_socket()
    folder = private_folder(places.state_dir()) / "data"
    private_folder(folder)
    private_folder(os.path.dirname(socket_path), may_be_link=socket_path.startswith(places.state_dir()))
    with (
        _sole_use_of(folder) as lock,
        _running(
            [program, *_LASTING, "--maxmemory", maxmemory], folder, socket_path, holding=[lock.fileno()]
        ) as server,
    ):
        yield server


def private_folder(path: str | Path, *, may_be_link: bool = True) -> Path:
    """Make sure of a folder that only this user can enter."""
    folder = Path(path)
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat(follow_symlinks=may_be_link)
        if found.st_uid != os.geteuid() or not stat.S_ISDIR(found.st_mode):
            raise ConfigError(f"{folder} is not a folder of your own. Remove it, or set HOOKBUS_HOME.")
        folder.chmod(0o700)
    except OSError as error:
        raise ConfigError(f"Cannot use {folder}: {error.strerror}. Set HOOKBUS_HOME to a folder.") from None
    return folder


@contextmanager
def _sole_use_of(folder: Path) -> Iterator[IO[str]]:
    """A lock that the server inherits, so that it holds for as long as anything writes to the folder."""
    import fcntl

    deadline = time.monotonic() + _HANDOVER_SECONDS
    with open(folder / "lock", "a+") as lock, open(folder / "owner", "a+") as owner:
        try:
            # This one ends with the process (a POSIX lock is not inherited), and so tells a live `up`
            # from the server of a killed one, which is worth waiting for.
            fcntl.lockf(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            owner.seek(0)
            raise ConfigError(
                f"`hookbus up` runs already (process {owner.read(20).strip() or 'unknown'}). Stop it first, "
                "or set HOOKBUS_HOME to another folder for a second bus."
            ) from None
        owner.truncate(0)
        print(os.getpid(), file=owner, flush=True)
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > deadline:
                raise ConfigError(f"An earlier server still writes to {folder}. Stop it, and try again.")
            time.sleep(0.05)
        yield lock


@contextmanager
def _running(
    program: list[str],
    folder: Path,
    socket_path: str,
    *,
    is_throwaway: bool = False,
    holding: Sequence[int] = (),
) -> Iterator[EmbeddedServer]:
    command = [*program, *_ALWAYS, "--unixsocket", socket_path, "--loglevel", "warning"]
    leaving = "remove" if is_throwaway else "keep"
    with open(folder / "server.log", "wb") as log:
        keeper = subprocess.Popen(
            [sys.executable, "-I", "-S", _KEEPER, str(os.getpid()), leaving, *command],
            cwd=folder,
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            pass_fds=holding,
            start_new_session=True,  # Ctrl-C must not reach it: the workers finish first
        )
    try:
        server = EmbeddedServer(socket_path, folder, keeper)
        _wait_until_ready(server)
        yield server
    finally:
        keeper.communicate(b"stop")


def _wait_until_ready(server: EmbeddedServer) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while not (answer := _ping(server.socket_path)).startswith(b"+PONG"):
        server.check()
        if not answer.startswith(b"-LOADING") and time.monotonic() > deadline:
            raise UnavailableError(f"The embedded server did not answer within {_START_SECONDS} s.")
        time.sleep(0.01)


def _ping(socket_path: str) -> bytes:
    with suppress(OSError), socket.socket(socket.AF_UNIX) as link:
        link.settimeout(_START_SECONDS)
        link.connect(socket_path)
        link.sendall(b"PING\r\n")
        return link.recv(64)
    return b""
