"""Parses PowerShell into the same syntax as bash, and respells its cmdlets as POSIX commands.

Expressions are not worked out. They are only searched for the commands inside them.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import takewhile

from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.syntax import (
    Compound,
    Computed,
    Effort,
    Node,
    Part,
    Pipeline,
    Redirect,
    Simple,
    Substitution,
    Test,
    Text,
    Unreadable,
    Variable,
    Word,
)
from hookbus.handlers.shell.words import ITEM, UNKNOWN, has_unknown, names, program_name

# PowerShell takes typographic quotes and dashes for plain ones.
_PLAIN = str.maketrans("‘’‚‛“”„–—―", "''''\"\"\"---")
_GAP = re.compile(r"(?>[^\S\r\n]|`\r?\n|<#(?s:.*?)(?:#>|\Z)|#[^\r\n]*+)*+")
_SEPARATOR = re.compile(r"[;\r\n]|&&|\|\||&|\|\s*+")
_CALL = re.compile(r"&(?!&)|\.(?=[\s'\"$({])")
_REDIRECT = re.compile(r"[1-6*]?>(?:&[12]|>?)")
_ASSIGNMENT = re.compile(r"(?:\[[\w.\[\]]++\s*+)?\$([\w:]++)[ \t]*+=\s*+")
_STARTS_EXPRESSION = re.compile(r"""[$'"(@{\[!,+=-]|\d[\d.]*+(?![\w\\/-])""")
_OPERATOR_BEFORE_COMMAND = re.compile(r"[-+*/%?]{0,2}=\s*+|(?i:in)\s++")
_KEY = re.compile(r"[\w.-]++[ \t]*+(?==)")
_KEYWORD = re.compile(r"[A-Za-z]++(?![\w.\\/:-])")
_BEFORE_A_COMMAND = names("exit return throw")
_KEYWORDS = names(
    "begin break catch continue default do else elseif end filter finally for foreach function if param "
    "process switch trap try until while"
)
_BARE = re.compile(r"""[^\s;|&(){}'"`$,@]++|[$@]""")
_OPERAND = re.compile(r"""[^\s;|&(){}'"`$,@=>]++|[$@]""")
_VARIABLE = re.compile(r"\$(?:\{([^}]{0,200}+)\}|((?:\w++:(?!:))?\w++|[?$^]))")
_SPLAT = re.compile(r"@\w++(?![^\s;|&)}])")
_MEMBER = re.compile(r"\.[A-Za-z_]\w*+")
_LITERAL = re.compile(r"@'[ \t]*+\r?\n(?s:(.*?))(?:(?:\r?\n)?(?<=\n)'@|\Z)|'((?>[^']|'')*+)'")
_HERE_TEXT = re.compile(r'@"[ \t]*+(?=\r?\n)')
_IN_QUOTES = re.compile(r'[^`$"\n]++|(?s:.)')
_OPENING = re.compile(r"[$@]?\(|@?\{")
_KNOWN_VALUES = {"null": "/dev/null", "true": "true", "false": "false"}
_AS_IN_BASH = {"home": "HOME", "env:home": "HOME", "env:userprofile": "HOME", "pwd": "PWD"}
# .NET can do all that a command can, under names that no rule knows.
_ACTING_METHOD = re.compile(
    r"(?:\.|::)((?:Append|Copy|Delete|Download|Invoke|Kill|Move|Open|ReadAll|Start(?!sWith)|WriteAll)\w*+)\Z",
    re.IGNORECASE,
)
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
_RECURSES = re.compile(r"-[dfv]*+[rR][dfrv]*+|--recursive|//?[sS](?>/[fFqQ])*+|(?>/[fFqQ])++/[sS]")
_FORCES = re.compile(r"-[drRv]*+f[dfrRv]*+|--force|//?[fFqQ]")


@dataclass
class _Stage:
    """One command or expression of a pipeline."""

    is_command: bool = False
    words: list[Word] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)


class PowerShellParser:
    def __init__(self, code: str, effort: Effort) -> None:
        self._code = code if code.isascii() else code.translate(_PLAIN)
        self._effort, self._at = effort, 0
        self._unreadable: str | None = None

    def script(self, nodes: list[Node]) -> None:
        """Adds to `nodes`, so that what came before a mistake is still judged."""
        self._statements(nodes, closing="")
        if self._unreadable:
            raise Unreadable(self._unreadable)

    def _statements(self, nodes: list[Node], closing: str, has_keys: bool = False) -> None:
        is_piped = False
        with self._effort:
            while self._next() not in ("", ")", "}"):
                if has_keys:
                    self._take(_KEY)
                node = self._statement(is_piped)
                if not is_piped:
                    nodes.append(node)
                elif isinstance(nodes[-1], Pipeline):
                    nodes[-1].stages.append(node)
                else:
                    nodes[-1] = Pipeline([nodes[-1], node])
                separator = self._take(_SEPARATOR)
                is_piped = separator is not None and separator[0].rstrip() == "|"
        if self._next() != closing:
            raise Unreadable("it does not parse as PowerShell (its brackets do not pair up); correct it")
        self._at += 1

    def _statement(self, is_piped: bool) -> Node:
        self._effort.spend()
        if assignment := self._take(_ASSIGNMENT):
            with self._effort:
                node = self._statement(False)
            value = node.words[0] if isinstance(node, Test) and node.prints else [_run([node])]
            return Simple([(_variable_name(assignment[1]), value)], [], [])
        stage = _Stage(self._starts_command(is_piped))
        while self._next() not in ("", ")", "}") and not _SEPARATOR.match(self._code, self._at):
            if redirect := self._take(_REDIRECT):
                if "&" not in redirect[0] and self._next():
                    stage.redirects.append(Redirect("", ">", self._word(_BARE)))
            elif not stage.is_command and self._take(_OPERATOR_BEFORE_COMMAND):
                with self._effort:  # `$x += COMMAND`, `foreach ($x in COMMAND)`: the variable is not followed
                    rest = self._statement(False)
                changed = [part.name for word in stage.words for part in word if isinstance(part, Variable)]
                forgetting = Simple([(name, UNKNOWN) for name in changed], [], [])
                return Compound("group", [Test(stage.words), rest, forgetting], stage.redirects)
            elif self._code[self._at] == ",":
                self._effort.spend(0.1)
                self._at += 1
            else:
                stage.words.append(self._word(_BARE if stage.is_command else _OPERAND))
        if stage.is_command:
            return Simple([], stage.words, stage.redirects, in_powershell=True)
        expression = Test(stage.words, prints=len(stage.words) == 1)
        return Compound("group", [expression], stage.redirects) if stage.redirects else expression

    def _starts_command(self, is_piped: bool) -> bool:
        while (word := _KEYWORD.match(self._code, self._at)) and word[0].lower() in _BEFORE_A_COMMAND:
            self._at = word.end()
            self._next()
        if self._take(_CALL):
            return self._next() != "{"
        if word and word[0].lower() in _KEYWORDS and not is_piped:
            return False
        return not _STARTS_EXPRESSION.match(self._code, self._at)

    def _word(self, bare: re.Pattern[str]) -> list[Part]:
        parts: list[Part] = []
        while True:
            self._effort.spend(0.5)
            if literal := self._take(_LITERAL):
                parts.append(_text((literal[1] or literal[2] or "").replace("''", "'")))
            elif self._take(_HERE_TEXT):
                parts += self._quoted('\n"@')
            elif self._code.startswith('"', self._at):
                self._at += 1
                parts += self._quoted('"')
            elif opening := self._take(_OPENING):
                parts.append(self._nested(opening[0]))
                if opening[0] != "$(":
                    return parts
            elif not parts and self._take(_SPLAT):  # it brings options of its own
                parts.append(_text(f"-{UNKNOWN}"))
            elif variable := self._variable():
                parts.append(Computed([]) if self._member() else variable)
            elif self._code.startswith("`", self._at) and not self._code.startswith(("`\n", "`\r"), self._at):
                parts.append(self._escaped())
            elif text := self._take(bare):
                self._check_method(text[0])
                parts.append(_unquoted(text[0]))
            elif parts:
                return parts
            else:
                raise Unreadable("it does not parse as PowerShell (a word is cut short); correct it")

    def _quoted(self, closing: str) -> list[Part]:
        parts: list[Part] = [_text("")]
        while not self._code.startswith(closing, self._at):
            self._effort.spend(0.1)
            if self._code.startswith("$(", self._at):
                self._at += 2
                parts.append(self._nested("$("))
            elif self._code.startswith("`", self._at):
                parts.append(self._escaped())
            elif variable := self._variable():
                parts.append(variable)
            elif text := self._take(_IN_QUOTES):
                parts.append(_text(text[0]))
            else:
                raise Unreadable("it does not parse as PowerShell (a quote is not closed); correct it")
        self._at += len(closing)
        return parts

    def _nested(self, opening: str) -> Part:
        body: list[Node] = []
        self._statements(body, ")" if opening.endswith("(") else "}", has_keys=opening == "@{")
        return _run(body)

    def _variable(self) -> Part | None:
        if not (found := self._take(_VARIABLE)):
            return None
        name = _variable_name(found[1] or found[2] or "")
        return _text(_KNOWN_VALUES[name]) if name in _KNOWN_VALUES else Variable(name, quoted=True)

    def _member(self) -> bool:
        if member := self._take(_MEMBER):
            self._check_method(member[0])
        return member is not None

    def _check_method(self, text: str) -> None:
        if self._code.startswith("(", self._at) and (method := _ACTING_METHOD.search(text[-60:])):
            self._unreadable = f"it calls the .NET method {method[1]}; use a command instead"

    def _escaped(self) -> Part:
        character = self._code[self._at + 1 : self._at + 2]
        self._at += 2
        return _text({"n": "\n", "r": "\r", "t": "\t"}.get(character, character))

    def _next(self) -> str:
        """The next character that is no blank or comment."""
        self._take(_GAP)
        return self._code[self._at : self._at + 1]

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self._code, self._at):
            self._at = found.end()
        return found


def _run(body: list[Node]) -> Part:
    """Commands whose output is a value. They run in the line's own scope, any number of times."""
    return Substitution([Compound("loop", body)], quoted=True, in_subshell=False)


def _variable_name(written: str) -> str:
    return _AS_IN_BASH.get(name := written.lower(), name)


def _text(text: str) -> Text:
    """A cmdlet matches wildcards in quotes too."""
    return Text(text.replace("\\", "/"), quoted=not re.fullmatch(r"[\w./\\:~*?-]*+", text))


def _unquoted(text: str) -> Text:
    return Text(text.replace("\\", "/"), quoted=False)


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
    return [*options, *(path for path in paths if not re.fullmatch("(?://?[A-Za-z])+", path))]
