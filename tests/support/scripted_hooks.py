"""Hooks for tests on real workers. Each event's name and data say what its handlers do."""

import asyncio
import os
import time
from pathlib import Path

from hookbus import HookManager

hooks = HookManager()
other = HookManager()


def wait_at(gate):
    """Say that a handler has got here, then wait for the test to open the gate."""
    with open(f"{gate}.entered", "a") as entered:
        entered.write(f"{os.getpid()}\n")
    while not Path(gate).exists():
        time.sleep(0.005)


@hooks.on("*", priority=0)
def script(event):
    if log := event.get("log"):
        with open(log, "a") as runs:
            runs.write(f"{event.id}\n")
    if gate := event.get("gate"):
        wait_at(gate)
    if event.get("crash"):
        os._exit(9)
    if event.get("spin"):
        sum(range(10**12))  # holds the interpreter, so that no other thread runs
    event.data.update(event.get("set", {}))
    for key in event.get("unset", []):
        del event.data[key]
    if event.retries < event.get("failures", 0) and not Path(event.get("mended", "/-")).exists():
        event.set("dirty", event.get("dirty", 0) + 1)
        raise RuntimeError(event.get("error", f"attempt {event.retries} failed"))
    if event.get("stop"):
        event.stop(event.get("stop"))


@hooks.on("unsendable")
def leave_unsendable(event):
    values = {"set": {1}, "object": object(), "huge": "x" * (9 << 20), "tuple": (1, 2)}
    event.set("params", {"value": values[event.get("kind")]})


@hooks.on("spoil")
def spoil(event):
    event.data = None


@hooks.on("exit")
def exit_(event):
    raise SystemExit(3)


@hooks.on("async")
async def note_loop(event):
    await asyncio.sleep(event.get("sleep", 0))
    event.set("loop", id(asyncio.get_running_loop()))


def hang_then_meddle(event):
    wait_at(event.get("hang"))
    event.set("meddled", True)
    Path(f"{event.get('hang')}.left").touch()


for on_error in ("raise", "block", "continue"):
    hooks.on(f"hang.{on_error}", name=f"hang-{on_error}", on_error=on_error)(hang_then_meddle)
    hooks.on(f"brief.{on_error}", name=f"brief-{on_error}", on_error=on_error, timeout=0.05)(hang_then_meddle)


@hooks.on("brief.continue", priority=5)
def after_the_hung_one(event):
    Path(event.get("hang")).touch()
    while not Path(f"{event.get('hang')}.left").exists():
        time.sleep(0.005)


@hooks.on("review*", priority=10, mode="review")
def first_reviewer(event):
    event.stop("first look")


@hooks.on("review.twice", priority=11, mode="review")
def second_reviewer(event):
    event.stop("second look")


@hooks.on("review*", priority=12)
def block_while_file_exists(event):
    if Path(event.get("blocked_while", "/-")).exists():
        event.stop("not now")
