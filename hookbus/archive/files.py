"""The archive's folder: a file for each day, and a lock for its one writer."""

from __future__ import annotations

import fcntl
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hookbus.archive.lines import Line, unseal
from hookbus.errors import ConfigError

_DAY_FILE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})\.jsonl")
_LONGEST_LINE = 16 << 20  # far more than any record needs, so only a damaged file gets there


class Folder:
    """Days are texts such as `2026-01-05`. Methods raise `OSError`."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        # The path as the bus keeps it. Redis reads a head as JSON, which takes only valid Unicode.
        self.name = os.fsencode(os.path.abspath(self.path)).decode(errors="backslashreplace")

    def file(self, day: str) -> Path:
        return self.path / f"{day}.jsonl"

    def days(self) -> list[str]:
        try:
            return sorted(found[1] for name in os.listdir(self.path) if (found := _DAY_FILE.fullmatch(name)))
        except FileNotFoundError:
            return []

    def size(self, day: str) -> int:
        try:
            return self.file(day).stat().st_size
        except FileNotFoundError:
            return 0

    def raw_lines(self, day: str, offset: int = 0) -> Iterator[bytes]:
        """None if the file is gone: retention can remove it at any moment."""
        with suppress(FileNotFoundError), open(self.file(day), "rb") as file:
            file.seek(offset)
            while raw := file.readline(_LONGEST_LINE):
                yield raw

    def newest_start(self) -> Line | None:
        """The latest line that opens a file. It says which archive this is, and where all streams stood."""
        for day in reversed(self.days()):
            line = unseal(next(self.raw_lines(day), b""))
            if line and line["kind"] == "start":
                return line
        return None

    def append(self, day: str, content: bytes | bytearray) -> None:
        """All of it is on the disk afterwards or, as far as the disk allows, none."""
        size = self.size(day)
        try:
            with open(self.file(day), "ab", opener=_privately) as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            if not size:
                _sync(self.path)
        except OSError:
            with suppress(OSError):
                self.cut(day, size)
            raise

    def cut(self, day: str, size: int) -> None:
        os.truncate(self.file(day), size) if size else self.remove(day)

    def remove(self, day: str) -> None:
        self.file(day).unlink(missing_ok=True)

    def sync(self, day: str) -> None:
        _sync(self.file(day))
        _sync(self.path)

    @contextmanager
    def sole_use(self) -> Iterator[None]:
        """Makes the folder if need be. The lock ends with this process, however that ends."""
        self.path.mkdir(0o700, parents=True, exist_ok=True)
        with open(self.path / ".lock", "a+b", buffering=0, opener=_privately) as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                holder = os.pread(lock.fileno(), 200, 0).decode(errors="replace") or "unknown"
                raise ConfigError(
                    f"Another archiver ({holder}) writes to {self.path}. Stop it, or choose another folder."
                ) from None
            with suppress(OSError):  # on a full disk we must still start, since retention may free it
                lock.truncate(0)
                lock.write(f"process {os.getpid()} on {socket.gethostname()}".encode())
            yield

    def unusable(self, error: OSError) -> ConfigError:
        return ConfigError(
            f"Cannot use the archive in {self.path}: {error.strerror}. Check its path, rights and disk."
        )


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
