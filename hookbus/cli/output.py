"""What commands print: tables for people, JSON for programs, and users' text only ever as text."""

from __future__ import annotations

import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import click

from hookbus.chain.printable import safe, to_json

__all__ = [
    "BLOCKED",
    "NO_BUS",
    "WRONG_USE",
    "note",
    "print_json",
    "print_table",
    "safe",
    "some",
    "style_status",
]

BLOCKED, WRONG_USE, NO_BUS = 1, 2, 3  # exit statuses

_COLOURS = {"allowed": "green", "blocked": "red", "pending": "yellow"} | dict.fromkeys(
    ("failed", "invalid", "expired", "unavailable"), "magenta"
)


def print_json(item: Any) -> None:
    click.echo(to_json(item).encode())  # UTF-8, whatever the locale


def note(text: str) -> None:
    """A line for people, on standard error, so that standard output stays clean for programs."""
    click.echo(safe(text), err=True)


def some(count: int, thing: str) -> str:
    """`1 event`, `1,200 events`."""
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def style_status(text: str) -> str:
    """The text, in colour if it is a status."""
    return click.style(text, fg=colour) if (colour := _COLOURS.get(text.strip())) else text


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Columns as wide as their text. On a terminal the last one is cut to fit."""
    cells = [[heading.upper() for heading in headings]]
    cells += [["-" if cell is None else safe(cell) for cell in row] for row in rows]
    widths = [max(_width(row[column]) for row in cells) for column in range(len(headings) - 1)]
    room = max(shutil.get_terminal_size().columns - sum(widths) - 2 * len(widths), 30)
    for number, (*first, last) in enumerate(cells):
        padded = [cell + " " * (width - _width(cell)) for cell, width in zip(first, widths, strict=True)]
        if sys.stdout.isatty() and len(last) > room:
            last = last[: room - 1] + "…"
        line = "  ".join(map(style_status, [*padded, last])).rstrip()
        click.echo(line if number else click.style(line, bold=True))


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    shown = (each for each in text if not unicodedata.combining(each))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in shown)
