"""For trying hooks out, where nothing that they do counts."""

from __future__ import annotations

import logging
import os
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout

from hookbus.bus.bus import Bus
from hookbus.chain.result import Status


class OfflineBus(Bus):
    """Enough to build hooks with: a clock, a masking key, and an address at which no server can be."""

    def __init__(self) -> None:
        super().__init__(f"unix://{os.devnull}/offline", "offline")
        self.mask_key = os.urandom(32)

    def now(self) -> float:
        return time.time()


@contextmanager
def scratch_bus(needs_redis: bool) -> Iterator[Bus]:
    """An empty bus that is gone afterwards. A server is started only for hooks that need one."""
    if needs_redis:
        from hookbus.embedded.server import throwaway_server

        with throwaway_server() as url, Bus(url, "default") as bus:
            yield bus
    else:
        with OfflineBus() as bus:
            yield bus


def status_on_a_bus(status: Status, blocked_by: str | None, outcomes: Mapping[str, str]) -> Status:
    """In one process there is nobody to ask for a review, so what would be `pending` comes back `blocked`."""
    return "pending" if status == "blocked" and outcomes.get(blocked_by or "") == "review" else status


@contextmanager
def quietly() -> Iterator[None]:
    """Keeps users' prints out of a command's output, and errors that it reports anyway out of the log."""
    log, silence = logging.getLogger("hookbus"), logging.NullHandler()
    log.addHandler(silence)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        log.removeHandler(silence)
