"""The hooks that the adapters' tests run, in one process and on workers."""

from hookbus import HookManager


def make_hooks():
    hooks = HookManager()

    @hooks.on("before_tool_call")
    def commands(event):
        params = event.get("params")
        if str(params.get("command")).startswith("rm"):
            event.stop("nothing may be deleted")
        elif params.get("command") == "ls":
            params["command"] = "ls -l"

    @hooks.on("before_tool_call", mode="review")
    def deploys(event):
        if event.get("params").get("command") == "deploy":
            event.stop("a deploy needs a second look")

    @hooks.on("after_tool_call")
    def outputs(event):
        if event.get("params").get("command") == "cat payroll":
            event.stop("pay is private")
        for field in event.data.keys() & {"result", "error"}:
            event.set(field, masked(event.get(field)))

    return hooks


def masked(value):
    if isinstance(value, dict):
        return {key: masked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [masked(item) for item in value]
    return value.replace("SECRET", "***") if isinstance(value, str) else value


hooks = make_hooks()
