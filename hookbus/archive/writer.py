"""Appends lines to the chain: first to the disk, and then the head to the bus.

After a crash the files say where to go on, so what they hold is never archived twice.
"""

from __future__ import annotations

from collections.abc import Iterable

import structlog

from hookbus.archive.files import OPENING, Folder, Line, seal, time_text, unseal
from hookbus.archive.head import Head, read_heads, save_head
from hookbus.bus.bus import Bus
from hookbus.chain.event import new_id
from hookbus.errors import ConfigError

log = structlog.get_logger("hookbus")


_HASH_FROM_END = len(b'"}\n') + 64


class ChangedError(Exception):
    """Somebody else has changed the file that is being written."""


class Writer:
    """For the holder of the folder's lock. After any error, `open` it again."""

    head: Head

    def __init__(self, bus: Bus, folder: Folder) -> None:
        self._bus, self._folder = bus, folder
        self._saved: Head | None = None
        self._owed: list[Line] = []  # the `break` line to write next, if `open` found the files tampered with

    def open(self) -> None:
        """Go on from what the files hold."""
        self._saved = saved = self._head_on_the_bus()
        self.head, holds_saved = _recover(self._folder, saved)
        self.head.folder, self._owed = self._folder.name, []
        if not holds_saved:
            # The chain goes on from the bus's head, so that what was done to the files stays in evidence.
            self._owed = [{"kind": "break", "at": time_text(self._bus.now()), "found_seq": self.head.seq}]
            self.head.seq, self.head.hash = saved.seq, saved.hash
        else:
            self._save()

    def append(self, lines: Iterable[Line]) -> None:
        """With no lines, it only writes a break that is owed."""
        head, unwritten = self.head.copy(), bytearray()
        for fields in (*self._owed, *lines):
            if (day := _day_for(fields, head)) != head.day:
                self._write(head, unwritten)
                start = self._start_of(day, fields["at"], head)
                head.day, head.offset, unwritten = day, 0, bytearray()
                unwritten += _chained(start, head)
            unwritten += _chained(fields, head)
        self._write(head, unwritten)

    def note_removal(self, day: str) -> None:
        """Tell the bus alone that retention takes the files up to this day, when the disk has no room."""
        assert self._saved is not None
        self._saved.removed_through = self.head.removed_through = max(self.head.removed_through, day)
        save_head(self._bus, self._saved, self._saved)

    def _head_on_the_bus(self) -> Head:
        start = self._folder.newest_start()
        if start and start["namespace"] != self._bus.namespace:
            raise ConfigError(
                f"{self._folder.path} is the archive of the namespace {start['namespace']!r}. "
                "Give that --namespace, or choose another folder."
            )
        heads = read_heads(self._bus)
        here = [head for head in heads.values() if head.folder == self._folder.name]
        if self._saved:
            archive = self._saved.archive
        elif start:
            archive = start["archive"]
        elif not all(map(self._is_barely_begun, self._folder.days())):
            if not here:
                raise ConfigError(
                    f"{self._folder.path} holds days' files that are not an archive's. Move them."
                )
            archive = max(here, key=lambda head: head.at).archive
        else:
            archive = next((head.archive for head in here if not head.seq), new_id())
        if start and archive not in heads:
            log.warning("The bus has lost this archive's head. It is stored again")
        return heads.get(archive) or self._saved or Head(archive)

    def _is_barely_begun(self, day: str) -> bool:
        """As a crash in the archive's very first line leaves a file."""
        raw = next(self._folder.raw_lines(day), b"").partition(b"\0")[0]
        return not raw.endswith(b"\n") and OPENING.startswith(raw[: len(OPENING)])

    def _start_of(self, day: str, at: str, head: Head) -> Line:
        return {
            "kind": "start",
            "at": at,
            "archive": head.archive,
            "namespace": self._bus.namespace,
            "day": day,
            "previous_day": head.day or None,
            "removed_through": head.removed_through or None,
            "cursors": head.cursors,
        }

    def _write(self, head: Head, content: bytearray) -> None:
        if not content:
            return
        if self._folder.size(head.day) != head.offset:
            raise ChangedError(self._folder.file(head.day))
        self._folder.append(head.day, content)
        head.offset += len(content)
        if self._owed:
            log.error("The archive was cut off or rewritten. It goes on, and `--verify` will say where")
        self.head, self._owed = head.copy(), []
        self._save()

    def _save(self) -> None:
        assert self._saved is not None
        save_head(self._bus, self.head, self._saved)
        self._saved = self.head.copy()


def _recover(folder: Folder, saved: Head) -> tuple[Head, bool]:
    """The head that the files add up to, and whether they hold the line that the bus has `saved`."""
    days = folder.days()
    if holds_saved := _ends_at(folder, saved):  # so only what a crash left after it has to be read
        head = saved.copy()
    else:
        start = folder.newest_start()
        first_day = start["day"] if start else ""
        head = Head(saved.archive, day=min(first_day, saved.day or first_day))
    for day in days:
        if day < head.day:
            continue
        offset = head.offset if day == head.day else 0
        for raw in folder.raw_lines(day, offset):
            if day == days[-1] and (not raw.endswith(b"\n") or (holds_saved and b"\0" in raw)):
                if not unseal(raw + b"\n"):
                    break  # half a line from a crash, or the zeros that a power cut can leave
                raw += b"\n"  # a whole line but for its end, which is added below
            offset += len(raw)
            if line := unseal(raw):
                head.advance(line)
                if line["hash"] == saved.hash:
                    head, holds_saved = saved.copy(), True
        if offset > folder.size(day):
            folder.append(day, b"\n")
        if day == days[-1] and (not offset or offset < folder.size(day)):
            folder.cut(day, offset)
        if offset:
            folder.sync(day)
            head.day, head.offset = day, offset
    head.removed_through = max(head.removed_through, saved.removed_through)
    # A bus that was restored from a backup can have a head whose file has since been removed.
    is_past_saved = saved.day not in days and saved.day <= head.removed_through and saved.seq < head.seq
    return head, holds_saved or is_past_saved or not saved.seq


def _ends_at(folder: Folder, head: Head) -> bool:
    if head.offset < _HASH_FROM_END:
        return False
    return next(folder.raw_lines(head.day, head.offset - _HASH_FROM_END), b"") == f'{head.hash}"}}\n'.encode()


def _day_for(fields: Line, head: Head) -> str:
    """Never an earlier file than the last. The archive's own lines open one only if they have to."""
    if "stream" in fields or head.day <= max(head.removed_through, fields.get("removed_through", "")):
        return max(head.day, str(fields["at"][:10]))
    return head.day


def _chained(fields: Line, head: Head) -> bytes:
    raw, line = seal(fields, head.seq + 1, head.hash)
    head.advance(line)
    return raw
