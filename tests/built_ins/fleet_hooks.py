"""Handlers that make trouble after a limit has charged an event."""

import os
import threading
from pathlib import Path


def trouble(event):
    if event.get("stop"):
        event.stop("a later hook said no")
    if event.retries < event.get("fail_times", 0):
        raise RuntimeError("not this time")
    if (marker := event.get("hang_once")) and not Path(marker).exists():
        Path(marker).write_text(str(os.getpid()))
        threading.Event().wait()
