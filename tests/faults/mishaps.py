"""A user's handlers that are slow, raise, fork or crash their process, as they are told to."""

import os
import signal
import sys
import time


def wait_at(gate):
    with open(f"{gate}.entered", "a") as entered:
        entered.write(f"{os.getpid()}\n")
    while not os.path.exists(gate):
        time.sleep(0.05)


def act_out(event):
    params = event.data["params"]
    if "order_key" in params:
        event.set("ran_at", time.time())
    if notes := params.get("note_runs_in"):
        with open(notes, "a") as runs:
            runs.write(f"{os.getpid()} {time.time()}\n")
    if params.get("crash"):
        os.kill(os.getpid(), signal.SIGKILL)
    if params.get("gate"):
        wait_at(params["gate"])
    if params.get("seconds"):
        time.sleep(params["seconds"])
    if event.retries < params.get("failures", 0):
        raise RuntimeError("the ledger is busy")
    if params.get("fork"):  # only the parent stops the event
        if child := os.fork():
            os.waitpid(child, 0)
            event.stop("forked")
        elif params["fork"] == "exit":
            sys.exit(0)


class SlowToBuild:
    def __init__(self, context, *, gate):
        wait_at(gate)

    def __call__(self, event):
        pass
