"""A FastMCP server whose refund is blocked, under the policy in docs/frameworks.md."""

import asyncio

from fastmcp import Client, FastMCP

from hookbus import AsyncProducer
from hookbus.adapters.fastmcp import Guard

server = FastMCP("billing")
server.add_middleware(Guard(AsyncProducer(source="billing-agent")))


@server.tool
def refund(amount: int) -> str:
    return f"Refunded {amount}"


async def main():
    async with Client(server) as client:
        result = await client.call_tool("refund", {"amount": 900}, raise_on_error=False)
        print(result.content[0].text)


asyncio.run(main())
