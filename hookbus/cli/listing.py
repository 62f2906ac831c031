"""Results for people: as rows of a table that may never end, and one at a time in full."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import click

from hookbus.chain.result import Result
from hookbus.cli.output import safe, style_status, table_row, width_of
from hookbus.text.invisible import spelled_out
from hookbus.text.printable import to_json

_WIDEST_COLUMN = 40
_BRIEF = 200


class RunningTable:
    """A table that is printed a few rows at a time. A column only ever gets wider."""

    def __init__(self, *headings: str) -> None:
        self._headings = [heading.upper() for heading in headings]
        self._widths = [len(heading) for heading in headings[:-1]]
        self.is_empty = True

    def add(self, rows: Iterable[Sequence[object]]) -> None:
        cells = [["-" if cell is None else safe(cell) for cell in row] for row in rows]
        if not cells:
            return
        for column, width in enumerate(self._widths):
            self._widths[column] = max(width, *(min(width_of(row[column]), _WIDEST_COLUMN) for row in cells))
        if self.is_empty:
            click.secho(table_row(self._headings, self._widths), bold=True)
            self.is_empty = False
        click.echo("\n".join(table_row(row, self._widths) for row in cells))


def brief(text: str, length: int = _BRIEF) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds):%Y-%m-%d %H:%M:%S}"


def gist(result: Result) -> str:
    """Why it was not allowed; else what a shadow would have done, and the data."""
    if result.status != "allowed":
        why = result.reason or result.error or "no reason given"
        return brief(f"{result.blocked_by}: {why}" if result.blocked_by else why)
    shadowed = f"would be stopped by {', '.join(result.shadowed)}: " if result.shadowed else ""
    return brief(shadowed + to_json(result.data))


def fields_of(result: Result) -> dict[str, Any]:
    """What is worth showing of a result, in the order in which people look for it."""
    return {
        "status": result.status,
        "blocked by": result.blocked_by,
        "reason": result.reason,
        "error": result.error if result.error != result.reason else None,
        "retry after": result.retry_after and f"{result.retry_after:g} s",
        "review": result.review_id and f"{result.review_id} ({result.review})",
        "decided by": result.decided_by,
        "owner": result.owner,
        "about": result.description,
        "evidence": [f"{hook}: {to_json(fact)}" for hook, facts in result.evidence.items() for fact in facts],
        "exceptions": [f"{hook}: {why}" for hook, why in result.exceptions.items()],
        "shadowed": ", ".join(result.shadowed),
        "notes": [f"{handler}: {text}" for handler, text in result.notes.items()],
        "name": result.name,
        "id": result.id,
        "source": result.source,
        "session": result.session,
        "labels": " ".join(f"{key}={value}" for key, value in result.labels.items()),
        "trace": result.trace_id,
        "batch": result.batch_id,
        "policy": result.policy,
        "retries": result.retries,
        "steps": [f"{step.name}: {step.outcome}, {step.milliseconds:.2f} ms" for step in result.steps],
        "data (cut)" if result.truncated else "data": _data_lines(result.data),
        "original": result.original is not None and _data_lines(result.original),
    }


def print_fields(fields: Mapping[str, Any], indent: int = 0) -> None:
    """One field to a line, and a list on several. Empty ones are left out."""
    shown = {name: value if isinstance(value, list) else [value] for name, value in fields.items() if value}
    width = max(map(len, shown))
    for name, lines in shown.items():
        for number, line in enumerate(lines):
            label = click.style(f"{'' if number else name:{width}}", dim=True)
            text = spelled_out(safe(line))
            click.echo(f"{'':{indent}}{label}  {style_status(text) if name == 'status' else text}")


def _data_lines(data: dict[str, Any]) -> list[str]:
    if len(text := to_json(data)) <= 80:
        return [text]
    return json.dumps(json.loads(text), indent=2, ensure_ascii=False).split("\n")
