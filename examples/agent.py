"""An agent that asks the bus before each tool call. It needs a running bus; see README.md here."""

from hookbus import Event, Producer

with Producer(source="billing-agent") as bus:
    for tool, params in [("pay_refund", {"amount": 40}), ("drop_database", {})]:
        verdict = bus.publish(Event("before_tool_call", {"tool": tool, "params": params}))
        if verdict.blocked:
            print(f"{tool} {verdict.status}: {verdict.reason}")
        else:
            # Run the tool with the verdict's data, as a hook may have changed it.
            print(f"{tool} runs with {verdict.data['params']}")
    bus.emit(Event("agent_stop"))
