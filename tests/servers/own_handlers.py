"""Users' handlers for hooks.yaml. The counters go through redis-py, as users' own would."""

import os
import time
from pathlib import Path


def fail_while_file_exists(event):
    if Path(event.get("file")).exists():
        raise RuntimeError("the file is still there")


def wait_for_gate(event):
    Path(f"{event.get('gate')}.entered").write_text(f"{os.getpid()}\n")
    while not Path(event.get("gate")).exists():
        time.sleep(0.005)


class Count:
    def __init__(self, context):
        self.context = context

    def __call__(self, event):
        event.set("count", self.context.redis.incr(self.context.key("count")))


class CountAsync(Count):
    async def __call__(self, event):
        event.set("count", await self.context.aredis.incr(self.context.key("count")))
