"""The kinds of well-known tools: those of popular MCP servers, and those that frameworks ship.

A coding agent starts a new process for each call, so this module imports next to nothing.
"""

from hookbus.adapters.tool_kinds import ToolKind

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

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


def known_kind(name: str, params: "Mapping[str, Any]") -> ToolKind | None:
    """The kind of a well-known tool, whose name may follow a server's, as in `mcp__files__read_file`.

    A namesake with other arguments, such as a `fetch` that takes an id, is another tool and has none.
    """
    for start in range(max(len(name) - _LONGEST_NAME, 0), len(name)):
        if (start == 0 or name[start - 1] in "_-:./") and (entry := KNOWN_TOOLS.get(name[start:])):
            kind = ToolKind(name, entry)
            return kind if kind.fields(params).keys() & {"command", "paths", "urls"} else None
    return None


def mcp_particulars(name: str, params: "Mapping[str, Any]", cwd: str = "") -> "dict[str, Any]":
    """The fields of a call to an MCP server. One that gets another kind than `mcp` has `mcp: true`."""
    if name in _READS_A_RESOURCE:
        scheme = str(params.get("uri")).strip().partition(":")[0].lower()
        kind = ToolKind(name, entry) if (entry := _RESOURCES.get(scheme)) else None
    else:
        kind = known_kind(name, params)
    if kind:
        return kind.particulars(params, cwd) | {"mcp": True}
    return ToolKind(name, "mcp").particulars(params, cwd)
