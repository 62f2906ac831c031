"""A progress bar for a file of events, which makes way for other lines. Off a terminal it is silent."""

from __future__ import annotations

import sys
from time import monotonic
from typing import Protocol, Self

import click

_WIDTH = 30
_REDRAW_SECONDS = 0.1


class BeingRead(Protocol):
    size: int | None

    @property
    def bytes_read(self) -> int: ...


class FileProgress:
    def __init__(self, file: BeingRead) -> None:
        self._file, self._is_wanted = file, sys.stderr.isatty()
        self._drawn_at: float | None = None

    def show(self, events: int) -> None:
        if not self._is_wanted or (self._drawn_at and monotonic() - self._drawn_at < _REDRAW_SECONDS):
            return
        bar = ""
        if self._file.size:
            done = min(self._file.bytes_read / self._file.size, 1)
            bar = f"[{'#' * round(done * _WIDTH):-<{_WIDTH}}] {done:4.0%}  "
        click.echo(f"\r{bar}{events:,} events", err=True, nl=False)
        self._drawn_at = monotonic()

    def hide(self) -> None:
        """Call this before printing anything else."""
        if self._drawn_at:
            click.echo("\r\x1b[K", err=True, nl=False)
            self._drawn_at = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.hide()
