"""The archive on disk, as docs/archive.md describes it: a file for each day, and a lock for its one writer.

A line is JSON that ends with its own hash. It holds the hash of the line before, which makes them a chain.
"""

from __future__ import annotations

import json
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import Any

from hookbus.errors import ConfigError
from hookbus.text.printable import to_json

VERSION = 1
NO_HASH = "0" * 64  # what the first line of all has for `prev`
OPENING = b'{"v": 1, "seq": 1, "kind": "start", '

Line = dict[str, Any]

_RESULT = b'{"v": %d, "seq": %d, "kind": "result", %s, %s, "prev": "%s"'
_SEAL = b', "hash": "%s"}\n'
_SEAL_BYTES = len(_SEAL % NO_HASH.encode())
_ON_EVERY_LINE = {"v": int, "seq": int, "kind": str, "at": str, "prev": str}
_DAY_FILE = re.compile(r"([0-9]{4}-[0-9]{2}-[0-9]{2})\.jsonl")
_LONGEST_LINE = 16 << 20  # far more than any record needs, so only a damaged file gets there


def seal(fields: Line, seq: int, prev: str) -> tuple[bytes, Line]:
    """The line as bytes, and its fields. Those of a result come as JSON already, under `record`."""
    line = {"v": VERSION, "seq": seq, **fields, "prev": prev}
    if record := fields.get("record"):
        place = f'"at": "{fields["at"]}", "stream": "{fields["stream"]}", "entry": "{fields["entry"]}"'
        body = _RESULT % (VERSION, seq, place.encode(), record[1:-1], prev.encode())
    else:
        body = to_json(line).encode()[:-1]
    line["hash"] = digest = sha256(body).hexdigest()
    return body + _SEAL % digest.encode(), line


def unseal(raw: bytes) -> Line | None:
    """None if the line is not as it was written."""
    if raw[-_SEAL_BYTES:] != _SEAL % sha256(raw[:-_SEAL_BYTES]).hexdigest().encode():
        return None
    try:
        line: Line = json.loads(raw)
    except (ValueError, RecursionError):
        return None
    if type(version := line.get("v")) is int and version > VERSION:
        raise ConfigError(f"The archive has lines of format {version}. Upgrade hookbus to read it.")
    return line if all(type(line.get(key)) is kind for key, kind in _ON_EVERY_LINE.items()) else None


@lru_cache(1)  # entries come many to a millisecond
def time_text(seconds: float) -> str:
    """Sorts as text, and starts with the day."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def describe_gap(line: Line) -> str:
    stream, count = line["stream"], line["lost"]
    what = "admin acts" if stream == "acts" else f"results (shard {stream.partition('/')[2]})"
    if count is None:
        return f"Redis lost its stream of {what}, or the end of it, before {line['at']}. Some may be missing."
    period = f"between {line['since']} and {line['at']}" if line["since"] else f"before {line['at']}"
    return f"{count:,} {what} from {period} were trimmed before they were archived."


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
        import fcntl  # only Unix has it, and reading an archive needs no lock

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
