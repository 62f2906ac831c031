"""Where a host's tool keeps its command, its paths or its URLs."""

from __future__ import annotations

import os

from hookbus.adapters.calls import particulars

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_ON_WINDOWS = os.name == "nt"
_PATCH_HEADINGS = ("*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:")


class Tool:
    """`argument` holds what the kind calls for: the command, the paths or the URLs.

    `narrated` says that `description` is only the model's own account of the call. It is left out of the
    event, so that a reworded retry is the same call.
    """

    def __init__(self, kind: str, argument: str = "", *, folder: str = "", narrated: bool = False) -> None:
        self.kind, self.argument, self.folder, self.narrated = kind, argument, folder, narrated

    def describe(self, params: dict[str, Any], cwd: str) -> dict[str, Any]:
        cwd = os.path.join(cwd, *texts(params.get(self.folder)))
        found = self.targets(params)
        if self.kind == "shell":
            command = params.get(self.argument)
            return particulars("shell", command=command if isinstance(command, str) else None, cwd=cwd)
        if self.kind == "fetch":
            return particulars("fetch", urls=found, cwd=cwd)
        return particulars(self.kind, paths=found, cwd=cwd)

    def targets(self, params: dict[str, Any]) -> list[str]:
        return texts(params.get(self.argument))


class SystemShell(Tool):
    """Runs bash, except on Windows. There it runs PowerShell, which the tool's name does not tell."""

    def __init__(self, *, folder: str = "") -> None:
        super().__init__("shell", "command", folder=folder, narrated=True)

    def describe(self, params: dict[str, Any], cwd: str) -> dict[str, Any]:
        return super().describe(params, cwd) | ({"shell": "powershell"} if _ON_WINDOWS else {})


class Search(Tool):
    """Looks through a folder, the working one unless told otherwise, at the files that fit a glob."""

    def __init__(self, argument: str, glob: str) -> None:
        super().__init__("read", argument)
        self.glob = glob

    def targets(self, params: dict[str, Any]) -> list[str]:
        folders = super().targets(params) or ["."]
        globs = [each for glob in texts(params.get(self.glob)) for each in _apart(glob)]
        return folders + [os.path.join(folder, glob) for folder in folders for glob in globs]


class Patch(Tool):
    """Edits the files that its patch text names."""

    def __init__(self) -> None:
        super().__init__("write", "command")

    def targets(self, params: dict[str, Any]) -> list[str]:
        lines = (line.strip() for patch in super().targets(params) for line in patch.split("\n"))
        return [line.partition(":")[2].strip() for line in lines if line.startswith(_PATCH_HEADINGS)]


def _apart(glob: str) -> list[str]:
    """The glob, and those that a host finds in it: Claude Code takes `*.py,*.md .env` for three."""
    pieces = [piece for word in glob.split() for piece in ([word] if "{" in word else word.split(","))]
    return list(dict.fromkeys(filter(None, [glob, *pieces])))


def texts(value: object) -> list[str]:
    return [
        item for item in (value if isinstance(value, list) else [value]) if item and isinstance(item, str)
    ]
