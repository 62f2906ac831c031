"""Edits JSON, comments and trailing commas allowed, without touching a character that it need not.

`remove` undoes `add` exactly. Loading and dumping would lose the comments and the layout.
"""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Route: TypeAlias = Sequence[str | int]

_GAP = re.compile(r"(?>[ \t\r\n]+|//[^\r\n]*|/\*.*?\*/)*+", re.DOTALL)
_SCALARS = json.JSONDecoder()


@dataclass
class _Node:
    start: int
    end: int = 0
    value: Any = None
    children: list[_Node] = field(default_factory=list)
    key: str | int = 0
    key_start: int = 0
    comma: int | None = None
    """Where the comma after it stands."""


class Document:
    """Raises `json.JSONDecodeError` for text that it cannot read."""

    def __init__(self, text: str) -> None:
        self.newline = found[0] if (found := re.search(r"\r\n|\n|\r", text)) else "\n"
        self.indent = found[1] if (found := re.search(r'[\r\n]([ \t]+)"', text)) else "  "
        self._load(text)

    @property
    def value(self) -> Any:
        return self._root.value

    def add(self, route: Route, key: str | None, value: Any) -> None:
        """Put a value last in the object at `route`, or with no key, in the array there."""
        parent = self._find(route)
        label = "" if key is None else f"{json.dumps(key)}: "
        outer = self._margin(parent.start)
        if not parent.children:
            inner = outer + self.indent
            item = self.newline + inner + label + self._dump(value, inner) + self.newline + outer
            self._splice(parent.start + 1, parent.start + 1, item)
            return
        last = parent.children[-1]
        at = len(self.text[: parent.end - 1].rstrip())  # after any comment on the last item
        if re.search(r"[\r\n]", self.text[at : parent.end]):
            at += len(self.text[at:]) - len(self.text[at:].lstrip(" \t"))
            inner = self._margin(last.key_start)
            item = self.newline + inner + label + self._dump(value, inner)
        else:
            item = " " + label + json.dumps(value, ensure_ascii=False)
        if last.comma is None:
            self._splice(last.end, at, "," + self.text[last.end : at] + item)
        else:
            self._splice(at, at, item + ",")

    def replace(self, route: Route, value: Any) -> None:
        node = self._find(route)
        self._splice(node.start, node.end, self._dump(value, self._margin(node.key_start)))

    def remove(self, route: Route) -> None:
        parent, node = self._find(route[:-1]), self._find(route)
        before, after = self.text[: node.key_start], self.text[node.end :]
        if node.comma is not None:
            after = self.text[node.end : node.comma] + self.text[node.comma + 1 :]
        elif len(parent.children) > 1 and (comma := parent.children[-2].comma):
            before = before[:comma] + before[comma + 1 :]
        if line_break := re.search(r"(\r\n|\n|\r)[ \t]*\Z", before):
            if re.match(r"[ \t]*[\r\n]", after):  # else what follows could end up inside a comment
                before = before[: line_break.start()]
        else:
            before = before.removesuffix(" ")
        if len(parent.children) == 1 and len(before) == parent.start + 1:
            after = after.removeprefix(self.newline + self._margin(parent.start))
        self._load(before + after)

    def _find(self, route: Route) -> _Node:
        node = self._root
        for step in route:  # of a key given twice, hosts take the last
            node = next(child for child in reversed(node.children) if child.key == step)
        return node

    def _margin(self, at: int) -> str:
        line = re.split(r"[\r\n]", self.text[:at])[-1]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _dump(self, value: Any, margin: str) -> str:
        return json.dumps(value, indent=self.indent, ensure_ascii=False).replace("\n", self.newline + margin)

    def _splice(self, start: int, end: int, text: str) -> None:
        self._load(self.text[:start] + text + self.text[end:])

    def _load(self, text: str) -> None:
        self.text, self.has_comments, self.has_trailing_commas = text, False, False
        self._root = self._read(self._skip(0))
        if (end := self._skip(self._root.end)) < len(text):
            raise json.JSONDecodeError("Extra data", text, end)

    def _skip(self, at: int) -> int:
        end = end_of_gap(self.text, at)
        self.has_comments |= "/" in self.text[at:end]
        return end

    def _read(self, at: int) -> _Node:
        node, text = _Node(at), self.text
        closer = {"{": "}", "[": "]"}.get(text[at : at + 1])
        if closer is None:
            node.value, node.end = _SCALARS.raw_decode(text, at)
            return node
        at = self._skip(at + 1)
        while not text.startswith(closer, at):
            if node.children and node.children[-1].comma is None:
                raise json.JSONDecodeError(f"Expecting ',' or '{closer}'", text, at)
            child = self._read_member(at) if closer == "}" else self._read(at)
            child.key_start = at
            if closer == "]":
                child.key = len(node.children)
            node.children.append(child)
            if text.startswith(",", at := self._skip(child.end)):
                child.comma, at = at, self._skip(at + 1)
        self.has_trailing_commas |= bool(node.children) and node.children[-1].comma is not None
        node.end, members = at + 1, {child.key: child.value for child in node.children}
        node.value = members if closer == "}" else list(members.values())
        return node

    def _read_member(self, at: int) -> _Node:
        if not self.text.startswith('"', at):
            raise json.JSONDecodeError("Expecting a name in double quotes", self.text, at)
        key, at = _SCALARS.raw_decode(self.text, at)
        if not self.text.startswith(":", at := self._skip(at)):
            raise json.JSONDecodeError("Expecting ':'", self.text, at)
        member = self._read(self._skip(at + 1))
        member.key = key
        return member


def end_of_gap(text: str, at: int = 0) -> int:
    """Where the spaces and comments that start at `at` end."""
    return gap.end() if (gap := _GAP.match(text, at)) else at
