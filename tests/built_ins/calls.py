from hookbus import Event, HookManager


def call(tool="pay", *, source="agent", session="s1", **data):
    return Event("before_tool_call", {"tool": tool, **data}, source=source, session=session)


def report(tool="pay", *, source="agent", session="s1", **data):
    return Event("after_tool_call", {"tool": tool, **data}, source=source, session=session)


def chain(*handlers):
    hooks = HookManager()
    for handler in handlers:
        hooks.register(handler)
    return hooks
