"""Reads a shell line, without running it, into the commands that it would run.

It follows the parsed line as the shell would, and expands each word as far as the line itself tells.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from functools import lru_cache

from hookbus.handlers.shell.bash import DECLARATIONS, Parser
from hookbus.handlers.shell.braces import expand_braces, mark_braces
from hookbus.handlers.shell.powershell import PowerShellParser, respelled
from hookbus.handlers.shell.reading import Command, Launch, NamedFile, Reading, Script, Step
from hookbus.handlers.shell.scope import STATE_CHANGERS, Scope
from hookbus.handlers.shell.syntax import (
    CHARACTERS_PER_STEP,
    MAX_CHARACTERS,
    AndOr,
    Block,
    Budget,
    Computed,
    ForEach,
    Node,
    Part,
    Pipeline,
    ProcessFile,
    Redirect,
    Simple,
    Substitution,
    Test,
    Text,
    TooLarge,
    Unreadable,
    Variable,
    Word,
)
from hookbus.handlers.shell.words import ITEM, MARKS, SPLIT, TEMPORARY, UNKNOWN, Wildcard, program_name
from hookbus.handlers.shell.wrappers import unwrapper_for

_MOST_ROUNDS = 64
_UNCLEAR_NAME = re.compile(rf"[{UNKNOWN}{ITEM}*?=]|\[[^\[\]]++\]")
_BLANKS = re.compile(f"[ \t\n{SPLIT}]+")
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]++\]")
_PROCESS_FILE = "/dev/fd/63"
PRINTERS = frozenset(["cat", "command", "echo", "mktemp", "printf", "pwd", "which"])


def is_powershell(data: Mapping[str, object]) -> bool:
    """Whether an event's `shell`, or else its `tool`, says so."""
    shell = data.get("shell") or data.get("tool")
    return isinstance(shell, str) and shell.lower() in ("powershell", "pwsh")


def read(line: str, in_powershell: bool = False) -> Reading:
    """Never raises: what cannot be read is told in `unreadable`."""
    if len(line) > MAX_CHARACTERS:
        return Reading(unreadable=f"it is longer than {MAX_CHARACTERS:,} characters; split it")
    return _read(line, in_powershell)


def read_field(value: object, in_powershell: bool = False) -> list[Reading]:
    """Read an event's command: a line, a list of lines, or a program and its arguments as a list."""
    if isinstance(value, str):
        return [read(value, in_powershell)]
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        return [Reading(unreadable=f"it is {type(value).__name__} and not text; send the line as a string")]
    as_arguments = read(shlex.join(value))
    if any(item.startswith("-") for item in value):  # no line starts so
        return [as_arguments]
    as_lines = read("\n".join(value), in_powershell)
    return [as_lines] if value and " " in value[0] else [as_lines, as_arguments]


@lru_cache(maxsize=16)  # enough for the hooks of the events in progress to share one reading
def _read(line: str, in_powershell: bool) -> Reading:
    walker = Walker()
    if "\0" in line or (not line.isascii() and MARKS.search(line)):
        walker.cannot_read("it holds a NUL or another character that is not text; remove that")
        line = MARKS.sub("", line).replace("\0", "")
    try:
        walker.walk_script(line, Scope(), None, in_powershell)
    except TooLarge as why:
        walker.cannot_read(why)
    return walker.reading


class Walker:
    """`stdin` is the text that a command is fed: None for nothing, marked where it is unknown."""

    def __init__(self) -> None:
        self.budget = Budget()
        self.reading = Reading()
        self._rounds = 1

    def cannot_read(self, why: object) -> None:
        """Note the first gap. Reading goes on, since deny rules still apply to the rest."""
        self.reading.unreadable = self.reading.unreadable or str(why)

    def walk_script(self, code: str, scope: Scope, stdin: str | None, in_powershell: bool = False) -> None:
        nodes: list[Node] = []
        try:
            (PowerShellParser if in_powershell else Parser)(code, self.budget).script(nodes)
        except Unreadable as why:
            self.cannot_read(why)
        self.walk_all(nodes, scope, stdin)

    def walk_all(self, nodes: list[Node], scope: Scope, stdin: str | None) -> str:
        printed = ""
        with self.budget:
            for node in nodes:
                folders = scope.folders
                printed += self._walk(node, scope, stdin)
                scope.may_still_be_in(folders)
        return printed

    def _walk(self, node: Node, scope: Scope, stdin: str | None) -> str:
        self.budget.spend()
        match node:
            case Simple():
                return self._simple(node, scope, stdin)
            case Pipeline():
                for stage in node.stages:
                    stdin = self._walk(stage, scope.copy(), stdin)
                return stdin or ""
            case AndOr():
                self._and_or(node, scope, stdin)
            case Block():
                self._block(node, scope, self._redirect(node.redirects, scope, stdin))
            case ForEach():
                self._for_each(node, scope, stdin)
            case Test():
                values = [self.text(word, scope, stdin) for word in node.words]
                return values[0] if node.prints else UNKNOWN
        return UNKNOWN

    def _and_or(self, node: AndOr, scope: Scope, stdin: str | None) -> None:
        folders = scope.folders
        self._walk(node.first, scope, stdin)
        for branch in node.branches:
            variables = dict(scope.variables)
            for each in branch:
                self._walk(each, scope, stdin)
            scope.forget_changes_since(variables)
            scope.may_still_be_in(folders)

    def _block(self, block: Block, scope: Scope, stdin: str | None) -> None:
        if block.kind == "subshell":
            self.walk_all(block.body, scope.copy(), stdin)
        elif block.kind == "function":
            inside = Scope(folders=scope.folders)
            self.walk_all(block.body, inside, UNKNOWN)
            scope.volatile.update(inside.variables)
        elif block.kind == "group":
            self.walk_all(block.body, scope, stdin)
        else:
            variables = dict(scope.variables)
            self.walk_all(block.body, scope, stdin)
            scope.forget_changes_since(variables)
            if block.kind == "loop" and not variables.items() <= scope.variables.items():
                self._block(block, scope, stdin)  # a later round sees what this one set

    def _for_each(self, loop: ForEach, scope: Scope, stdin: str | None) -> None:
        values = self.arguments(loop.words, scope, stdin)
        rounds = self._rounds
        one_by_one = 0 < rounds * len(values) <= _MOST_ROUNDS
        self.reading.files += [
            NamedFile(value, scope.folders, False)
            for value in values
            if isinstance(value, Wildcard) or not one_by_one
        ]
        self._rounds *= len(values) if one_by_one else 1
        for value in values if one_by_one else [UNKNOWN]:
            scope.assign(loop.name, value)
            self._block(Block("loop", loop.body), scope, stdin)
        self._rounds = rounds

    def _redirect(self, redirects: list[Redirect], scope: Scope, stdin: str | None) -> str | None:
        """Note the files, and return what the command is fed."""
        for redirect in redirects:
            fed = UNKNOWN
            if redirect.operator.startswith("<<"):
                fed = self.text(redirect.target, scope, stdin)
            else:
                for path in self.arguments([redirect.target], scope, stdin):
                    if not (redirect.operator.endswith("&") and (path == "-" or path.isdigit())):
                        self.reading.files.append(
                            NamedFile(path, scope.folders, True, redirect.operator == "<")
                        )
                    fed = "" if path == "/dev/null" else UNKNOWN
            if redirect.operator[0] == "<" and redirect.descriptor in ("", "0"):
                stdin = fed
        return stdin

    def _simple(self, command: Simple, scope: Scope, stdin: str | None) -> str:
        words = self.arguments(command.words, scope, stdin)
        lasting = not words or words[0] in DECLARATIONS
        inside = scope if lasting or not command.assignments else scope.copy()
        for name, word in command.assignments:
            inside.assign(name, value := self.text(word, inside, stdin))
            if not lasting:
                self.reading.files.append(NamedFile(value, scope.folders, False))
        stdin = self._redirect(command.redirects, scope, stdin)
        if not words:
            return UNKNOWN
        cmdlet = None
        if (command.in_powershell or "-" in words[0]) and (both := respelled(words, stdin is not None)):
            (name, *arguments), words = both
            cmdlet = Command(name, name.lower(), arguments, stdin, scope.folders, implied=True)
            self.reading.commands.append(cmdlet)
        printed = self._run(words, scope if words[0] in STATE_CHANGERS else inside, stdin, cmdlet)
        goes_elsewhere = command.redirects and any(each.operator[0] != "<" for each in command.redirects)
        return UNKNOWN if goes_elsewhere else printed

    def _run(
        self,
        words: list[str],
        scope: Scope,
        stdin: str | None,
        via: Command | None = None,
        implied: bool = False,
    ) -> str:
        text = "".join(words)
        self.budget.spend(len(words) / 4 + (len(text) + len(stdin or "")) / CHARACTERS_PER_STEP)
        if "\r" in text:  # a line saved on Windows
            words = [word[:-1] if word.endswith("\r") else word for word in words]
        program, *arguments = words
        name = program_name(program)
        if _UNCLEAR_NAME.search(name):
            self.cannot_read("the name of a program is known only at run time; write the name out")
            return UNKNOWN
        command = Command(program, name, arguments, stdin, scope.folders, via, implied)
        self.reading.commands.append(command)
        if name in STATE_CHANGERS:
            scope.apply(name, arguments)
        if unwrap := unwrapper_for(name):
            with self.budget:
                try:
                    for step in unwrap(command):
                        self._follow(step, command, scope)
                except TooLarge:
                    raise
                except Unreadable as why:
                    self.cannot_read(why)
        return printed_by(name, arguments, scope, stdin) if name in PRINTERS else UNKNOWN

    def _follow(self, step: Step, wrapper: Command, scope: Scope) -> None:
        self.budget.spend_on_text(sum(map(len, step.words)) + len(wrapper.handed_on))
        if isinstance(step, Script):
            wrapper.handed_on |= set(step.words)
            self._follow_script(step, wrapper, scope)
        elif step.words:
            self._follow_launch(step, wrapper, scope)

    def _follow_launch(self, launch: Launch, wrapper: Command, scope: Scope) -> None:
        if wrapper.name not in ("builtin", "command"):
            scope = scope.copy()
        if launch.folder:
            scope.enter(launch.folder)
        stdin = wrapper.stdin if launch.keeps_stdin else None
        unreadable = self.reading.unreadable
        self._run(launch.words, scope, stdin, wrapper, launch.implied or wrapper.implied)
        if launch.implied:
            self.reading.unreadable = unreadable
        else:
            wrapper.handed_on |= set(launch.words)

    def _follow_script(self, script: Script, wrapper: Command, scope: Scope) -> None:
        code = " ".join(script.words)
        if UNKNOWN in code:
            self.cannot_read(
                f"`{wrapper.name}` is given code that is known only at run time; write the code out, "
                "in single quotes if it uses variables"
            )
        if wrapper.name != "eval":
            scope = Scope({} if wrapper.name != "trap" else dict(scope.variables), scope.folders)
            scope.set_arguments(script.arguments)
        self.walk_script(code, scope, wrapper.stdin if script.keeps_stdin else None, script.in_powershell)

    def text(self, word: Word, scope: Scope, stdin: str | None) -> str:
        """A word where the shell splits nothing, as in an assignment or a heredoc."""
        if isinstance(word, str):
            return word
        return "".join([self._value(part, scope, stdin) for part in word]).replace(SPLIT, " ")

    def arguments(self, words: list[Word], scope: Scope, stdin: str | None) -> list[str]:
        expanded: list[str] = []
        for word in words:
            if isinstance(word, str):
                expanded.append(word)
            else:
                expanded += self._fields(word, scope, stdin)
        return expanded

    def _fields(self, parts: list[Part], scope: Scope, stdin: str | None) -> list[str]:
        text = unquoted = ""
        has_quotes = has_braces = False
        for part in parts:
            value = self._value(part, scope, stdin)
            if isinstance(part, (Computed, ProcessFile)) or part.quoted:
                has_quotes = True
            elif isinstance(part, Text):
                unquoted += value
                if has_braces := has_braces or "{" in value:
                    value = mark_braces(value)
            else:
                value = _BLANKS.sub(SPLIT, value) if scope.value("IFS") == " " else UNKNOWN
                unquoted += value
            text += value
        fields = expand_braces(text, self.budget) if has_braces else [text]
        if SPLIT in text:
            self.budget.spend(text.count(SPLIT) * len(fields))
            fields = [piece for each in fields for piece in each.split(SPLIT) if piece]
        elif not has_quotes:
            fields = [each for each in fields if each]
        if _WILDCARD.search(unquoted):
            return [Wildcard(each) if _WILDCARD.search(each) else each for each in fields]
        return fields

    def _value(self, part: Part, scope: Scope, stdin: str | None) -> str:
        match part:
            case Text():
                value = part.text
            case Variable():
                value = scope.value(part.name)
            case Substitution():
                inside = scope.copy() if part.in_subshell else scope
                value = self.walk_all(part.body, inside, stdin).rstrip("\n")
            case ProcessFile():
                self.walk_all(part.body, scope.copy(), UNKNOWN)
                value = _PROCESS_FILE if part.body else UNKNOWN
            case Computed():
                self.text(part.parts, scope, stdin)
                value = UNKNOWN
        self.budget.spend(0.25 + len(value) / CHARACTERS_PER_STEP)
        return value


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
