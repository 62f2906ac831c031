"""Finds where an archive goes on. The files are the truth: what they hold is not read again."""

from __future__ import annotations

from hookbus.archive.files import Folder
from hookbus.archive.head import Head
from hookbus.archive.lines import unseal

_HASH_FROM_END = len(b'"}\n') + 64


def recover(folder: Folder, saved: Head) -> tuple[Head, bool]:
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
