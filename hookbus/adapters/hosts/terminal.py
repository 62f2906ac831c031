"""Whether a person sits at the host's terminal, for hosts whose payloads do not say."""

import os
import subprocess


def is_attended(host: str, headless_flags: tuple[str, ...]) -> bool:
    """In doubt the answer is no, which leads to a review."""
    process = os.getppid()
    while process > 1:
        parent, terminal, *words = _describe(process) or ["0", ""]
        if any(os.path.basename(word).startswith(host) or f"/{host}-" in word for word in _program(words)):
            is_headless = any(word.partition("=")[0] in headless_flags for word in words)
            return not terminal.startswith("?") and not is_headless and not _is_piped(process)
        process = int(parent)
    return False


def _describe(process: int) -> list[str]:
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
