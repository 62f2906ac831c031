"""The chain in one process, with no server: python examples/in_process.py"""

from hookbus import AttributeMatcher, Event, HookManager

hooks = HookManager()


@hooks.on("before_tool_call", priority=10)
def permission(event: Event) -> None:
    if event.source != "billing-agent" and event.get("tool", "").startswith("pay_"):
        event.stop("only billing may move money")


@hooks.on(AttributeMatcher("tool", "pay_refund"), priority=20)
def default_currency(event: Event) -> None:
    event.data["params"].setdefault("currency", "EUR")


if __name__ == "__main__":
    for source in ("billing-agent", "support-agent"):
        call = Event("before_tool_call", {"tool": "pay_refund", "params": {"amount": 40}}, source=source)
        hooks.publish(call)
        print(source, f"blocked: {call.reason}" if call.blocked else f"allowed: {call.data['params']}")
