"""Each event's data says what becomes of it."""

from hookbus import AttributeMatcher, Handler, HookManager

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


def ask(event):
    event.stop("For that team")


for team in ("finance", "legal"):
    matcher = AttributeMatcher(team, True)
    hooks.register(Handler(team, matcher, ask, mode="review", reviewers={"labels.team": team}))
