"""One of the demo's agents, as a process of its own: python -m hookbus.demo.agent URL SOURCE"""

from __future__ import annotations

import os
import sys
from contextlib import suppress

from hookbus import Event, HookbusError, Producer

NAMESPACE = "demo"
CALLS = {
    "billing-agent": {"user": "admin", "tool": "pay_refund", "params": {"amount": 40}},
    "support-agent": {"user": "guest", "tool": "pay_refund", "params": {"amount": 900}},
    "travel-agent": {"user": "operator", "tool": "book_flight", "params": {"to": "LIS"}},
    "shop-agent": {"user": "operator", "tool": "checkout", "params": {"email": "buyer@example.com"}},
}


def main(url: str, source: str) -> None:
    labels = {"pid": str(os.getpid())}
    with Producer(url, namespace=NAMESPACE, source=source, labels=labels, timeout=60) as bus:
        if source == "shop-agent":
            bus.emit(Event("after_tool_call", CALLS[source]))
        else:
            bus.publish(Event("before_tool_call", CALLS[source]))


if __name__ == "__main__":
    with suppress(HookbusError):  # the demo was killed, and its server with it
        main(*sys.argv[1:])
