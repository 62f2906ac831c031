"""Where a host's tool keeps its command, its paths or its URLs."""

from __future__ import annotations

import os

from hookbus.adapters.hosts.quick_json import Json, value_at
from hookbus.adapters.tool_kinds import call_fields, describe_mcp_tool

_ON_WINDOWS = os.name == "nt"
_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


class Tool:
    """`arguments` hold what the kind calls for: the paths or the URLs. One may be dotted, as `ws.url` is.

    `narrated` says that `description` is only the model's own account of the call. It is left out of the
    event, so that a reworded retry is the same call.
    """

    def __init__(self, kind: str, *arguments: str, narrated: bool = False) -> None:
        self.kind, self.arguments, self.narrated = kind, arguments, narrated

    def describe(self, params: Json, cwd: str) -> Json:
        """The event's fields besides `tool` and `params`."""
        found = self.targets(params, cwd)
        if self.kind == "fetch":
            return call_fields("fetch", urls=found, cwd=cwd)
        return call_fields(self.kind, paths=found, cwd=cwd)

    def targets(self, params: Json, cwd: str) -> list[str]:
        """Each as typed and, since some hosts trim it, without the space around it."""
        return [form for text in self.given(params) for form in dict.fromkeys([text, _trimmed(text)]) if form]

    def given(self, params: Json) -> list[str]:
        return [text for name in self.arguments for text in _texts(value_at(params, *name.split(".")))]


class ShellTool(Tool):
    """`folders` are the arguments that can name another working folder."""

    def __init__(self, *folders: str) -> None:
        super().__init__("shell", "command", narrated=True)
        self.folders = folders

    def describe(self, params: Json, cwd: str) -> Json:
        cwd = os.path.join(cwd, *(text for name in self.folders for text in _texts(params.get(name))))
        command = params.get("command")
        return call_fields("shell", command=command if isinstance(command, str) else None, cwd=cwd)


class SystemShellTool(ShellTool):
    """Runs bash, except on Windows. There it runs PowerShell, which the tool's name does not tell."""

    def describe(self, params: Json, cwd: str) -> Json:
        return super().describe(params, cwd) | ({"shell": "powershell"} if _ON_WINDOWS else {})


class SearchTool(Tool):
    """Looks through a folder, the working one unless told otherwise, at the files that fit a glob."""

    def __init__(self, *arguments: str, glob: str) -> None:
        super().__init__("read", *arguments)
        self.glob = glob

    def targets(self, params: Json, cwd: str) -> list[str]:
        folders = super().targets(params, cwd) or ["."]
        globs = [each for glob in _texts(params.get(self.glob)) for each in _split_globs(glob)]
        return folders + [os.path.join(folder, glob) for folder in folders for glob in globs]


class PatchTool(Tool):
    """Edits the files that its patch text names."""

    def __init__(self, *arguments: str) -> None:
        super().__init__("write", *arguments)

    def targets(self, params: Json, cwd: str) -> list[str]:
        lines = (_trimmed(line) for patch in self.given(params) for line in patch.split("\n"))
        return [_trimmed(line.partition(":")[2]) for line in lines if line.startswith(_PATCH_HEADINGS)]


class ResourceTool(Tool):
    """Reads an MCP server's resource, which is a file if its address says so."""

    def __init__(self) -> None:
        super().__init__("read", "uri")

    def describe(self, params: Json, cwd: str) -> Json:
        files = [uri for uri in self.targets(params, cwd) if "file:" in uri.lower()]
        if not files:
            return call_fields("other", cwd=cwd)
        from urllib.parse import unquote, urlsplit

        paths = [unquote(urlsplit(uri[uri.lower().index("file:") :]).path) for uri in files]
        return call_fields("read", paths=paths, cwd=cwd)


class OneOf(Tool):
    """Has several uses. A call is of the first whose arguments it gives, or else of the last."""

    def __init__(self, *uses: Tool) -> None:
        arguments = (argument for use in uses for argument in use.arguments)
        super().__init__(uses[-1].kind, *arguments, narrated=uses[-1].narrated)
        self.uses = uses

    def describe(self, params: Json, cwd: str) -> Json:
        return next((use for use in self.uses if use.given(params)), self.uses[-1]).describe(params, cwd)


class McpTool(Tool):
    """A well-known server's tool has the kind of what it does."""

    def __init__(self, name: str) -> None:
        super().__init__("mcp")
        self.name = name

    def describe(self, params: Json, cwd: str) -> Json:
        return describe_mcp_tool(self.name, params, cwd)


OTHER, NARRATED = Tool("other"), Tool("other", narrated=True)


def _texts(value: object) -> list[str]:
    items = value if isinstance(value, list) else [value]
    return [item for item in items if item and isinstance(item, str)]


def _trimmed(text: str) -> str:
    """As JavaScript trims, to which a byte-order mark is a space."""
    spaced = text.replace("\ufeff", " ")
    return text[len(spaced) - len(spaced.lstrip()) : len(spaced.rstrip())]


def _split_globs(glob: str) -> list[str]:
    """The glob, and those that a host finds in it: Claude Code takes `*.py,*.md .env` for three."""
    words = glob.replace("\ufeff", " ").split()
    pieces = [piece for word in words for piece in ([word] if "{" in word else word.split(","))]
    return list(dict.fromkeys(filter(None, [glob, *pieces])))
