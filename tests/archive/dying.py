"""`hookbus`, killed just before its Nth step that touches the disk or the bus: dying.py N archive …"""

import itertools
import os
import signal
import sys

from hookbus.bus.bus import Bus
from hookbus.cli.main import hookbus

last_step, steps = int(sys.argv.pop(1)), itertools.count(1)


def deadly(function):
    def step(*arguments, **options):
        if next(steps) == last_step:
            os.kill(os.getpid(), signal.SIGKILL)
        return function(*arguments, **options)

    return step


os.open, os.fsync, os.unlink, Bus.run = map(deadly, (os.open, os.fsync, os.unlink, Bus.run))
hookbus()
