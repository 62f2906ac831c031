"""The fields that let one policy fit every tool: `kind`, `command`, `paths`, `urls`, `cwd` and `home`.

A tool's kind says which of its arguments hold them. A coding agent starts a new process for each call, so
this module imports nothing but `os` at first.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence  # noqa: F401 - `Tools` names it
    from typing import Any, NoReturn, TypeAlias

Tools: "TypeAlias" = "Mapping[str, str | Mapping[str, str | Sequence[str]]]"

KINDS = ("shell", "read", "write", "fetch", "mcp", "other")
MOST_WORDS_FOLLOWED = 2000

_BETWEEN_COMMANDS = str.maketrans(";&|(`", "\n\n\n\n\n")
_BETWEEN_WORDS = str.maketrans("<>=)", "    ", "'\"")
_FIELDS = ("command", "paths", "urls", "cwd")
_USUAL_ARGUMENTS = {
    "shell": {"command": ["command", "commands", "cmd"], "cwd": ["cwd"]},
    "read": {"paths": ["path", "paths", "file_path"]},
    "write": {"paths": ["path", "paths", "file_path"]},
    "fetch": {"urls": ["url", "urls"]},
}

# Well-known tools: those of popular MCP servers, and those that frameworks ship.
_READ = {"kind": "read", "paths": ["path", "paths", "file_path", "dir_path"]}
_MOVE = {"kind": "write", "paths": ["source", "destination", "source_path", "destination_path"]}

KNOWN_TOOLS: "dict[str, str | Mapping[str, Any]]" = {
    # MCP: the reference filesystem and fetch servers
    "read_file": _READ,
    "read_text_file": _READ,
    "read_media_file": _READ,
    "read_multiple_files": _READ,
    "list_directory": _READ,
    "list_directory_with_sizes": _READ,
    "directory_tree": _READ,
    "search_files": _READ,
    "get_file_info": _READ,
    "write_file": "write",
    "edit_file": "write",
    "create_directory": "write",
    "move_file": _MOVE,
    "fetch": "fetch",
    # MCP: Playwright and Desktop Commander
    "browser_navigate": "fetch",
    "browser_tabs": "fetch",
    "browser_file_upload": _READ,
    "start_process": "shell",
    "start_search": _READ,
    "edit_block": "write",
    "write_pdf": {"kind": "write", "paths": ["path", "outputPath"]},
    # LangChain's community package. The guards know the frameworks' own shells and editors by their class.
    "terminal": "shell",
    "copy_file": _MOVE,
    "file_delete": "write",
    "requests_get": "fetch",
    "requests_delete": "fetch",
    "navigate_browser": "fetch",
    # The OpenAI Agents SDK's sandbox, and servers that copy its names
    "exec_command": {"kind": "shell", "cwd": "workdir"},
    "write_stdin": {"kind": "shell", "command": "chars"},
    "view_image": _READ,
    # Pydantic AI
    "web_fetch": "fetch",
    "exa_get_contents": "fetch",
    "exa_find_similar": "fetch",
}

# What the proxy and FastMCP call the reading of an MCP resource, and its kind by URI scheme.
_READS_A_RESOURCE = ("resources/read", "read_resource")
_ON_THE_WEB = {"kind": "fetch", "urls": "uri"}
_RESOURCES = {"file": {"kind": "read", "paths": "uri"}, "http": _ON_THE_WEB, "https": _ON_THE_WEB}

_LONGEST_NAME = max(map(len, KNOWN_TOOLS))


def call_fields(
    kind: str,
    *,
    command: str | None = None,
    paths: "Iterable[str]" = (),
    urls: "Iterable[str]" = (),
    cwd: str | None = None,
) -> "dict[str, Any]":
    """The fields on the agent's machine, where `paths` gains the targets of links.

    An empty field is left out, so that a hook which needs it stops the call instead of passing it.
    """
    cwd, home = real_path(cwd or "."), real_path(os.path.expanduser("~"))
    typed = list(paths)
    targets = _link_targets(typed, cwd, home)
    if command:
        targets += _link_targets(_operands(command), cwd, home)
    found = {"command": command, "paths": [*dict.fromkeys(typed + targets)], "urls": list(urls)}
    return {"kind": kind, **{name: value for name, value in found.items() if value}, "cwd": cwd, "home": home}


def real_path(path: str) -> str:
    try:
        return os.path.realpath(path)
    except (OSError, ValueError):  # a NUL or a deleted working folder: nothing can be opened through it
        return path


def _link_targets(paths: "Iterable[str]", cwd: str, home: str) -> list[str]:
    """Where those of the paths lead that go through a link. Only the agent's machine can tell."""
    targets = []
    for path in paths:
        whole = os.path.join(cwd, home + path[1:] if path == "~" or path.startswith("~/") else path)
        if (target := real_path(whole)) != os.path.normpath(whole):
            targets.append(target)
    return targets


def _operands(command: str) -> list[str]:
    """Roughly, the words that a shell line hands to its programs, so that `cat link` shows its target."""
    lines = command.translate(_BETWEEN_COMMANDS).translate(_BETWEEN_WORDS).split("\n")
    words = dict.fromkeys(word for line in lines for word in line.split()[1:] if len(word) <= 4096)
    # What /dev/stderr or /proc/self lead to here says nothing about the process that will open them.
    return [word for word in words if not word.startswith(("/dev/", "/proc/"))][:MOST_WORDS_FOLLOWED]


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

    def describe(self, params: "Mapping[str, Any]", cwd: str = "") -> "dict[str, Any]":
        """The same on the agent's machine: with `cwd` and `home`, and with links followed."""
        fields = self.fields(params)
        return call_fields(**fields | {"cwd": os.path.join(cwd, fields.get("cwd", ""))})

    def _texts(self, field: str, params: "Mapping[str, Any]") -> list[str]:
        values = (value for name in self.arguments.get(field, ()) for value in _values_at(params, name))
        return [str(item) for value in values for item in _listed(value) + _encoded_list(value)]


def read_tools(tools: "Tools | None") -> dict[str, ToolKind]:
    if tools is not None and not hasattr(tools, "items"):
        _refuse('tools must map names to kinds, such as {"run": "shell"}; it is no list of tools.')
    return {name: ToolKind(name, entry) for name, entry in (tools or {}).items()}


def known_kind(name: str, params: "Mapping[str, Any]") -> ToolKind | None:
    """The kind of a well-known tool, whose name may follow a server's, as in `mcp__files__read_file`.

    A namesake with other arguments, such as a `fetch` that takes an id, is another tool and has none.
    """
    for start in range(max(len(name) - _LONGEST_NAME, 0), len(name)):
        if (start == 0 or name[start - 1] in "_-:./") and (entry := KNOWN_TOOLS.get(name[start:])):
            kind = ToolKind(name, entry)
            return kind if kind.fields(params).keys() & {"command", "paths", "urls"} else None
    return None


def describe_mcp_tool(name: str, params: "Mapping[str, Any]", cwd: str = "") -> "dict[str, Any]":
    """The fields of a call to an MCP server. One that gets another kind than `mcp` has `mcp: true`."""
    if name in _READS_A_RESOURCE:
        scheme = str(params.get("uri")).strip().partition(":")[0].lower()
        kind = ToolKind(name, entry) if (entry := _RESOURCES.get(scheme)) else None
    else:
        kind = known_kind(name, params)
    if kind:
        return kind.describe(params, cwd) | {"mcp": True}
    return ToolKind(name, "mcp").describe(params, cwd)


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
