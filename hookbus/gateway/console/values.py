"""An event's data for people: whole as a tree, as what the handlers changed, or in one line."""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from markupsafe import Markup, escape

from hookbus.bus.values import pack_exactly
from hookbus.chain.result import Result
from hookbus.gateway.console import diffs
from hookbus.gateway.console.hidden_text import Revealed, reveal

MOST_CHANGES = 200
_MOST_NODES, _DEEPEST = 2000, 5  # the rest is shown as JSON, which is as complete and far lighter
_GIST_LENGTH = 160
_ABSENT: Any = object()
_SHORT = 60
_FILE_ARGUMENTS = ("file_path", "filePath", "path", "notebook_path")
_EDIT_ARGUMENTS = {  # as tools name the text to replace, and its replacement
    "old_string": "new_string",
    "oldString": "newString",
    "old_str": "new_str",
    "old_text": "new_text",
    "oldText": "newText",
}


def tree(value: Any) -> Revealed:
    """All of it: nothing is cut or folded away."""
    drawing = _Drawing()
    return Revealed(Markup(drawing.draw(value, 0)), drawing.marks)


class _Drawing:
    def __init__(self) -> None:
        self.marks = self._nodes = self._compared = 0

    def draw(self, value: Any, depth: int) -> str:
        if isinstance(value, _Edit):
            most = diffs.MOST_COMPARED - self._compared  # for all edits of a call together
            self._compared += min(value.old.count("\n") + value.new.count("\n"), diffs.MOST_COMPARED // 4)
            return self._count(diffs.diff(value.old, value.new, most=most))
        if isinstance(value, str) and diffs.is_patch(value):
            return self._count(diffs.patch(value))
        if isinstance(value, str):
            return f'<bdi class="value text" dir="ltr">{self._text(value)}</bdi>'
        if not isinstance(value, (dict, list)) or not value:
            return f'<span class="value literal">{escape(_as_json(value))}</span>'
        self._nodes += len(value)
        if self._nodes > _MOST_NODES or depth >= _DEEPEST:
            return f'<bdi class="value" dir="ltr">{self._text(_as_json(value))}</bdi>'
        items = _with_edits(_short_first(value)) if isinstance(value, dict) else enumerate(value)
        rows = "".join(self._row(key, item, depth) for key, item in items)
        return f'<dl class="tree {"map" if isinstance(value, dict) else "list"}">{rows}</dl>'

    def _row(self, key: object, item: Any, depth: int) -> str:
        kind = "branch" if item and isinstance(item, (dict, list, _Edit)) else "leaf"
        name, drawn = self._text(str(key)), self.draw(item, depth + 1)
        return f'<div class="{kind}"><dt><bdi dir="ltr">{name}</bdi></dt><dd>{drawn}</dd></div>'

    def _text(self, text: str) -> str:
        return self._count(reveal(text))

    def _count(self, revealed: Revealed) -> str:
        self.marks += revealed.marks
        return revealed.html


class _Edit(NamedTuple):
    old: str
    new: str


def _with_edits(fields: dict[Any, Any]) -> Iterator[tuple[Any, Any]]:
    """The fields, with an edit's two texts as one."""
    pairs = {
        old: new
        for old, new in _EDIT_ARGUMENTS.items()
        if isinstance(fields.get(old), str) and isinstance(fields.get(new), str)
    }
    for key, item in fields.items():
        if key in pairs:
            yield f"{key} → {pairs[key]}", _Edit(item, fields[pairs[key]])
        elif key not in pairs.values():
            yield key, item


def _short_first(fields: dict[Any, Any]) -> dict[Any, Any]:
    """So that a file's content does not bury its name."""

    def rank(key: Any) -> int:
        return (
            0 if key in _FILE_ARGUMENTS else 1 + (isinstance(text := fields[key], str) and len(text) > _SHORT)
        )

    return {key: fields[key] for key in sorted(fields, key=rank)}


class DataChange(NamedTuple):
    path: str
    before: Revealed | None
    after: Revealed | None


def changes(before: Any, after: Any) -> list[DataChange]:
    """The first MOST_CHANGES."""
    found = islice(_differences("data", before, after), MOST_CHANGES)
    return [
        DataChange(path, *(None if each is _ABSENT else tree(each) for each in both)) for path, *both in found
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


def files(result: Result) -> str:
    """The files that a call reads or writes, if it says."""
    paths, params = result.data.get("paths"), result.data.get("params")
    if not (paths and isinstance(paths, list)):
        paths = [params[key] for key in _FILE_ARGUMENTS if key in params] if isinstance(params, dict) else []
    return _brief(", ".join(map(_line, paths[:_GIST_LENGTH])))


def gist(result: Result) -> str:
    """The start of what matters most in the data."""
    data = result.data
    value = next((data[key] for key in ("command", "params", "content") if data.get(key)), data)
    if isinstance(value, dict):
        pairs = (
            pair for pair in islice(_short_first(value).items(), 12) if value is not data or pair[0] != "tool"
        )
        return _brief(" · ".join(f"{key}: {_line(item)}" for key, item in pairs))
    return _brief(_line(value))


def _line(value: Any) -> str:
    return value[: _GIST_LENGTH + 1] if isinstance(value, str) else _as_json(value)


def _brief(text: str) -> str:
    return text[:_GIST_LENGTH].replace("\r\n", "\n").replace("\n", " ↵ ") + "…" * (len(text) > _GIST_LENGTH)


def _as_json(value: Any) -> str:
    return repr(value) if isinstance(value, bytes) else json.dumps(value, ensure_ascii=False, default=repr)
