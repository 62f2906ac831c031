"""What a bus's streams hold, over all shards."""

from pathlib import Path

from hookbus.bus.keys import LANES
from hookbus.bus.records import read_record
from tests.support.waiting import wait_until

SCRIPTED = f"{Path(__file__).with_name('scripted_hooks.py')}:hooks"


def recorded(bus, event_id=None):
    entries = (
        (shard, entry) for shard in bus.shards for entry in bus.call(shard, "XRANGE", shard.results, "-", "+")
    )
    results = [read_record(shard, *entry) for shard, entry in entries]
    return [result for result in results if event_id in (None, result.id)]


def result_count(bus):
    return sum(bus.call(shard, "XLEN", shard.results) for shard in bus.shards)


def unfinished(bus):
    return sum(bus.call(shard, "XLEN", shard.prefix + lane) for shard in bus.shards for lane in LANES)


class Gate:
    """Holds the scripted handler until the test opens it."""

    def __init__(self, folder, name="gate"):
        self.path = str(folder / name)

    def entered(self):
        """The process of each handler that has got to the gate."""
        entries = Path(f"{self.path}.entered")
        return [int(line) for line in entries.read_text().split()] if entries.exists() else []

    def wait_for(self, count=1):
        wait_until(lambda: len(self.entered()) >= count, what=f"{count} handlers at the gate")
        return self.entered()

    def open(self):
        Path(self.path).touch()
