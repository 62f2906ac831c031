"""Checks an archive: each line against its hash, the lines against each other, the end against the bus."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from hookbus.archive.files import NO_HASH, Folder, Line, describe_gap, unseal
from hookbus.archive.head import Head


class Finding(NamedTuple):
    """`kind` is edited, removed, misplaced, cut_off, missing_file or no_head; or gap, which is no damage."""

    kind: str
    file: str | None
    line: int | None
    message: str


class Verification:
    """Iterate over it for the findings. An archiver may be writing meanwhile, if `head` was read first."""

    def __init__(self, folder: Folder, head: Head | None) -> None:
        self._folder, self._head = folder, head
        self.counts = Counter[str]()  # sound lines, by kind
        self.days: list[str] = []
        self.seq, self.hash = 0, NO_HASH  # of the last sound line
        self._place: tuple[str, int] = ("", 0)  # and where it stands
        self._damaged = 0  # lines since then
        self.removed_through = head.removed_through if head else ""
        self._first: Line | None = None
        self._first_place = self._place

    def __iter__(self) -> Iterator[Finding]:
        days = self._folder.days()
        for day in days:
            yield from self._file(day, is_newest=day == days[-1])
        yield from self._beginning()
        yield from self._end()

    def _file(self, day: str, is_newest: bool) -> Iterator[Finding]:
        for number, raw in enumerate(self._folder.raw_lines(day), 1):
            if number == 1:
                self.days.append(day)
            if line := unseal(raw):
                yield from self._line(line, day, number)
            elif raw.endswith(b"\n"):
                self._damaged += 1
                yield self._finding("edited", day, number, "This line was edited: it does not fit its hash.")
            elif not is_newest or (self._head and self.seq + self._damaged < self._head.seq):
                self._damaged += 1  # past the head, it would be a line that is still being written
                yield self._finding("cut_off", day, number, "The file is cut off in this line.")

    def _line(self, line: Line, day: str, number: int) -> Iterator[Finding]:
        seq, kind = line["seq"], line["kind"]
        if self._first is None:
            self._first, self._first_place = line, (day, number)
        elif seq <= self.seq and kind != "break":
            message = f"This line (seq {seq}) is a copy, or was moved: it comes after seq {self.seq}."
            yield self._finding("misplaced", day, number, message)
            return
        else:
            yield from self._link(line, day, number)
        if kind == "start" and line["day"] != day:
            yield self._finding(
                "misplaced", day, number, f"This file was renamed: it is that of {line['day']}."
            )
        if kind == "gap":
            yield self._finding("gap", day, number, describe_gap(line))
        if self._head and seq == self._head.seq and line["hash"] != self._head.hash:
            message = "The chain was rewritten, at this line or before: it does not fit the head on the bus."
            yield self._finding("edited", day, number, message)
        self.removed_through = max(self.removed_through, line.get("removed_through") or "")
        self.seq, self.hash, self._place, self._damaged = seq, line["hash"], (day, number), 0
        self.counts[kind] += 1

    def _link(self, line: Line, day: str, number: int) -> Iterator[Finding]:
        lost = _lines(self.seq + self._damaged + 1, line["seq"] - 1)
        previous_day = line.get("previous_day")
        if lost and previous_day and previous_day not in self.days:
            yield self._missing_file(previous_day, f"With it, {lost} gone.")
        elif lost and line["kind"] == "start":
            last_day, last_line = self._place
            yield self._finding(
                "cut_off", last_day, last_line, f"The file is cut off after this line: {lost} gone."
            )
        elif lost:
            yield self._finding(
                "removed", day, number, f"Something was removed before this line: {lost} gone."
            )
        elif not self._damaged and line["prev"] != self.hash:
            message = (
                "This line, or one before it, was rewritten with a new hash: the next does not follow it."
            )
            yield self._finding("edited", *self._place, message)

    def _beginning(self) -> Iterator[Finding]:
        """Only retention may shorten the chain at its start. That is known once all lines are read."""
        if (first := self._first) is None or self._first_place[1] > 1:
            return
        if first["kind"] != "start":
            yield self._finding("removed", *self._first_place, "The file's first lines were removed.")
        elif (previous_day := first["previous_day"] or "") > self.removed_through:
            if previous_day not in self.days:
                yield self._missing_file(previous_day, "Retention did not remove it.")
        elif not previous_day and first["seq"] > 1:
            message = (
                f"All files were lost, and the archive began again here: {_lines(1, first['seq'] - 1)} gone."
            )
            yield self._finding("missing_file", *self._first_place, message)

    def _end(self) -> Iterator[Finding]:
        if not (head := self._head) or not (lost := _lines(self.seq + self._damaged + 1, head.seq)):
            return
        if head.day not in self.days:
            yield self._missing_file(head.day, f"By the head on the bus, {lost} gone.")
        else:
            day, number = self._place if self.seq else (head.day, 0)
            message = f"The end is cut off after this line: by the head on the bus, {lost} gone."
            yield self._finding("cut_off", day, number + self._damaged, message)

    def _missing_file(self, day: str, detail: str) -> Finding:
        return self._finding("missing_file", day, None, f"This file is missing or empty. {detail}")

    def _finding(self, kind: str, day: str, line: int | None, message: str) -> Finding:
        return Finding(kind, str(self._folder.file(day)), line, message)


def _lines(first: int, last: int) -> str | None:
    if first >= last:
        return f"1 line (seq {first}) is" if first == last else None
    return f"{last - first + 1:,} lines (seq {first} to {last}) are"
