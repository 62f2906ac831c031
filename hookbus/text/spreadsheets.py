"""CSV in which a spreadsheet takes users' text for text."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from hookbus.text.printable import safe, to_json

BYTE_ORDER_MARK = "\ufeff"  # without it, Excel reads UTF-8 as the machine's own encoding
_LONGEST_CELL = 32_000  # Excel spills a cell of over 32,767 characters into the next row

# Where semicolons separate columns, as in much of Europe, each one starts a cell too.
_STARTS_A_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@＝＋－＠])')


def csv_row(values: Iterable[Any]) -> str:
    csv.writer(row := io.StringIO()).writerow(map(_cell, values))
    return row.getvalue()


def _cell(value: Any) -> str:
    if isinstance(value, (int, float)):
        return str(value)
    text = safe(value) if isinstance(value, str) else to_json(value) if value else ""
    text = _STARTS_A_FORMULA.sub(r"\1'", text)
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
