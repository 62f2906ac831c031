"""Runs the embedded server, and ends it when the process that wanted it has ended, however that came about.

A script, run in the server's folder: keeper.py PARENT_PID keep|remove COMMAND...
"""

import os
import select
import shutil
import signal
import subprocess
import sys

_STOP_SECONDS = 30
_PR_SET_PDEATHSIG = 1


def main(parent_pid: str, leaving: str, *command: str) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    folder = os.getcwd()
    server = subprocess.Popen(command, stdin=subprocess.DEVNULL, close_fds=False, preexec_fn=_end_with_keeper)
    try:
        # The pipe tells at once. The pid tells even if a fork of the parent holds the pipe open.
        while os.getppid() == int(parent_pid) and not select.select([sys.stdin], [], [], 0.1)[0]:
            if server.poll() is not None:
                leaving = "keep"  # the parent wants to read the log, and tidies up itself
                break
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _stop(server, gently=leaving == "keep")
        if leaving == "remove":
            shutil.rmtree(folder, ignore_errors=True)


def _stop(server: "subprocess.Popen[bytes]", *, gently: bool) -> None:
    try:
        if gently:
            server.terminate()
            server.wait(_STOP_SECONDS)
    finally:
        server.kill()
        server.wait()


def _end_with_keeper() -> None:
    """Linux can also cover the case that the keeper itself is killed."""
    if sys.platform == "linux":
        try:
            import ctypes

            ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
        except (ImportError, OSError):
            pass


if __name__ == "__main__":
    main(*sys.argv[1:])
