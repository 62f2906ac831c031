"""A producer's way to one shard: what its connections to that shard have in common."""

from __future__ import annotations

import os
from time import monotonic

from hookbus.bus.bus import Bus
from hookbus.bus.clock import ServerClock
from hookbus.bus.keys import Shard, quoted
from hookbus.bus.link import Link
from hookbus.bus.scripts import Command
from hookbus.producer.transport import ExpiredError

_BLOCK_MS = 1000  # short enough to tell a silent link from a slow verdict


class Route:
    def __init__(self, bus: Bus, shard: Shard, source: str | None) -> None:
        self.bus, self.shard, self.source = bus, shard, source
        self.clock = ServerClock()

    def open(self, deadline: float) -> Link:
        """A link that is ready for publishing: the clock is known, and the shard has its limits."""
        shard, link = self.shard, self.bus.dialer.open(self.shard, deadline)
        sent = monotonic()
        link.send(deadline, ("TIME",), ("HEXISTS", shard.meter, "limit:remember"))
        seconds, microseconds = link.receive(deadline)
        self.clock.observe(int(seconds) * 1000 + int(microseconds) // 1000, sent, monotonic())
        if not link.receive(deadline):
            try:
                self.bus.load(deadline)
                self.bus.share_limits(shard, deadline)
            except BaseException:
                link.close()
                raise
        return link


class Replies:
    """One connection's reply stream, and how far it has been read."""

    def __init__(self, route: Route) -> None:
        token = os.urandom(8).hex()
        self.name = f"{quoted(route.source)}:{token}"
        self.key = route.shard.reply(route.source, token)
        self.cursor = b"0"

    def read(self) -> Command:
        return ("XREAD", "BLOCK", _BLOCK_MS, "STREAMS", self.key, self.cursor)


def expired(was_served: bool) -> ExpiredError:
    if was_served:
        return ExpiredError("No verdict came in time: the workers are busy or stuck. See `hookbus status`.")
    return ExpiredError(
        "No verdict came in time: no worker is running. Start one with `hookbus worker HOOKS`."
    )
