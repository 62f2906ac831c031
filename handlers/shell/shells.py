"""Programs that are given code: shells, `eval` and its kin, and other languages' interpreters."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator

from hookbus.handlers.shell.launches import Launch, Script, Step, leading_options, values_of
from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.syntax import Unreadable
from hookbus.handlers.shell.words import MARKS, UNKNOWN, has_unknown, program_name

SHELLS = "ash bash csh dash fish ksh mksh rbash sh tcsh yash zsh"
_STDIN = ("-", "/dev/stdin", "/dev/fd/0", "/proc/self/fd/0")
_GIT_CODE = re.compile(
    r"(?:alias\.[^=]*=!|(?:core\.(?:pager|editor|sshcommand|fsmonitor)|diff\.external|sequence\.editor)=)(.*)",
    re.IGNORECASE | re.DOTALL,
)
_POWERSHELL_VALUED = re.compile(r"config|custom|ep|ex|i[fn]p?(?!t)|o|se|v|w")
_CMD_VARIABLE = re.compile(r"%(\w+)%")
GIT_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env", "--attr-source")


def shell(command: Command) -> Iterator[Step]:
    words, letters, at = command.arguments, "", 0
    while at < len(words) and words[at].startswith(("-", "+")):
        word, at = words[at], at + 1
        if has_unknown(word):
            raise Unreadable(f"an option of `{command.name}` is known only at run time; write it out")
        if word in ("-", "--"):
            break
        if word in ("--version", "--help"):
            return
        if word.startswith("--command="):
            yield Script([word.partition("=")[2]])
        elif word.startswith("--"):
            letters += "c" * (word == "--command")
            at += word in ("--rcfile", "--init-file")
        else:
            letters += word.replace("n", "") if word[0] == "+" or "+n" in words else word
            at += word.count("o") + word.count("O")
    rest = words[at:]
    if "c" in letters:
        yield Script(rest[:1], rest[1:])
    elif "s" in letters or not rest:
        yield from script_on_stdin(command)
    elif "n" not in letters:  # `-n` checks a file's syntax and runs nothing
        yield from _script_file(command, rest)


def powershell(command: Command) -> Iterator[Step]:
    words, at = command.arguments, 0
    while at < len(words) and words[at].startswith(("-", "/")) and words[at] != "-":
        option, at = words[at].lstrip("-/").lower(), at + 1
        if has_unknown(option):
            raise Unreadable(f"an option of `{command.name}` is known only at run time; write it out")
        if "version".startswith(option) and at == len(words):
            return
        if "file".startswith(option) and words[at:] not in ([], ["-"]):
            yield from _script_file(command, words[at:])
            return
        if option == "ec" or "encodedcommand".startswith(option):
            yield Script([_decoded("".join(words[at : at + 1]))], in_powershell=True)
            return
        if "command".startswith(option):
            break
        at += _POWERSHELL_VALUED.match(option) is not None
    if words[at:] in ([], ["-"]):
        yield from (Script(step.words, (), False, in_powershell=True) for step in script_on_stdin(command))
    else:
        yield Script(words[at:], in_powershell=True)


def _decoded(code: str) -> str:
    try:
        return MARKS.sub(UNKNOWN, base64.b64decode(code, validate=True).decode("utf-16-le"))
    except ValueError:
        return UNKNOWN


def invoke_expression(command: Command) -> Iterator[Step]:
    yield Script(command.arguments, in_powershell=True)


def cmd(command: Command) -> Iterator[Step]:
    """Its lines are near enough to PowerShell's, which knows `del` and `rd` too."""
    for at, word in enumerate(command.arguments):
        if word.lower() in ("/c", "//c", "/k", "//k"):
            words = [_CMD_VARIABLE.sub(r"${env:\1}", each) for each in command.arguments[at + 1 :]]
            yield Script(words, in_powershell=True)
            return


def source(command: Command) -> Iterator[Step]:
    if rest := leading_options(command.arguments, ()).rest:
        yield from _script_file(command, rest)


def script_on_stdin(command: Command) -> Iterator[Step]:
    if command.stdin == UNKNOWN:
        raise _piped_code(command)
    if command.stdin:
        yield Script([command.stdin], keeps_stdin=False)


def evaluate(command: Command) -> Iterator[Step]:
    yield Script(command.arguments[command.arguments[:1] == ["--"] :])


def trap(command: Command) -> Iterator[Step]:
    rest = leading_options(command.arguments, ()).rest
    if len(rest) > 1 and "-" not in command.arguments:
        yield Script(rest[:1])


def alias(command: Command) -> Iterator[Step]:
    """An agent's shell may outlive the line, so an alias is judged when it is made."""
    for word in command.arguments:
        yield Script([word.partition("=")[2]])


def switch_user(command: Command) -> Iterator[Step]:
    """`su` and `script`, whose `-c` may stand anywhere."""
    scripts = values_of(command.arguments, "-c", "--command", "--session-command")
    for code in scripts:
        yield Script([code])
    if not scripts:
        yield from script_on_stdin(command)


def git(command: Command) -> Iterator[Step]:
    rest = leading_options(command.arguments, GIT_VALUED).rest
    if "-c" in command.arguments:
        for setting in values_of(command.arguments[: len(command.arguments) - len(rest)], "-c"):
            name, _, value = setting.partition("=")
            if code := _GIT_CODE.match(setting):
                yield Script([code[1]])
            elif rest and name.lower() == f"alias.{rest[0].lower()}":
                yield Launch(["git", *value.split(), *rest[1:]])
    match rest:
        case ["rebase", *words]:
            yield from (Script([code]) for code in values_of(words, "-x", "--exec"))
        case ["bisect", "run", *words]:
            yield Launch(words)
        case ["submodule", *words] if "foreach" in words:
            yield Script(leading_options(words[words.index("foreach") + 1 :], ()).rest)


def python(command: Command) -> Iterator[Step]:
    """`python -m pip` is also `pip`, and `python manage.py` also `manage.py`."""
    words = command.arguments
    for at, word in enumerate(words):
        if inline := re.match(r"-[bBdEiIOPqRsSuvx]*([cm])(.*)", word, re.DOTALL):
            if inline[1] == "m":
                module, *rest = [inline[2], *words[at + 1 :]] if inline[2] else words[at + 1 :] or [""]
                yield Launch([module.removesuffix(".__main__"), *rest], implied=True)
            return
        if not word.startswith("-") and not (at and words[at - 1] in ("-W", "-X")):
            break
    yield from interpreter(command)


def interpreter(command: Command) -> Iterator[Step]:
    """Code in another language is not read. Code that is not even in the line is refused."""
    options, rest, _ = leading_options(command.arguments, ("-W", "-X"))
    if rest and "-" not in options:
        yield Launch(rest, implied=True)
    elif command.stdin == UNKNOWN and options.keys() <= {"-", "-u"}:
        raise _piped_code(command)


def _script_file(command: Command, words: list[str]) -> Iterator[Step]:
    """A script on disk is a program like any other: its name is judged, and its content is not."""
    if words[0] in _STDIN:
        yield from script_on_stdin(command)
    elif words[0].startswith(("/dev/", "/proc/")):
        raise _piped_code(command)
    elif has_unknown(program_name(words[0])):
        raise Unreadable(f"the script for `{command.name}` is known only at run time; write its name out")
    else:
        yield Launch(words, implied=True)


def _piped_code(command: Command) -> Unreadable:
    return Unreadable(
        f"`{command.name}` is fed code that is not in the line; save it to a file, check it, and run that"
    )
