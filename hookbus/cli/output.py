"""What commands print: tables for people, JSON for programs, and users' text only ever as text."""

from __future__ import annotations

import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import click

from hookbus.text.printable import safe, to_json

__all__ = [
    "BLOCKED",
    "NO_BUS",
    "WRONG_USE",
    "note",
    "print_json",
    "print_table",
    "safe",
    "style_status",
    "table_row",
    "width_of",
]

BLOCKED, WRONG_USE, NO_BUS = 1, 2, 3  # exit statuses

_NARROWEST_LAST, _INDENT = 24, "    "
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


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns as wide as their text."""
    cells = [[heading.upper() for heading in headings]]
    cells += [["-" if cell is None else safe(cell) for cell in row] for row in rows]
    widths = [max(width_of(row[column]) for row in cells) for column in range(len(headings) - 1)]
    for number, row in enumerate(cells):
        click.echo(table_row(row, widths) if number else click.style(table_row(row, widths), bold=True))


def table_row(row: Sequence[str], widths: Sequence[int]) -> str:
    """On a terminal, columns that do not fit go on a further line, and the last one is cut to fit."""
    room = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    text, used = "", 0
    for cell, width in zip(row, [*widths, None], strict=True):
        if used and used + (_NARROWEST_LAST if width is None else width) > room:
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
