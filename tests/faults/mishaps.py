"""A user's handler that is slow, raises or crashes its process, as the event tells it to."""

import os
import signal
import time


def act_out(event):
    params = event.data["params"]
    if notes := params.get("note_runs_in"):
        with open(notes, "a") as runs:
            runs.write(f"{os.getpid()} {time.time()}\n")
    if params.get("crash"):
        os.kill(os.getpid(), signal.SIGKILL)
    if params.get("seconds"):
        time.sleep(params["seconds"])
    if event.retries < params.get("failures", 0):
        raise RuntimeError("the ledger is busy")
