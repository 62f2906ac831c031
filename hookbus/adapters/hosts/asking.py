"""Putting a call to the host's own user: whether one is there, and which calls they have said yes to."""

from __future__ import annotations

import os

from hookbus.adapters.hosts import quick_json
from hookbus.adapters.hosts.quick_json import Json

MOST_OPEN_QUESTIONS = 100


class Questions:
    """No host reports its user's answer. But if a call that they were asked about has run, it was yes."""

    def __init__(self, state_folder: str) -> None:
        self._folder = os.path.join(state_folder, "questions")

    def note(self, event: Json) -> None:
        from contextlib import suppress

        with suppress(OSError):  # at worst the user is asked once more
            os.makedirs(self._folder, mode=0o700, exist_ok=True)
            open(self._path(event), "wb").close()
            for old in sorted(os.scandir(self._folder), key=os.path.getmtime)[:-MOST_OPEN_QUESTIONS]:
                os.remove(old)

    def was_approved(self, event: Json) -> bool:
        """For the event that follows a call."""
        try:
            if not any(name.startswith(_session_of(event)) for name in os.listdir(self._folder)):
                return False
            os.remove(self._path(event))
        except OSError:
            return False
        return True

    def _path(self, event: Json) -> str:
        from hashlib import sha256

        call = quick_json.dumps([event["data"]["tool"], event["data"]["params"]], sort_keys=True)
        return os.path.join(self._folder, _session_of(event) + sha256(call.encode()).hexdigest())


def _session_of(event: Json) -> str:
    return f"{event.get('session', '').encode().hex()[-120:]}-"


def is_attended(host: str, headless_flags: tuple[str, ...]) -> bool:
    """For hosts whose payloads do not say. In doubt the answer is no, which leads to a review."""
    process = os.getppid()
    while process > 1:
        parent, terminal, *words = _describe(process) or ["0", ""]
        if any(os.path.basename(word).startswith(host) or f"/{host}-" in word for word in _program(words)):
            is_headless = any(word.partition("=")[0] in headless_flags for word in words)
            return not terminal.startswith("?") and not is_headless and not _is_piped(process)
        process = int(parent)
    return False


def _describe(process: int) -> list[str]:
    import subprocess

    command = ["ps", "-ww", "-o", "ppid=", "-o", "tty=", "-o", "args=", "-p", str(process)]
    try:
        return subprocess.run(command, capture_output=True, timeout=1).stdout.decode(errors="replace").split()
    except (OSError, subprocess.TimeoutExpired):
        return []


def _program(words: list[str]) -> list[str]:
    """The program and, since that may be `node`, its script."""
    return [word for word in words if not word.startswith("-")][:2]


def _is_piped(process: int) -> bool:
    """Only Linux tells."""
    streams = [f"/proc/{process}/fd/{number}" for number in (0, 1)]
    return any(
        not os.readlink(stream).startswith(("/dev/pts/", "/dev/tty"))
        for stream in filter(os.path.islink, streams)
    )
