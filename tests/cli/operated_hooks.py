from pathlib import Path

from hookbus import HookManager

hooks = HookManager()


@hooks.on("call")
def permission(event):
    if event.get("user") == "guest":
        event.stop("staff only")


@hooks.on("refund", mode="review")
def second_look(event):
    event.stop("a large refund")


@hooks.on("mail")
def send(event):
    if not Path(event.get("outbox")).exists():
        raise OSError(f"no outbox for {event.get('to')}")
