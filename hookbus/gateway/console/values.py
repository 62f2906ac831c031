"""An event's data for people: whole as a tree, as what the handlers changed, or in one line."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from hookbus.bus.values import pack_exactly
from hookbus.chain.result import Result
from hookbus.gateway.console.hidden_text import Revealed, reveal

MOST_CHANGES = 200
_MOST_NODES, _DEEPEST = 2000, 5  # the rest is shown as JSON, which is as complete and far lighter
_GIST_LENGTH = 160
_ABSENT: Any = object()


def tree(value: Any) -> Revealed:
    """All of it: nothing is cut or folded away."""
    drawing = _Drawing()
    return Revealed(Markup(drawing.draw(value, 0)), drawing.marks)


class _Drawing:
    def __init__(self) -> None:
        self.marks = self._nodes = 0

    def draw(self, value: Any, depth: int) -> str:
        if isinstance(value, str):
            return f'<bdi class="value text" dir="ltr">{self._text(value)}</bdi>'
        if not isinstance(value, (dict, list)) or not value:
            return f'<span class="value literal">{escape(_as_json(value))}</span>'
        self._nodes += len(value)
        if self._nodes > _MOST_NODES or depth >= _DEEPEST:
            return f'<bdi class="value" dir="ltr">{self._text(_as_json(value))}</bdi>'
        items = value.items() if isinstance(value, dict) else enumerate(value)
        rows = "".join(self._row(key, item, depth) for key, item in items)
        return f'<dl class="tree {"map" if isinstance(value, dict) else "list"}">{rows}</dl>'

    def _row(self, key: object, item: Any, depth: int) -> str:
        kind = "branch" if item and isinstance(item, (dict, list)) else "leaf"
        name, drawn = self._text(str(key)), self.draw(item, depth + 1)
        return f'<div class="{kind}"><dt><bdi dir="ltr">{name}</bdi></dt><dd>{drawn}</dd></div>'

    def _text(self, text: str) -> str:
        html, marks = reveal(text)
        self.marks += marks
        return html


class Change(NamedTuple):
    path: str
    before: Revealed | None
    after: Revealed | None


def changes(before: Any, after: Any) -> list[Change]:
    """The first MOST_CHANGES."""
    found = islice(_differences("data", before, after), MOST_CHANGES)
    return [
        Change(path, *(None if each is _ABSENT else tree(each) for each in both)) for path, *both in found
    ]


def _differences(path: str, before: Any, after: Any) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(before, dict) and isinstance(after, dict):
        for key in before | after:
            yield from _differences(f"{path}.{key}", before.get(key, _ABSENT), after.get(key, _ABSENT))
    elif isinstance(before, list) and isinstance(after, list) and len(before) == len(after):
        for number, both in enumerate(zip(before, after, strict=True)):
            yield from _differences(f"{path}[{number}]", *both)
    elif before is _ABSENT or after is _ABSENT or pack_exactly(before) != pack_exactly(after):
        yield path, before, after


def headline(result: Result) -> str:
    """The tool, if it is a tool call; else the event's name."""
    tool = result.data.get("tool")
    return _brief(tool) if tool and isinstance(tool, str) else result.name


def gist(result: Result) -> str:
    """The start of what matters most in the data."""
    data = result.data
    value = next((data[key] for key in ("command", "params", "content") if data.get(key)), data)
    if isinstance(value, dict):
        pairs = (pair for pair in islice(value.items(), 12) if value is not data or pair[0] != "tool")
        return _brief(" · ".join(f"{key}: {_line(item)}" for key, item in pairs))
    return _brief(_line(value))


def _line(value: Any) -> str:
    return value[: _GIST_LENGTH + 1] if isinstance(value, str) else _as_json(value)


def _brief(text: str) -> str:
    return text[:_GIST_LENGTH].replace("\n", " ↵ ") + "…" * (len(text) > _GIST_LENGTH)


def _as_json(value: Any) -> str:
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False, default=repr)
