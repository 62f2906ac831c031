"""A tool's kind, and which of its arguments hold its command, paths or URLs.

A coding agent starts a new process for each call, so this module imports next to nothing.
"""

import os

from hookbus.adapters.calls import KINDS, particulars

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence  # noqa: F401 - `Tools` names it
    from typing import Any, NoReturn, TypeAlias

Tools: "TypeAlias" = "Mapping[str, str | Mapping[str, str | Sequence[str]]]"

_FIELDS = ("command", "paths", "urls", "cwd")
_USUAL_ARGUMENTS = {
    "shell": {"command": ["command", "commands", "cmd"], "cwd": ["cwd"]},
    "read": {"paths": ["path", "paths", "file_path"]},
    "write": {"paths": ["path", "paths", "file_path"]},
    "fetch": {"urls": ["url", "urls"]},
}


class ToolKind:
    """One entry of `tools`: a kind alone, or a mapping such as `{"kind": "shell", "command": "line"}`."""

    def __init__(self, tool: str, entry: "str | Mapping[str, Any]") -> None:
        given: dict[str, Any] = dict(entry) if hasattr(entry, "keys") else {"kind": entry}  # type: ignore[arg-type]
        self.kind: Any = given.pop("kind", None)
        if self.kind not in KINDS:
            _refuse(f"Tool {tool!r}: kind must be one of {', '.join(KINDS)}, not {self.kind!r}.")
        self.arguments = dict(_USUAL_ARGUMENTS.get(self.kind, {}))
        for field, names in given.items():
            if field not in _FIELDS:
                _refuse(f"Tool {tool!r}: {field!r} is not one of kind, {', '.join(_FIELDS)}.")
            self.arguments[field] = _listed(names)
            if not names or not all(isinstance(name, str) for name in self.arguments[field]):
                _refuse(f"Tool {tool!r}: {field} must name one or more arguments, not {names!r}.")

    def fields(self, params: "Mapping[str, Any]") -> "dict[str, Any]":
        """`kind`, with the `command`, `paths`, `urls` and `cwd` that the arguments give. Reads no disk."""
        names = self.arguments.get("command", ())
        lines = [_as_line(command, name) for name in names for command in _values_at(params, name)]
        paths, urls, folders = (self._texts(field, params) for field in ("paths", "urls", "cwd"))
        paths += [url for url in urls if url.lstrip().lower().startswith("file:")]
        found = {"command": "\n".join(lines), "paths": paths, "urls": urls, "cwd": folders and folders[0]}
        return {"kind": self.kind, **{field: value for field, value in found.items() if value}}

    def particulars(self, params: "Mapping[str, Any]", cwd: str = "") -> "dict[str, Any]":
        """The same on the agent's machine: with `cwd` and `home`, and with links followed."""
        fields = self.fields(params)
        return particulars(**fields | {"cwd": os.path.join(cwd, fields.get("cwd", ""))})

    def _texts(self, field: str, params: "Mapping[str, Any]") -> list[str]:
        values = (value for name in self.arguments.get(field, ()) for value in _values_at(params, name))
        return [str(item) for value in values for item in _listed(value) + _encoded_list(value)]


def read_tools(tools: "Tools | None") -> dict[str, ToolKind]:
    if tools is not None and not hasattr(tools, "items"):
        _refuse('tools must map names to kinds, such as {"run": "shell"}; it is no list of tools.')
    return {name: ToolKind(name, entry) for name, entry in (tools or {}).items()}


def _values_at(value: "Any", path: str) -> "list[Any]":
    """The value under a dotted path. Through a list of objects, each one's."""
    head, _, rest = path.partition(".")
    if isinstance(value, list):
        if not head.isdecimal():
            return [found for item in value for found in _values_at(item, path)]
        value = {str(index): item for index, item in enumerate(value)}
    if not isinstance(value, dict):
        return []
    if path in value:
        return [] if value[path] is None else [value[path]]
    return _values_at(value.get(head), rest) if rest else []


def _encoded_list(value: object) -> "list[Any]":
    """Many MCP servers take the text '["a", "b"]' for a list, so it is judged as both."""
    if not isinstance(value, str) or not value.lstrip().startswith("["):
        return []
    import json

    try:
        return list(json.loads(value))
    except (ValueError, RecursionError):
        return []


def _as_line(command: "Any", argument: str) -> str:
    """A list is a program with its arguments, or several lines. One that could be either is sent as both."""
    if not isinstance(command, list):
        encoded = _encoded_list(command)
        return f"{_as_line(encoded, argument)}\n{command}" if encoded else str(command)
    import shlex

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


def _listed(value: "Any") -> "list[Any]":
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _refuse(mistake: str) -> "NoReturn":
    from hookbus.errors import ConfigError

    raise ConfigError(mistake)
