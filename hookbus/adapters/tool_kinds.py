"""The `tools` option: which tool is of which kind, and which arguments hold its command, paths or URLs."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from hookbus.adapters.calls import KINDS, particulars
from hookbus.chain.fields import look_up
from hookbus.errors import ConfigError

Tools = Mapping[str, str | Mapping[str, str | Sequence[str]]]

_FIELDS = ("command", "paths", "urls", "cwd")
_USUAL_ARGUMENTS = {
    "shell": {"command": ["command", "commands", "cmd"], "cwd": ["cwd"]},
    "read": {"paths": ["path", "paths", "file_path"]},
    "write": {"paths": ["path", "paths", "file_path"]},
    "fetch": {"urls": ["url", "urls"]},
}


class ToolKind:
    """One entry of `tools`: a kind alone, or a mapping such as `{"kind": "shell", "command": "line"}`."""

    def __init__(self, tool: str, entry: str | Mapping[str, Any]) -> None:
        given = dict(entry) if isinstance(entry, Mapping) else {"kind": entry}
        self.kind: Any = given.pop("kind", None)
        if self.kind not in KINDS:
            raise ConfigError(f"Tool {tool!r}: kind must be one of {', '.join(KINDS)}, not {self.kind!r}.")
        self.arguments = dict(_USUAL_ARGUMENTS.get(self.kind, {}))
        for field, names in given.items():
            if field not in _FIELDS:
                raise ConfigError(f"Tool {tool!r}: {field!r} is not one of kind, {', '.join(_FIELDS)}.")
            self.arguments[field] = _listed(names)
            if not names or not all(isinstance(name, str) for name in self.arguments[field]):
                raise ConfigError(f"Tool {tool!r}: {field} must name one or more arguments, not {names!r}.")

    def particulars(self, params: dict[str, Any]) -> dict[str, Any]:
        lines = [
            _as_line(command, name)
            for name in self.arguments.get("command", ())
            if (command := look_up(params, name)) is not None
        ]
        paths, urls, folders = (self._texts(field, params) for field in ("paths", "urls", "cwd"))
        cwd = folders[0] if folders else None
        return particulars(self.kind, command="\n".join(lines), paths=paths, urls=urls, cwd=cwd)

    def _texts(self, field: str, params: dict[str, Any]) -> list[str]:
        return [str(item) for value in self._values(field, params) for item in _listed(value)]

    def _values(self, field: str, params: dict[str, Any]) -> list[Any]:
        found = (look_up(params, name) for name in self.arguments.get(field, ()))
        return [value for value in found if value is not None]


def read_tools(tools: Tools | None) -> dict[str, ToolKind]:
    if tools is not None and not isinstance(tools, Mapping):
        raise ConfigError('tools must map names to kinds, such as {"run": "shell"}; it is no list of tools.')
    return {name: ToolKind(name, entry) for name, entry in (tools or {}).items()}


def _as_line(command: Any, argument: str) -> str:
    """A list is a program with its arguments, or several lines. One that could be either is sent as both."""
    if not isinstance(command, list):
        return str(command)
    items = [str(item) for item in command]
    if any(item.startswith("-") for item in items):  # no line starts so
        return shlex.join(items)
    if argument.endswith("commands"):
        return "\n".join(items)
    first_word, space, _ = "".join(items[:1]).partition(" ")
    if not space:
        return shlex.join(items)
    may_be_a_path = "/" in first_word or "\\" in first_word
    return "\n".join([*items, shlex.join(items)] if may_be_a_path else items)


def _listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]
