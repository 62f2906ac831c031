"""Handlers that fork. The parent notes how its child ended, and then stops the event."""

import multiprocessing
import os
import sys
import time

from hookbus import HookManager

hooks = HookManager()


def fork(event):
    if not (child := os.fork()):
        if event.get("child") == "raises":
            raise RuntimeError("in the child")
        return None if event.get("child") == "returns" else sys.exit(event.get("status", 0))
    event.set("child_status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    return event.stop("forbidden")


async def fork_on_the_loop(event):
    fork(event)


hooks.on("plain")(fork)
hooks.on("async")(fork_on_the_loop)


@hooks.on("terminate")
def terminate(event):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
    child.start()
    child.terminate()
    child.join(10)
    event.set("child_status", child.exitcode)
