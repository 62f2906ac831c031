"""Each event's data says what becomes of it."""

from hookbus import HookManager

hooks = HookManager()


@hooks.on("*")
def guard(event):
    if event.get("raise"):
        raise RuntimeError(event.get("raise"))
    if event.get("stop"):
        event.stop(event.get("stop"))


@hooks.on("*", mode="review", priority=1)
def second_look(event):
    if event.get("ask"):
        event.stop(event.get("ask"))
