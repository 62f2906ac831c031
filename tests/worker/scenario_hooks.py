from hookbus import AllMatchMatcher, AttributeMatcher, CallableMatcher, EventNameMatcher, Handler, HookManager

hooks = HookManager()


def note(word):
    return lambda event: event.data.setdefault("ran", []).append(word)


def permission(event):
    if event.get("user") not in ("admin", "operator"):
        event.stop("only staff may call tools")


def fail_on_demand(event):
    if event.get("bad"):
        raise ValueError("a bad one")


hooks.register_simple("before_tool_call", note("audit"), 10, "audit")
hooks.register_simple("before_tool_call", permission, 20)
hooks.register(Handler("payments", AttributeMatcher("tool", "^pay_", use_regex=True), note("payment"), 30))
hooks.on("stage_*", name="stages")(note("stage"))
for kind in ("text", "image"):
    hooks.register(
        Handler(
            kind,
            AllMatchMatcher([EventNameMatcher("message"), AttributeMatcher("msg_type", kind)]),
            note(kind),
        )
    )
for priority in (30, 10, 20):
    hooks.register_simple("ordered", note(priority), priority, f"priority-{priority}")
hooks.register_simple("relay", lambda event: event.set("total", event.get("price") * 2), 1, "writer")
hooks.register_simple("relay", lambda event: event.set("read", event.get("total")), 2, "reader")
hooks.register(Handler("large", CallableMatcher(lambda event: event.get("size", 0) > 100), note("large")))
one_function = note("again")
for number in range(100):
    hooks.register_simple("many", one_function, name=f"copy-{number}")
hooks.register_simple("item", fail_on_demand)
