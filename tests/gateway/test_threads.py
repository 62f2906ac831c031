import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx

from hookbus.access.tokens import create_token
from hookbus.bus.freezes import freezes
from hookbus.gateway.app import Gateway
from hookbus.gateway.settings import Settings


def test_a_freeze_does_not_queue_behind_the_work_that_agents_ask_for(bus):
    headers = {"Authorization": f"Bearer {create_token(bus, 'on-call', 'admin', by='tests')}"}

    async def freeze_while_the_loops_threads_are_busy():
        loop, gateway, released = asyncio.get_running_loop(), Gateway(bus, Settings()), threading.Event()
        loop.set_default_executor(ThreadPoolExecutor(1))
        loop.run_in_executor(None, released.wait)
        try:
            async with httpx.AsyncClient(transport=httpx.ASGITransport(gateway), headers=headers) as admin:
                async with asyncio.timeout(20):
                    return await admin.post("http://127.0.0.1/api/freeze", json={"source": "billing-agent"})
        finally:
            released.set()
            await gateway.close()

    assert asyncio.run(freeze_while_the_loops_threads_are_busy()).status_code == 200
    assert [each.source for each in freezes(bus)] == ["billing-agent"]
