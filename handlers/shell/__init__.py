"""The `shell` built-in, and the reader of shell lines that `paths` and the command hook share with it.

bash, powershell    text to `syntax`
reader              syntax to `commands`, expanding `words` in a `scope`
wrappers, inline    the commands that other commands start
arguments, rules    commands against a policy's rules
presets, hazards    ready-made rules, and the conditions that they name
losses, listings    what a command would delete or discard
files, places       the files that commands name, and where those are
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hookbus.handlers.shell.handler import Shell

__all__ = ["Shell"]


def __getattr__(name: str) -> object:
    """The command hook needs the reader, and has no time to load the rest."""
    if name != "Shell":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from hookbus.handlers.shell.handler import Shell

    return Shell
