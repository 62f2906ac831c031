"""Handlers that a test steers through a file."""

import asyncio
import os


async def wait_for_file(event):
    while not os.path.exists(event.data["path"]):
        await asyncio.sleep(0.05)


def need_file(event):
    os.stat(event.data["path"])
