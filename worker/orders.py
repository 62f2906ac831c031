"""What a supervisor and its processes say to each other."""

from __future__ import annotations

from typing import NamedTuple

from hookbus.worker.hook_source import HookSource
from hookbus.worker.settings import WorkerSettings

READY = "ready"
ALIVE = "alive"
SUSPECTS = "suspects"  # alive, and some events wait to be run alone in a spare process
RETIRING = "retiring"  # it finishes what it has in hand, and takes no more
REPLACED = "replaced"  # likewise, because other hooks have taken over the bus
FAILED = "failed"  # it cannot start; the error's class and its text follow


class Orders(NamedTuple):
    source: HookSource
    settings: WorkerSettings
    consumer: str
    is_spare: bool
