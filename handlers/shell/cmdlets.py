"""PowerShell's commands as the POSIX ones that do the same, so that one rule covers both."""

from __future__ import annotations

import re
from itertools import takewhile

from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.words import ITEM, UNKNOWN, has_unknown, program_name

# Each cmdlet with its aliases, and the program that it amounts to.
_ALIKE = {
    "Remove-Item del erase rd ri rm rmdir": "rm",
    "Get-Content cat gc type": "cat",
    "Get-ChildItem dir gci ls": "ls",
    "Set-Location cd chdir sl": "cd",
    "Push-Location pushd": "pushd",
    "Pop-Location popd": "popd",
    "Get-Location gl pwd": "pwd",
    "Copy-Item copy cp cpi": "cp",
    "Move-Item mi move mv": "mv",
    "Rename-Item ren rni": "mv",
    "Set-Content": "tee",
    "Add-Content ac": "tee",
    "Out-File": "tee",
    "Select-String sls": "grep",
    "Write-Output echo write": "echo",
    "Write-Host": "echo",
    "Invoke-WebRequest iwr": "curl",
    "Invoke-RestMethod irm": "curl",
    "Invoke-Expression iex": "invoke-expression",
    "Start-Process saps start": "start",
    "Stop-Process kill spps": "kill",
    "Format-Volume": "mkfs",
    "Clear-Disk": "wipefs",
}
_BY_NAME = {
    name.lower(): (names.split()[0], alike) for names, alike in _ALIKE.items() for name in names.split()
}
_PARAMETER_WITH_VALUE = re.compile(r"(-[A-Za-z]++):(.+)", re.DOTALL)
_PARAMETER_OF_START = re.compile(
    r"(?i)-(?:filepath|nonewwindow|passthru|redirect\w+|verb|w(?:ait|indow\w+|ork\w+))"
)
# The switches of bash and cmd too: where `rm` is the real program, `rm -rf` works.
_RECURSES = re.compile(r"-[dfv]*+[rR][dfrv]*+|--recursive|/[sS](?>/[fFqQ])*+|(?>/[fFqQ])++/[sS]")
_FORCES = re.compile(r"-[drRv]*+f[dfrRv]*+|--force|/[fFqQ]")


def respelled(words: list[str], is_fed: bool) -> tuple[list[str], list[str]] | None:
    """A known cmdlet under its full name, and as a POSIX command."""
    if "/" in words[0] or not (known := _BY_NAME.get(words[0].lower())):
        return None
    (cmdlet, alike), given = known, [piece for word in words[1:] for piece in _apart(word)]
    arguments = Arguments(program_name(cmdlet), given)
    named = [path for name in ("-path", "-literalpath", "-filepath") for path in arguments.values(name)]
    operands = named + arguments.operands
    if alike == "rm":
        posix = _removal(given, arguments, operands or [ITEM] * is_fed)
    elif alike == "start":
        return [cmdlet, *given], _started(given, operands or [UNKNOWN])
    elif alike == "invoke-expression":
        posix = arguments.values("-command") + operands or [UNKNOWN]
    elif alike == "grep":
        posix = arguments.values("-pattern") + arguments.operands + named + arguments.values("-include")
    elif alike == "tee":
        posix = operands[:1]  # what follows is the text to write
    else:
        posix = operands + arguments.values("-destination") + arguments.maybe_files * (alike != "cd")
        posix = list(dict.fromkeys(posix or [ITEM] * (is_fed and alike in ("cat", "cp", "mv"))))
    return [cmdlet, *given], [alike, *posix]


def _apart(word: str) -> tuple[str, ...]:
    """`-Path:a` is `-Path a`, and `-Recurse:$true` is `-Recurse`."""
    if not (found := _PARAMETER_WITH_VALUE.fullmatch(word)):
        return (word,)
    return {"true": (found[1],), "false": ()}.get(found[2], found.groups())


def _started(given: list[str], operands: list[str]) -> list[str]:
    """The program and the arguments that `Start-Process` gives it."""
    start = next((at + 1 for at, word in enumerate(given) if word.lower().startswith("-arg")), None)
    listed = operands[1:] if start is None else takewhile(_is_no_parameter, given[start:])
    return [operands[0], *(word for each in listed for word in each.split())]


def _is_no_parameter(word: str) -> bool:
    return not _PARAMETER_OF_START.fullmatch(word)


def _removal(given: list[str], arguments: Arguments, paths: list[str]) -> list[str]:
    options = [word for word in given if word.startswith("-") and has_unknown(word)]
    paths = paths or [UNKNOWN] * len(options)
    if arguments.has("-recurse") or any(map(_RECURSES.fullmatch, given)):
        options.append("-rf")  # it asks nothing, with or without -Force
    elif arguments.has("-force") or any(map(_FORCES.fullmatch, given)):
        options.append("-f")
    if arguments.has("-whatif"):
        options.append("--dry-run")
    return [*options, *(path for path in paths if not re.fullmatch("(?:/[A-Za-z])+", path))]
