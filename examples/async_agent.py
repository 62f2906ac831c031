"""Many calls at once on one producer. The budget in policy/hooks.yaml holds exactly."""

import asyncio
from collections import Counter

from hookbus import AsyncProducer, Event


async def main() -> None:
    refund = {"tool": "pay_refund", "params": {"amount": 100}}
    async with AsyncProducer(source="billing-agent") as bus:
        verdicts = await asyncio.gather(*(bus.publish(Event("before_tool_call", refund)) for _ in range(50)))
    for status, count in sorted(Counter(verdict.status for verdict in verdicts).items()):
        print(count, status)


asyncio.run(main())
