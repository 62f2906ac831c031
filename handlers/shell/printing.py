"""What a few plain programs print, so that `echo … | sh` and `$(which git)` can be read."""

from __future__ import annotations

from collections.abc import Sequence

from hookbus.handlers.shell.scope import Scope
from hookbus.handlers.shell.words import TEMPORARY, UNKNOWN, Wildcard

PRINTERS = frozenset(["cat", "command", "echo", "mktemp", "printf", "pwd", "which"])


def printed_by(program: str, arguments: Sequence[str], scope: Scope, stdin: str | None) -> str:
    """The output of one of `PRINTERS`. Whatever is in doubt is marked unknown."""
    match program, arguments:
        case "cat", [] | ["-"]:
            return UNKNOWN if stdin is None else stdin
        case "echo", ["-n", *words] if not (words and words[0].startswith("-")):
            return _as_printed(words)
        case "echo", ["-e", *words]:
            return _as_printed([word.replace("\\n", "\n") for word in words]) + "\n"
        case "echo", words if not (words and words[0].startswith("-")):
            return _as_printed(words) + "\n"
        case "printf", ["%s" | "%s\\n" as form, *words]:
            return "".join(_as_printed([word]) + ("" if form == "%s" else "\n") for word in words)
        case "printf", [form] if "%" not in form:
            return _as_printed([form.replace("\\n", "\n")])
        case "pwd", []:
            return scope.here()
        case "mktemp", [] | ["-d"]:
            return TEMPORARY
        case ("which", [name]) | ("command", ["-v", name]):
            return f"{UNKNOWN}/bin/{name}"
    return UNKNOWN


def _as_printed(words: Sequence[str]) -> str:
    """Shells differ on what a backslash prints."""
    return " ".join(UNKNOWN if isinstance(word, Wildcard) else word.replace("\\", UNKNOWN) for word in words)
