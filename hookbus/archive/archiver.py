"""Follows the bus into the archive, waits out a full disk or an outage, and removes what is too old."""

from __future__ import annotations

from collections import Counter
from time import monotonic, sleep

import structlog

from hookbus.archive.files import Folder, Line, describe_gap, time_text
from hookbus.archive.streams import Streams
from hookbus.archive.writer import ChangedError, Writer
from hookbus.bus.bus import Bus
from hookbus.errors import UnavailableError

log = structlog.get_logger("hookbus")

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 1.0
_REMIND_SECONDS = 60.0
_PRUNE_SECONDS = 60.0


class Archiver:
    """`retention` is in seconds; None keeps all. `written` counts this run's lines by kind."""

    def __init__(self, bus: Bus, folder: Folder, retention: float | None = None) -> None:
        self._bus, self._folder, self._retention = bus, folder, retention
        self._writer = Writer(bus, folder)
        self._streams: Streams | None = None  # None: the archive has to be opened first
        self._prune_at = 0.0
        self._remind_at: float | None = None  # set while something is wrong
        self._is_stopping = False
        self.written = Counter[str]()

    def stop(self) -> None:
        """End after the lines in hand. It takes no lock, so a signal handler may call it."""
        self._is_stopping = True

    def catch_up(self) -> None:
        """Archive what is there now. Raises for an outage, and `OSError` for the disk."""
        while self._step() and not self._is_stopping:
            pass

    def follow(self) -> None:
        """Until it is stopped. What cannot be written yet waits on the bus, as long as that keeps it."""
        while not self._is_stopping:
            try:
                pause = 0 if self._step() else _POLL_SECONDS
            except (OSError, UnavailableError) as error:
                self._complain(error)
                pause = _RETRY_SECONDS
            else:
                if self._remind_at:
                    log.info("The archive goes on")
                self._remind_at = None
            sleep(pause)

    def _step(self) -> bool:
        """True if more is waiting."""
        streams, self._streams = self._streams, None  # so that any error leads to a fresh start
        if streams is None:
            self._bus.load()
            self._writer.open()
            streams = Streams(self._bus, self._writer.head.cursors)
        try:
            self._archive(streams)
        except ChangedError as changed:
            log.error("Something else has changed the archive's file", file=str(changed))
            return True
        self._streams = streams
        return streams.is_behind

    def _archive(self, streams: Streams) -> None:
        try:
            self._writer.append(lines := streams.take())
        except OSError:
            self._prune(spare_newest=True)  # which may be what makes room
            raise
        self._report(lines)
        if monotonic() >= self._prune_at:
            self._prune(spare_newest=streams.is_behind)
            self._prune_at = 0 if streams.is_behind else monotonic() + _PRUNE_SECONDS

    def _prune(self, spare_newest: bool) -> None:
        """The removal goes on record before it happens, so that no crash makes it look like tampering."""
        if self._retention is None:
            return
        now, newest = self._bus.now(), self._writer.head.day
        first_kept = time_text(max(now - self._retention, 0))[:10]
        old = [
            day for day in self._folder.days() if day < first_kept and not (spare_newest and day == newest)
        ]
        if not old:
            return
        line = {"kind": "retention", "at": time_text(now), "removed_through": old[-1]}
        try:
            self._writer.append([line])
        except OSError:
            if not (old := [day for day in old if day != newest]):
                raise
            self._writer.note_removal(old[-1])
            self._remove(old)
            self._writer.append([line | {"removed_through": old[-1]}])
        else:
            self._remove(old)

    def _remove(self, days: list[str]) -> None:
        for day in days:
            self._folder.remove(day)
        log.info("Removed files that are past the retention", first=days[0], last=days[-1])

    def _report(self, lines: list[Line]) -> None:
        for line in lines:
            self.written[line["kind"]] += 1
            if line["kind"] == "gap":
                remedy = "Keep the archiver running, or raise results_bytes with `hookbus limits`."
                log.warning(f"Gap: {describe_gap(line)} {remedy}", stream=line["stream"], lost=line["lost"])
            elif line["kind"] == "unreadable":
                log.warning("An entry is not hookbus's", stream=line["stream"], entry=line["entry"])

    def _complain(self, error: OSError | UnavailableError) -> None:
        if self._remind_at is None or monotonic() >= self._remind_at:
            why = self._folder.unusable(error) if isinstance(error, OSError) else error
            log.error(f"{why} The archiver keeps trying, and will go on where it was.")
            self._remind_at = monotonic() + _REMIND_SECONDS
