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


def model_call(*, model="m", source="agent", session="s1"):
    return Event("before_model_call", {"model": model}, source=source, session=session)


def model_report(sent, received=0, cached=0, *, model="m", source="agent", session="s1", **data):
    usage = {"input_tokens": sent, "output_tokens": received, "cached_tokens": cached}
    return Event("after_model_call", {"model": model, "usage": usage, **data}, source=source, session=session)
