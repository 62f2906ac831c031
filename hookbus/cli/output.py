"""What commands print: tables for people, JSON for programs, and users' text only ever as text."""

from __future__ import annotations

import shutil
import sys
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from time import monotonic
from typing import Any, Self

import click

from hookbus.text.invisible import spelled_out
from hookbus.text.printable import safe as safe
from hookbus.text.printable import to_json

BLOCKED, WRONG_USE, NO_BUS = 1, 2, 3  # exit statuses

_NARROWEST_LAST_COLUMN, _INDENT = 24, "    "
_BAR_WIDTH = 30
_REDRAW_SECONDS = 0.1
_COLOURS = {"allowed": "green", "blocked": "red", "pending": "yellow"} | dict.fromkeys(
    ("failed", "invalid", "expired", "unavailable"), "magenta"
)


def print_json(item: Any) -> None:
    click.echo(to_json(item).encode())  # UTF-8, whatever the locale


def note(text: str) -> None:
    """A line for people, on standard error, so that standard output stays clean for programs."""
    click.echo(safe(text), err=True)


def style_status(text: str) -> str:
    """The text, in colour if it is a status."""
    return click.style(text, fg=colour) if (colour := _COLOURS.get(text.strip())) else text


def brief(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def print_fields(fields: Mapping[str, Any], indent: int = 0) -> None:
    """One field to a line, and a list on several. Empty ones are left out."""
    shown = {name: value if isinstance(value, list) else [value] for name, value in fields.items() if value}
    width = max(map(len, shown))
    for name, lines in shown.items():
        for number, line in enumerate(lines):
            label = click.style(f"{'' if number else name:{width}}", dim=True)
            text = spelled_out(safe(line))
            click.echo(f"{'':{indent}}{label}  {style_status(text) if name == 'status' else text}")


class RunningTable:
    """A table that is printed a few rows at a time. A column only ever gets wider."""

    def __init__(self, *headings: str, widest: int = 40) -> None:
        self._headings = [heading.upper() for heading in headings]
        self._widths = [len(heading) for heading in headings[:-1]]
        self._widest = widest  # a longer cell pushes its own row out of line, and no other
        self.is_empty = True

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        cells = [["-" if cell is None else safe(cell) for cell in row] for row in rows]
        if not cells:
            return
        for column, width in enumerate(self._widths):
            self._widths[column] = max(width, *(min(width_of(row[column]), self._widest) for row in cells))
        if self.is_empty:
            click.secho(table_row(self._headings, self._widths), bold=True)
            self.is_empty = False
        click.echo("\n".join(table_row(row, self._widths) for row in cells))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A whole table at once, with columns as wide as their text."""
    RunningTable(*headings, widest=sys.maxsize).add(rows)


def table_row(row: Sequence[str], widths: Sequence[int]) -> str:
    """On a terminal, columns that do not fit go on a further line, and the last one is cut to fit."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    text, used = "", 0
    for cell, width in zip(row, [*widths, None], strict=True):
        if used and used + (_NARROWEST_LAST_COLUMN if width is None else width) > room:
            text, used = f"{text.rstrip()}\n{_INDENT}", len(_INDENT)
        cell = _cut(cell, room - used) if width is None else cell + " " * (width - width_of(cell))
        text, used = f"{text}{style_status(cell)}  ", used + (width or 0) + 2
    return text.rstrip()


def _cut(text: str, width: int) -> str:
    if width_of(text) <= width:
        return text
    text = text[:width]
    while text and width_of(text) >= width:
        text = text[:-1]
    return text + "…"


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in shown)


class ProgressBar:
    """It makes way for other lines, and is silent off a terminal. `progress` gives 0 to 1, or None."""

    def __init__(self, progress: Callable[[], float | None]) -> None:
        self._progress, self._is_wanted = progress, sys.stderr.isatty()
        self._drawn_at: float | None = None

    def show(self, events: int) -> None:
        if not self._is_wanted or (self._drawn_at and monotonic() - self._drawn_at < _REDRAW_SECONDS):
            return
        bar = ""
        if (done := self._progress()) is not None:
            done = min(done, 1)
            bar = f"[{'#' * round(done * _BAR_WIDTH):-<{_BAR_WIDTH}}] {done:4.0%}  "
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
