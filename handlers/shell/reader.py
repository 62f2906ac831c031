"""Reads a shell line, without running it, into the commands that it would run.

It follows the parsed line as the shell would, and expands each word as far as the line itself tells.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from hookbus.handlers.shell.bash import DECLARATIONS, Parser
from hookbus.handlers.shell.commands import Command, Eval, Launch, NamedFile, Output, Reading, Step
from hookbus.handlers.shell.powershell import PowerShellParser, respelled
from hookbus.handlers.shell.scope import STATE_CHANGERS, Scope
from hookbus.handlers.shell.syntax import (
    CHARACTERS_PER_STEP,
    MAX_CHARACTERS,
    AndOr,
    BadSyntax,
    Compound,
    Computed,
    Effort,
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
    parts_of,
)
from hookbus.handlers.shell.words import (
    ITEM,
    MARKS,
    SPLIT,
    TEMPORARY,
    TMPDIR,
    UNKNOWN,
    Wildcard,
    expand_braces,
    mark_braces,
    names,
    program_name,
)
from hookbus.handlers.shell.wrappers import REMOTE_WRAPPERS, unwrapper_for

_MOST_ROUNDS = 64
_UNKNOWN_PROGRAM = "the name of a program is known only at run time; write the name out"
_PRINTERS = names("asdf cat command echo mise mktemp printf pwd pyenv rbenv which")
_UNCLEAR_NAME = re.compile(rf"[{UNKNOWN}{ITEM}*?=]|\[[^\[\]]++\]")
_BLANKS = re.compile(f"[ \t\n{SPLIT}]+")
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]++\]")
_ONE_PLAIN_WORD = re.compile(rf"[\w./~+{ITEM}-]+")
_PROCESS_FILE = "/dev/fd/63"
_BETWEEN_COMMANDS = re.compile(r"[\n;(){}`]|<<")
_QUOTES = re.compile(r"""['"\\]""")
_KEYWORDS = re.compile(r"^[\s&|]*+(?>(?:if|then|elif|else|while|until|do)\s++)*+|[\s&|<>]{1,9}$")
_IN_TEMPORARY_FOLDER = re.compile(
    rf"(?>(?:-[dqu]+|--directory|--suffix[= ]\S+|(?:-d?t|--tmpdir|-d?p /tmp/?)(?: [\w.-]+)?"
    rf"|(?:/tmp|{TMPDIR})/[\w.-]+)(?: |$))*+"
)
_SHOW_THEIR_WORDS = names("curl echo printf")
_FETCH_REPLIES = names("curl date http mysql psql wget")
_PLAIN_SETTING = re.compile(r"(?:\w+_)?(?:PORT|HOST|ENV|PATH|DIR|REGION|VERSION|DEBUG|LEVEL)")
_TAKE_A_DATABASE_URL = names("mongosh pg_dump pg_isready psql redis-cli")
_SHOW_VARIABLES = names("declare env export printenv set")
_PRINTS_ENVIRONMENT = re.compile(r"(?:print\((?:dict\()?|log\(|-p)(?:os\.environ|process\.env)")
_TOOL_VARIABLE = re.compile(
    r"(?i)py(?:thon|test)?3?(?:_?(?:bin|exe|cmd))?|cc|cxx|go|cargo|node|npm|java|mvn|gradle|make|pip"
)
_OWN_PROGRAMS = re.compile(r"(?:\./)?\w[\w-]*/[\w./*-]+")  # as in `for test in build/test_*; do $test; done`
_READS_A_PASSWORD = names("--password-stdin --with-token --token-stdin")
_LOGIN = re.compile(
    r"(?i)^(?:-H|--header) (?:authorization|[\w-]*(?:token|key)):|(?:^| )--[\w-]*(?:token|password)[ =]"
)
# Tools that print shell code to set themselves up.
_SET_UP = re.compile(
    r"(?:(?:py|rb|nod|go|j|pl|lua|ex|php|swift|scala|tf)env|frum|zoxide|starship|atuin) (?:virtualenv-)?init "
    r"|(?:conda|mamba|micromamba) shell[. ]|pixi shell-hook |poetry env activate |pdm venv activate "
    r"|(?:mise|rtx) (?:activate|env|hook-env) |(?:brew|devbox) shellenv |direnv (?:hook|export) "
    r"|(?:fnm|opam|go|docker-machine) env |opam config env |minikube (?:-p \S+ )?docker-env "
    r"|ssh-agent (?:-[cks] )*$|keychain --eval |dircolors |dbus-launch |luarocks path |nix print-dev-env "
    r"|aws configure export-credentials |register-python-argcomplete |fzf --(?:ba|z)sh |path_helper "
    r"|(?:kubectl|helm|gh|npm|pip3?|docker|kind|rustup|poetry|uv) (?:generate-shell-)?completions? "
)


def is_powershell(data: Mapping[str, object]) -> bool:
    """Whether an event's `shell`, or else its `tool`, says so."""
    shell = data.get("shell") or data.get("tool")
    return isinstance(shell, str) and shell.lower() in ("powershell", "pwsh")


def read(line: str, in_powershell: bool = False) -> Reading:
    """Never raises: what cannot be read is told in `unreadable`."""
    if len(line) > MAX_CHARACTERS:
        return _unread(f"it is longer than {MAX_CHARACTERS:,} characters; split it")
    return _read(line, in_powershell)


def read_field(value: object, in_powershell: bool = False) -> list[Reading]:
    """Read an event's command: a line, a list of lines, or a program and its arguments as a list."""
    if isinstance(value, str):
        return [read(value, in_powershell)]
    if not isinstance(value, (list, tuple)) or not all(isinstance(item, str) for item in value):
        return [_unread(f"it is {type(value).__name__} and not text; send the line as a string")]
    as_arguments = read(shlex.join(value))
    if any(item.startswith("-") for item in value):  # no line starts so
        return [as_arguments]
    as_lines = read("\n".join(value), in_powershell)
    return [as_lines] if value and " " in value[0] else [as_lines, as_arguments]


def _unread(why: str) -> Reading:
    return Reading(unreadable=why, hidden=why)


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
        walker.reading.hidden = walker.reading.hidden or str(why)
    if walker.reading.shows_variables:
        _send_output([each for each in walker.reading.commands if each.output == "variables"], "shown")
    return walker.reading


class _Enclosing(NamedTuple):
    """What the commands in one part of a line have in common. `Command` explains each field."""

    guessed: bool = False
    elsewhere: bool = False
    sources: Sequence[Command] = ()
    is_set_up: bool = False


class Walker:
    """Visits the parsed line in the order in which the shell would run it, and fills in a `Reading`.

    `stdin` is the text that a command is fed: None for nothing, marked where it is unknown. A method that
    walks a command returns what that prints, in the same form.
    """

    def __init__(self) -> None:
        self.effort = Effort()
        self.reading = Reading()
        self._rounds = 1
        self._enclosing = _Enclosing()
        self._moves: tuple[Command, ...] = ()
        self._filled_by: dict[str, list[Command]] = {}
        """By variable, the commands whose output it holds."""

    def cannot_read(self, why: object, *, harmless: bool = False) -> None:
        """Note the first unreadable part. Reading goes on, since deny rules still apply to the rest."""
        self.reading.unreadable = self.reading.unreadable or str(why)
        if not (harmless or self._enclosing.is_set_up):
            self.reading.hidden = self.reading.hidden or str(why)

    def walk_script(self, code: str, scope: Scope, stdin: str | None, in_powershell: bool = False) -> None:
        nodes: list[Node] = []
        unparsed = ""
        try:
            (PowerShellParser if in_powershell else Parser)(code, self.effort).script(nodes)
        except BadSyntax as mistake:
            if not self._enclosing.guessed:
                self.cannot_read(mistake, harmless=True)
                unparsed = mistake.rest
        except Unreadable as why:
            self.cannot_read(why)
        self.walk_all(nodes, scope, stdin)
        if unparsed:  # another shell may understand it, so whatever looks like a command is judged
            with self._within(guessed=True):
                for piece in _BETWEEN_COMMANDS.split(_QUOTES.sub("", unparsed)):
                    self.walk_script(_KEYWORDS.sub("", piece), scope, None)

    @contextmanager
    def _within(self, **changes: Any) -> Iterator[None]:
        outer, self._enclosing = self._enclosing, self._enclosing._replace(**changes)
        try:
            yield
        finally:
            self._enclosing = outer

    def walk_all(self, nodes: list[Node], scope: Scope, stdin: str | None) -> str:
        printed = ""
        with self.effort:
            for node in nodes:
                folders = scope.folders
                printed += self._walk(node, scope, stdin)
                scope.may_still_be_in(folders)
        return printed

    def _walk(self, node: Node, scope: Scope, stdin: str | None) -> str:
        self.effort.spend()
        match node:
            case Simple():
                return self._simple(node, scope, stdin)
            case Pipeline():
                return self._pipeline(node, scope, stdin)
            case AndOr():
                self._and_or(node, scope, stdin)
            case Compound():
                start = len(self.reading.commands)
                stdin = self._redirect(node.redirects, scope, stdin)
                with self._within(sources=self.reading.commands[start:] or self._enclosing.sources):
                    self._block(node, scope, stdin)
            case ForEach():
                self._for_each(node, scope, stdin)
            case Test():
                values = [self.text(word, scope, stdin) for word in node.words]
                return values[0] if node.prints else UNKNOWN
        return UNKNOWN

    def _pipeline(self, pipeline: Pipeline, scope: Scope, stdin: str | None) -> str:
        commands, outer = self.reading.commands, self._enclosing
        start = len(commands)
        for stage in pipeline.stages:
            earlier = commands[start:]
            self.effort.spend(len(earlier) / 50)
            self._enclosing = _Enclosing(outer.guessed, outer.elsewhere, earlier or outer.sources)
            stdin = self._walk(stage, scope.copy(), stdin)
        self._enclosing = outer
        for command in earlier:
            command.is_diverted = True
        if len(commands) > start and not _READS_A_PASSWORD.isdisjoint(commands[-1].arguments):
            _send_output(earlier, "login")
        return stdin or ""

    def _and_or(self, node: AndOr, scope: Scope, stdin: str | None) -> None:
        folders = scope.folders
        self._walk(node.first, scope, stdin)
        for branch in node.branches:
            variables = dict(scope.variables)
            for each in branch:
                self._walk(each, scope, stdin)
            scope.forget_changes_since(variables)
            scope.may_still_be_in(folders)

    def _block(self, block: Compound, scope: Scope, stdin: str | None) -> None:
        if block.kind == "subshell":
            self.walk_all(block.body, scope.copy(), stdin)
        elif block.kind == "function":
            made = {name: value for name, value in scope.variables.items() if value == TEMPORARY}
            inside = Scope(dict(made), scope.folders)
            self.walk_all(block.body, inside, UNKNOWN)
            scope.volatile.update(dict(inside.variables.items() - made.items()))
        elif block.kind == "group":
            self.walk_all(block.body, scope, stdin)
        else:
            variables = dict(scope.variables)
            self.walk_all(block.body, scope, stdin)
            scope.forget_changes_since(variables)
            if block.kind == "loop" and not variables.items() <= scope.variables.items():
                self._block(block, scope, stdin)  # a later round sees what this one set

    def _for_each(self, loop: ForEach, scope: Scope, stdin: str | None) -> None:
        start = len(self.reading.commands)
        values = self.arguments(loop.words, scope, stdin)
        sources = self.reading.commands[start:] or self._enclosing.sources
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
            with self._within(sources=sources):
                self._block(Compound("loop", loop.body), scope, stdin)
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
                        only_read, only_written = redirect.operator == "<", "<" not in redirect.operator
                        file = NamedFile(path, scope.folders, True, only_read, only_written=only_written)
                        self.reading.files.append(file)
                    fed = "" if path == "/dev/null" else UNKNOWN
            if redirect.operator[0] == "<" and redirect.descriptor in ("", "0"):
                stdin = fed
        return stdin

    def _simple(self, command: Simple, scope: Scope, stdin: str | None) -> str:
        commands, files = self.reading.commands, self.reading.files
        start = len(commands)
        words = self.arguments(command.words, scope, stdin)
        substituted = commands[start:]
        inside = self._assign(command, words, scope, stdin) if command.assignments else scope
        start = len(files)
        stdin = self._redirect(command.redirects, scope, stdin)
        written = [file.path for file in files[start:] if not file.only_read] if command.redirects else []
        if not words:
            return UNKNOWN
        start, outer = len(commands), self._enclosing
        inherited = []
        if UNKNOWN in "".join(words) or substituted:
            inherited = [name for name in _variables_in(command.words) if name not in scope.variables]
            self._follow_unknown_words(command, words, substituted, scope)
        cmdlet = None
        if (command.in_powershell or "-" in words[0]) and (both := respelled(words, stdin is not None)):
            (name, *arguments), words = both
            cmdlet = Command(name, name.lower(), arguments, stdin, scope.folders, implied=True)
            commands.append(cmdlet)
        printed = self._run(words, scope if words[0] in STATE_CHANGERS else inside, stdin, cmdlet)
        self._enclosing = outer
        if inherited and len(commands) > start:
            commands[start].inherited = inherited
        outputs = command.redirects and [each for each in command.redirects if each.operator[0] != "<"]
        if not outputs:
            return printed
        if any(each.descriptor in ("", "1") and each.operator in (">", ">>") for each in outputs):
            for each in commands[start:]:
                each.is_diverted = True
        if any(each.descriptor in ("", "1") and each.operator in (">", ">|", "&>") for each in outputs):
            for each in commands[start:]:
                each.writes_to = written
            if all(path == "/dev/null" for path in written):
                _send_output(commands[start:], "dropped")
        return UNKNOWN

    def _assign(self, command: Simple, words: list[str], scope: Scope, stdin: str | None) -> Scope:
        """Returns the scope that the command runs in."""
        lasting = not words or words[0] in DECLARATIONS
        inside = scope if lasting else scope.copy()
        for name, word in command.assignments:
            start = len(self.reading.commands)
            inside.assign(name, value := self.text(word, inside, stdin))
            self._filled_by[name] = self.reading.commands[start:]
            _send_output(self._filled_by[name], "variables")
            if not lasting:
                self.reading.files.append(NamedFile(value, scope.folders, False, unseen=True))
        return inside

    def _follow_unknown_words(
        self, command: Simple, words: list[str], substituted: list[Command], scope: Scope
    ) -> None:
        """Note where run-time values come from and go. A program such as `$PYTHON` is named in `words`."""
        for name in _unknown_variables(command.words, scope) if words[0] in _SHOW_THEIR_WORDS else ():
            filled_by = self._filled_by.get(name)
            if not (filled_by[0].name in _FETCH_REPLIES if filled_by else _PLAIN_SETTING.fullmatch(name)):
                self.reading.shows_variables = True
        _send_output(substituted, _use_of_substitutions(words))
        variables = _variables_in(command.words)
        if sources := substituted or [each for name in variables for each in self._filled_by.get(name, ())]:
            is_set_up = _is_set_up(command, words, sources)
            self._enclosing = self._enclosing._replace(sources=sources, is_set_up=is_set_up)
        tool = _variable_for_a_program(command.words[0])
        if words[0] == UNKNOWN and _TOOL_VARIABLE.fullmatch(tool):
            self.cannot_read(_UNKNOWN_PROGRAM, harmless=True)
            words[0] = "python" if tool.upper().startswith("PY") else tool.lower()
        elif words[:2] == ["env", UNKNOWN] and any(
            ".env" in word for each in sources for word in each.arguments
        ):
            self.cannot_read(_UNKNOWN_PROGRAM, harmless=True)  # `env $(cat .env) npm start`
            del words[1]

    def _run(
        self,
        words: list[str],
        scope: Scope,
        stdin: str | None,
        via: Command | None = None,
        implied: bool = False,
    ) -> str:
        text = "".join(words)
        self.effort.spend(len(words) / 4 + (len(text) + len(stdin or "")) / CHARACTERS_PER_STEP)
        if "\r" in text:  # a line saved on Windows
            words = [word[:-1] if word.endswith("\r") else word for word in words]
        program, *arguments = words
        name = program_name(program)
        guessed, elsewhere, sources, _ = self._enclosing
        if _UNCLEAR_NAME.search(name):
            if not guessed:
                is_on_disk = _OWN_PROGRAMS.fullmatch(program) or _is_looked_up(arguments, sources)
                self.cannot_read(_UNKNOWN_PROGRAM, harmless=bool(is_on_disk))
            return UNKNOWN
        command = Command(program, name, arguments, stdin, scope.folders, via, implied)
        command.guessed, command.elsewhere, command.sources = guessed, elsewhere, sources
        command.variables, command.earlier_moves = tuple(scope.variables), self._moves
        if name == "mv" or (name == "git" and "stash" in arguments and "list" not in arguments):
            self._moves = (*self._moves[-_MOST_ROUNDS:], command)
        self.reading.commands.append(command)
        if name in _SHOW_VARIABLES and all(word.startswith("-p") or name == "printenv" for word in arguments):
            self.reading.shows_variables |= name not in DECLARATIONS or bool(arguments)
        elif name.startswith(("node", "python")) and _PRINTS_ENVIRONMENT.search(text):
            self.reading.shows_variables = True
        if name in STATE_CHANGERS:
            scope.apply(name, arguments)
        if unwrap := unwrapper_for(name):
            with self.effort:
                try:
                    for step in unwrap(command):
                        self._follow(step, command, scope)
                except TooLarge:
                    raise
                except Unreadable as why:  # `cat a.py | python` hides no more than `python a.py`
                    is_a_file = [(each.name, each.stdin) for each in command.sources] == [("cat", None)]
                    self.cannot_read(why, harmless=is_a_file and stdin == UNKNOWN)
        return _printed_by(name, arguments, scope, stdin) if name in _PRINTERS else UNKNOWN

    def _follow(self, step: Step, wrapper: Command, scope: Scope) -> None:
        self.effort.spend_on_text(sum(map(len, step.words)) + len(wrapper.handed_on))
        outer, elsewhere = self._enclosing, wrapper.elsewhere or wrapper.name in REMOTE_WRAPPERS
        guessed = step.guessed or wrapper.guessed
        self._enclosing = _Enclosing(guessed, elsewhere, outer.sources, outer.is_set_up)
        if isinstance(step, Eval):
            wrapper.handed_on |= set(() if step.guessed else step.words)
            self._follow_script(step, wrapper, scope)
        elif step.words:
            self._follow_launch(step, wrapper, scope)
        self._enclosing = outer

    def _follow_launch(self, launch: Launch, wrapper: Command, scope: Scope) -> None:
        if wrapper.name not in ("builtin", "command"):
            scope = scope.copy()
        if launch.folder:
            scope.enter(launch.folder)
        stdin = wrapper.stdin if launch.keeps_stdin else None
        gaps = self.reading.unreadable, self.reading.hidden
        self._run(launch.words, scope, stdin, wrapper, launch.implied or wrapper.implied)
        if launch.implied:
            self.reading.unreadable, self.reading.hidden = gaps
        elif not launch.guessed:
            wrapper.handed_on |= set(launch.words)

    def _follow_script(self, script: Eval, wrapper: Command, scope: Scope) -> None:
        code = " ".join(script.words)
        if UNKNOWN in code and not self._enclosing.guessed:
            self.cannot_read(
                f"`{wrapper.name}` is given code that is known only at run time; write the code out, "
                "in single quotes if it uses variables",
                harmless=True,  # if the unknown part stands for a program, that is a gap of its own
            )
        if wrapper.name != "eval":
            scope = Scope({} if wrapper.name != "trap" else dict(scope.variables), scope.folders)
            scope.set_arguments(script.arguments)
        if script.folder:
            scope.enter(script.folder)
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
        fields = expand_braces(text, self.effort) if has_braces else [text]
        if SPLIT in text:
            self.effort.spend(text.count(SPLIT) * len(fields))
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
                value = scope.value(part.variable)
                if not _ONE_PLAIN_WORD.fullmatch(value):
                    value = UNKNOWN
        self.effort.spend(0.25 + len(value) / CHARACTERS_PER_STEP)
        return value


def _send_output(commands: Sequence[Command], to: Output) -> None:
    for command in commands:
        command.output = to


def _use_of_substitutions(words: list[str]) -> Output:
    if words[0] in (*DECLARATIONS, "env", "eval", "source", ".", *_TAKE_A_DATABASE_URL):
        return "variables"
    unknown = [f"{before} {word}" for before, word in pairwise(words) if UNKNOWN in word]
    is_login = unknown and words[0] not in ("echo", "printf") and all(map(_LOGIN.search, unknown))
    return "login" if is_login else "shown"


def _is_looked_up(arguments: list[str], sources: Sequence[Command]) -> bool:
    """Whether the program is a file of the project's, as in `$(ls target/deps/shop-* | head -1) --list`."""
    if not sources or UNKNOWN in "".join(arguments) or sources[0].name not in ("find", "ls"):
        return False
    folders = sources[0].sorted.operands[:1]
    is_in_the_project = all(word[:1].isalnum() or word.startswith("./") for word in folders)
    return is_in_the_project and all(each.name in ("grep", "head", "sort", "tail") for each in sources[1:])


def _is_set_up(command: Simple, words: list[str], sources: Sequence[Command]) -> bool:
    """Whether all that it runs is what one well-known tool prints, as in `eval "$(pyenv init -)"`."""
    if words[0] not in ("eval", "source", ".") or len(words) != 2:
        return False
    if all(each.name in ("cat", "grep", "sed") for each in sources):  # `source <(grep -v '^#' .env)`
        reads_settings = any(word.endswith(".env") for word in sources[0].arguments)
        return reads_settings and words[1] in (UNKNOWN, _PROCESS_FILE)
    if len(sources) != 1:
        return False
    parts = [part for part in parts_of(command.words[-1]) if part != Text("", quoted=True)]
    [source] = sources
    return (
        len(parts) == 1
        and isinstance(parts[0], (Substitution, ProcessFile))
        and [type(node) for node in parts[0].body] == [Simple]
        and _SET_UP.match(" ".join([source.name, *source.arguments, ""])) is not None
    )


def _unknown_variables(words: list[Word], scope: Scope) -> list[str]:
    """The variables that the line may have loaded from a file. For curl, only those that it posts."""
    if words[0] == "curl":
        words = [word for before, word in pairwise(words) if before in ("-d", "--data", "-F")]
    return [name for name in _variables_in(words) if name.isidentifier() and scope.value(name) == UNKNOWN]


def _variable_for_a_program(word: Word) -> str:
    """Nothing for `${CC:-rm}`, which may well be another program than its name says."""
    if any(isinstance(part, Computed) and not part.defaults_to_a_tool for part in parts_of(word)):
        return ""
    return "".join(_variables_in([word]))


def _variables_in(words: list[Word]) -> Iterator[str]:
    for part in (part for word in words for part in parts_of(word)):
        if isinstance(part, (Variable, Computed)):
            yield part.name if isinstance(part, Variable) else part.variable


def _printed_by(program: str, arguments: Sequence[str], scope: Scope, stdin: str | None) -> str:
    """The output of one of `_PRINTERS`. Whatever is in doubt is marked unknown."""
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
        case "mktemp", words if _IN_TEMPORARY_FOLDER.fullmatch(" ".join(words)):
            return TEMPORARY
        case (
            ("which", [name])
            | ("command", ["-v", name])
            | ("asdf" | "mise" | "pyenv" | "rbenv", ["which", name])
        ):
            return f"{UNKNOWN}/bin/{name}"
    return UNKNOWN


def _as_printed(words: Sequence[str]) -> str:
    """Shells differ on what a backslash prints."""
    return " ".join(UNKNOWN if isinstance(word, Wildcard) else word.replace("\\", UNKNOWN) for word in words)
