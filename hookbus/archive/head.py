"""Where a chain has got to. A copy is kept on the bus, out of the reach of whoever can edit the files."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, replace

from hookbus.archive.files import NO_HASH, VERSION, Line
from hookbus.bus.bus import Bus
from hookbus.bus.connection import as_dict
from hookbus.bus.scripts import Script
from hookbus.bus.versions import refuse_newer
from hookbus.errors import ConfigError

MOST_ARCHIVES = 100  # past this, the bus forgets the head that has stood still the longest

Cursor = tuple[str, int]  # a stream's last entry that was archived, and how many were passed up to it
BEGINNING: Cursor = ("0-0", 0)

_SAVE = Script(__file__, "save_head")


@dataclass
class Head:
    """All that the lines so far add up to. The last of them ends at byte `offset` of the file of `day`."""

    archive: str
    folder: str = ""
    seq: int = 0
    hash: str = NO_HASH
    at: str = ""
    day: str = ""
    offset: int = 0
    cursors: dict[str, Cursor] = field(default_factory=dict)
    removed_through: str = ""  # retention has removed the files up to this day

    def advance(self, line: Line) -> None:
        """Take in one more line. Writing and recovering both go through here, so they cannot disagree."""
        self.seq, self.hash, self.at, kind = line["seq"], line["hash"], line["at"], line["kind"]
        if "entry" in line:
            self.cursors[line["stream"]] = line["entry"], self.cursors.get(line["stream"], BEGINNING)[1] + 1
        elif kind == "gap":
            self.cursors[line["stream"]] = tuple(line["cursor"])
        elif kind == "start":
            self.cursors = {stream: tuple(cursor) for stream, cursor in line["cursors"].items()}
        self.removed_through = max(self.removed_through, line.get("removed_through") or "")

    def copy(self) -> Head:
        return replace(self, cursors=dict(self.cursors))


def read_heads(bus: Bus) -> dict[str, Head]:
    """By archive."""
    heads = [_head_from(each) for each in as_dict(bus.call(bus.keys, "HGETALL", bus.keys.archives)).values()]
    return {head.archive: head for head in heads}


def save_head(bus: Bus, head: Head, saved_last: Head) -> None:
    stored = json.dumps({"v": VERSION, **asdict(head)})
    if not bus.run(_SAVE, bus.keys, head.archive, saved_last.seq, saved_last.hash, stored, MOST_ARCHIVES):
        raise ConfigError(
            f"Another archiver writes to a copy of the archive in {head.folder}. "
            "A chain has one writer: stop one of them, or start this one in an empty folder."
        )


def _head_from(stored: bytes) -> Head:
    fields = json.loads(stored)
    refuse_newer("An archive's head on the bus", fields.pop("v"), VERSION)
    fields["cursors"] = {stream: tuple(cursor) for stream, cursor in fields["cursors"].items()}
    return Head(**fields)
