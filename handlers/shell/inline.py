"""Finds the plain deletes, shell-outs, reads and writes in inline Python, Node, Perl and Ruby.

The code is not parsed. It is cut into tokens, so that strings and comments are told from calls, and an
argument counts only if it is made of literals: `"a"`, `f"{home}/a"`, `Path("a") / "b"`, `glob("*.a")`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import chain, islice, product, takewhile
from typing import NamedTuple

from hookbus.handlers.shell.commands import Eval, Launch, Step
from hookbus.handlers.shell.syntax import MAX_DEPTH, Effort
from hookbus.handlers.shell.words import UNKNOWN, has_unknown, join_path, names

# By language, what each call does. One with a dot counts only after that name.
_CALLS = {
    "python": {
        "delete tree": "rmtree remove_tree",
        "delete": "os.remove unlink",
        "run": "system popen Popen run call check_call check_output getoutput getstatusoutput",
        "open": ".open io.open read_text read_bytes shutil.copy shutil.copy2 shutil.copyfile",
        "write": "write_text write_bytes",
        "request": "requests.delete httpx.delete",
        "enter": "chdir",
    },
    "node": {
        "delete tree": "rimraf rimrafSync rimraf.sync removeSync fs.remove fs-extra.remove Deno.remove "
        "emptyDir emptyDirSync",
        "delete": "rm rmSync rmdirSync rmdir unlink unlinkSync",
        "run": "exec execSync execFile execFileSync spawn spawnSync",
        "open": "readFile readFileSync copyFile copyFileSync",
        "write": "writeFile writeFileSync appendFile appendFileSync",
        "request": "axios.delete",
        "enter": "chdir",
    },
    "perl": {
        "delete tree": "rmtree remove_tree",
        "delete": "unlink",
        "run": "system exec",
        "enter": "chdir",
    },
    "ruby": {
        "delete tree": "rm_r rm_rf rmtree remove_dir remove_entry remove_entry_secure",
        "delete": "rm rm_f unlink File.delete FileUtils.remove",
        "run": "system exec spawn popen popen3 capture2 capture2e capture3",
        "write": "File.write",
        "open": "File.read File.readlines File.foreach FileUtils.cp",
        "enter": "chdir",
    },
}
_ACTS = {
    language: {call: act for act, calls in acts.items() for call in calls.split()}
    for language, acts in _CALLS.items()
}
_WORTH_READING = re.compile(
    r"rm|rimraf|copy|cp|foreach|write|append|remove|unlink|delete|empty|system|subprocess|open|exec|spawn|capture|read|[q%]x|`"
)
# A string that is not closed ends with the code or, if it is of the short kind, with its line.
_STRING = (
    r"""(?P<prefix>[rRbBfF]{0,2})(?P<quote>(?P<long>%s)|['"])"""
    r"(?P<text>(?>\\.|(?!(?P=quote))(?(long)[^\\]|[^\\\n]))*+)(?P=quote)?"
)
_QUOTE_LIKE = r"|(?P<operator>%s)(?P<quoted>\([^()]*+\)|\{[^{}]*+\}|\[[^\[\]]*+\]|/[^/]*+/)"
_REST = r"|(?P<name>[$@]?\w++)|(?P<mark>::|=>|[=!<>]=+|[^ \t\r])"
_TOKENS = {
    "python": re.compile(r"#[^\n]*+|" + _STRING % "'''|\"\"\"" + _REST, re.DOTALL),
    "node": re.compile(r"//[^\n]*+|/\*.*?(?:\*/|\Z)|" + _STRING % "`" + _REST, re.DOTALL),
    "perl": re.compile(
        r"(?<!\$)#[^\n]*+|"
        + _STRING % "['\"`]"
        + _QUOTE_LIKE % "q[qwx]?"
        + r"|<(?P<glob>[\w./~*-]++)>"
        + _REST,
        re.DOTALL,
    ),
    "ruby": re.compile(r"#[^\n]*+|" + _STRING % "['\"`]" + _QUOTE_LIKE % "%[qQwx]" + _REST, re.DOTALL),
}
_INTERPOLATION = {
    "python": re.compile(r"\{([^{}]*+)\}"),
    "node": re.compile(r"\$\{([^{}]*+)\}"),
    "perl": re.compile(r"(\$\w++(?:\{\w++\})?)"),
    "ruby": re.compile(r"#\{([^{}]*+)\}"),
}
_HOME = re.compile(r"""(?:os\.environ|\$?ENV|process\.env)\W{1,2}HOME\W{0,2}|Dir\.home""")
_PLACES = {"home": "~", "homedir": "~", "HOME": "~", "getcwd": ".", "cwd": ".", "pwd": "."}
_PLACES |= {"gettempdir": "/tmp", "tmpdir": "/tmp"}
_PICKS_BY_NAME = re.compile(
    r"(?i)(?:end|start)s?_?with|suffix|match|include|\.test\(|=~|\bif\b.{0,80}(?: in |[=!]=)"
)
_LOOPS = names("each forEach map")
_JOINERS = names(
    "Path Pathname abspath expand_path expanduser glob iglob join joinpath new normpath realpath resolve str"
)
_MOST_VALUES = 50


class _Token(NamedTuple):
    kind: str
    """`name`, `text`, `command` for backticks, `mark`, or the bracket that opens a group."""
    text: str = ""
    inside: tuple[_Token, ...] = ()
    interpolated: tuple[str, ...] = ()
    """The expression that each unknown part of the text stands for."""


_Tokens = tuple[_Token, ...]
_DOTS = (_Token("mark", "."), _Token("mark", "::"))
_FOR = _Token("name", "for")


def steps_in(code: str, language: str) -> Iterator[Step]:
    if language in _CALLS and _WORTH_READING.search(code):
        yield from _Code(language, code).steps(_grouped(code, language))


def _grouped(code: str, language: str) -> _Tokens:
    """The tokens, with what stands in brackets as one."""
    groups: list[list[_Token]] = [[]]
    openers: list[str] = []
    for found in _TOKENS[language].finditer(code):
        if found["quote"]:
            groups[-1].append(_string(found, language))
        elif found.lastgroup == "quoted":
            groups[-1].append(_quote_like(found["operator"], found["quoted"][1:-1], language))
        elif found.lastgroup == "glob":
            groups[-1].append(_Token("text", found["glob"]))
        elif found["name"]:
            groups[-1].append(_Token("name", found["name"]))
        elif (mark := found["mark"]) in ("(", "[", "{") and len(openers) < MAX_DEPTH:
            groups.append([])
            openers.append(mark)
        elif mark in (")", "]", "}") and openers:
            inside = tuple(groups.pop())
            groups[-1].append(_Token(openers.pop(), "", inside))
        elif mark:
            groups[-1].append(_Token("mark", mark))
    return tuple(token for group in groups for token in group)


def _string(found: re.Match[str], language: str) -> _Token:
    quote, prefix = found["quote"], found["prefix"].lower()
    text = found["text"]
    if "r" not in prefix:
        text = re.sub(r"""\\([\\'"n])""", lambda escape: escape[1].replace("n", "\n"), text)
    kind = "command" if quote == "`" and language != "node" else "text"
    interpolates = {"python": "f" in prefix, "node": quote == "`"}.get(language, quote != "'")
    return _template(kind, text, language) if interpolates else _Token(kind, text)


def _quote_like(operator: str, text: str, language: str) -> _Token:
    """Perl's `qw(a b)` and `qx(a)`, and Ruby's `%w[a b]` and `%x(a)`."""
    if operator.endswith("w"):
        words = ((_Token("text", word), _Token("mark", ",")) for word in text.split())
        return _Token("[", inside=tuple(chain.from_iterable(words)))
    return _template("command" if operator.endswith("x") else "text", text, language)


def _template(kind: str, text: str, language: str) -> _Token:
    pieces = _INTERPOLATION[language].split(text)
    return _Token(kind, UNKNOWN.join(pieces[::2]), interpolated=tuple(pieces[1::2]))


def _loop_first(tokens: _Tokens) -> _Tokens:
    """A comprehension names its variable after using it."""
    at = tokens.index(_FOR) if _FOR in tokens else 0
    return (*tokens[at:], _Token("mark", ";"), *tokens[:at]) if at else tokens


def _split(tokens: _Tokens, *marks: str) -> list[_Tokens]:
    pieces: list[list[_Token]] = [[]]
    for token in tokens:
        if token.kind == "mark" and token.text in marks:
            pieces.append([])
        elif token != _Token("mark", "\n"):
            pieces[-1].append(token)
    return [tuple(piece) for piece in pieces if piece]


def _up_to_the_end(tokens: _Tokens, start: int) -> _Tokens:
    """The tokens from `start` to the end of the statement."""
    ends = ("\n", ";", ":", "or", "if", "unless", "for", "and")
    following = (tokens[at] for at in range(start, min(start + 99, len(tokens))))
    return tuple(takewhile(lambda each: each.kind == "text" or each.text not in ends, following))


def _combined(choices: list[list[str]], between: str) -> list[str]:
    return [between.join(each)[:4096] for each in islice(product(*choices), _MOST_VALUES)]


class _Code:
    """Goes through the code from top to bottom, and takes no notice of its branches."""

    def __init__(self, language: str, code: str) -> None:
        self._language, self._acts = language, dict(_ACTS[language])
        self._starts_processes = "subprocess" in code
        # What a folder's listing stands for. Which names a condition picks from it is not followed.
        self._listed = UNKNOWN if _PICKS_BY_NAME.search(code) else "*"
        self._variables: dict[str, list[str]] = {}
        self._folder = ""
        self._effort = Effort()

    def steps(self, tokens: _Tokens) -> Iterator[Step]:
        acts = self._acts
        for at, token in enumerate(tokens):
            if token.kind == "command":
                yield Eval(self._filled(token)[:1], folder=self._folder, guessed=True)
            elif token.inside:
                inside = _loop_first(token.inside) if self._language == "python" else token.inside
                yield from self.steps(inside)
            elif token.kind == "name":
                owner, following = _owner(tokens, at), tokens[at + 1][:2] if at + 1 < len(tokens) else None
                if following == ("name", "as") and token.text in acts:
                    acts |= {alias.text: acts[token.text] for alias in tokens[at + 2 : at + 3]}
                elif owner and token.text in _LOOPS:
                    self._name_the_item(tokens, at)
                elif following in (("mark", "="), ("name", "in"), ("name", "of"), ("name", "as")):
                    self._variables[_assigned(tokens, at)] = self._value(_up_to_the_end(tokens, at + 2))
                elif at and tokens[at - 1] == _Token("name", "as"):
                    self._variables.pop(token.text, None)
                elif token.text in ("run", "call") and not self._starts_processes:
                    continue
                elif act := acts.get(f"{owner}.{token.text}") or acts.get(token.text):
                    yield from self._call(act, tokens, at)

    def _name_the_item(self, tokens: _Tokens, at: int) -> None:
        """The `f` of `.forEach(f => …)`, `.each { |f| … }` and `.each do |f|`."""
        block = tokens[at + 1 : at + 4]
        for _ in range(2):
            block = block[0].inside if block and block[0].inside else block
        if item := next((each.text for each in block if each.kind == "name" and each.text != "do"), None):
            self._variables[item] = self._value(_receiver(tokens, at - 1))

    def _filled(self, token: _Token) -> list[str]:
        self._effort.spend(len(token.interpolated))
        first, *pieces = token.text.split(UNKNOWN)
        if not pieces or len(pieces) != len(token.interpolated):  # the shell has put in unknown parts too
            return [token.text]
        choices = [[first]]
        for expression, piece in zip(token.interpolated, pieces, strict=True):
            values = ["~"] if _HOME.fullmatch(expression) else self._variables.get(expression, [UNKNOWN])
            choices += [values, [piece]]
        return _combined(choices, "")

    def _call(self, act: str, tokens: _Tokens, at: int) -> Iterator[Step]:
        if at + 1 < len(tokens) and tokens[at + 1].kind == "(":
            given = tokens[at + 1].inside
        elif self._language in ("perl", "ruby"):
            given = _up_to_the_end(tokens, at + 1)
        else:
            return
        arguments = _split(given, ",")
        if arguments and _is_named(arguments[0]) and arguments[0][0].text in ("path", "args", "url"):
            arguments[0] = arguments[0][2:] or arguments[0]
        options = [token for each in arguments for token in (each[0].inside if each[0].kind == "{" else each)]
        values = [self._value(each) for each in arguments if each[0].kind != "{" and not _is_named(each)]
        is_a_method = at > 1 and tokens[at - 1] in _DOTS
        if is_a_method and (not values or tokens[at].text.startswith("write_")):  # `Path("a").unlink()`
            values = [self._value(_receiver(tokens, at - 1))]
        if not values:
            return
        if act == "enter":
            self._folder = join_path(self._folder, values[0][0])
        elif act == "run":
            yield self._run(values, options)
        elif act == "request":
            yield Launch(["curl", "-X", "DELETE", *values[0]], keeps_stdin=False, guessed=True)
        else:
            takes_several = self._language in ("perl", "ruby") and act.startswith("delete")
            paths = [path for each in values[: None if takes_several else 1] for path in each]
            if act == "write":
                program = ["tee"]
            elif act == "open":
                mode = "".join(*values[1:2] or [[]])
                program = ["tee" if re.fullmatch(r"[wax][bt+]*|r[bt]?\+b?", mode) else "cat"]
            else:
                is_tree = act == "delete tree" or _Token("name", "recursive") in options
                program = ["rm", "-rf" if is_tree else "-f"]
            if paths := [path for path in paths if path and not has_unknown(path)]:
                yield Launch([*program, "--", *paths], self._folder, keeps_stdin=False, guessed=True)

    def _run(self, values: list[list[str]], options: list[_Token]) -> Step:
        folder = self._folder
        for at, token in enumerate(options):
            if token.kind == "name" and token.text in ("cwd", "chdir"):
                given = _split(tuple(options[at + 2 : at + 3]), ",")
                folder = join_path(folder, self._value(given[0])[0] if given else UNKNOWN)
        words = [word for each in values for word in each]
        if len(words) == 1 or " " in words[0]:
            return Eval(["\n".join(values[0])], keeps_stdin=False, folder=folder, guessed=True)
        return Launch(words, folder, keeps_stdin=False, guessed=True)

    def _value(self, tokens: _Tokens) -> list[str]:
        """What an expression may be: several texts for a list, and marked where it is unknown."""
        self._effort.spend(len(tokens) / 10)
        for mark, between in (("+", ""), ("." if self._language == "perl" else "+", ""), ("/", "/")):
            if len(pieces := _split(tokens, mark)) > 1:
                return _combined([self._value(piece) for piece in pieces], between)
        value: list[str] | None = None
        for link in _split(tokens, ".", "::"):
            value = self._link(link, value)
        return value or [UNKNOWN]

    def _link(self, link: _Tokens, before: list[str] | None) -> list[str] | None:
        """One part of a dotted chain, given the value so far. None stands for a module, such as `os.path`."""
        first, *rest = link
        if first.kind in ("[", "(") and not rest:
            return [value for each in _split(first.inside, ",") for value in self._value(each)][:_MOST_VALUES]
        if first.kind == "text" and not rest:
            return self._filled(first)
        if first.kind != "name":
            return [UNKNOWN]
        if first.text == "require":
            return None
        if first.text in _PLACES and first.text not in self._variables:
            return [_PLACES[first.text]]
        if first.text in ("iterdir", "children"):  # these give whole paths
            return _combined([before or ["."], [self._listed]], "/")
        if first.text in ("listdir", "readdirSync"):
            return [self._listed]
        if not rest:
            return self._variables.get(first.text) if before is None else [UNKNOWN]
        given = rest[0].inside or tuple(rest[:1] if rest[0].kind == "text" else ())
        if [token.text for token in given] == ["HOME"]:
            return ["~"]
        if first.text in ("split", "sorted", "list") and len(rest) == 1:
            return before or self._value(given)
        parts = [self._value(each) for each in _split(given, ",") if not _is_named(each)]
        if first.text == "rglob":
            parts.insert(0, ["**"])
        elif first.text not in _JOINERS and (first.text, rest[0].kind) != ("Dir", "["):
            return [UNKNOWN]
        return _combined([before, *parts] if before else parts, "/")


def _is_named(argument: _Tokens) -> bool:
    """`check=True`, `force: true`."""
    return len(argument) > 1 and argument[1].kind == "mark" and argument[1].text in ("=", ":", "=>")


def _assigned(tokens: _Tokens, at: int) -> str:
    """The name before `=`, or the `target` of `target: Path =`."""
    follows_a_colon = at > 1 and tokens[at - 1] == _Token("mark", ":")
    is_a_type = follows_a_colon and tokens[at].text in ("Path", "str", "string")
    return tokens[at - 2 if is_a_type else at].text


def _owner(tokens: _Tokens, at: int) -> str:
    """What stands before the dot: `fs` in both `fs.rm` and `require("fs").rm`."""
    if at < 2 or tokens[at - 1] not in _DOTS:
        return ""
    before = tokens[at - 2]
    return before.text or (len(before.inside) == 1 and before.inside[0].text) or "()"


def _receiver(tokens: _Tokens, dot: int) -> _Tokens:
    """The chain of names and calls that ends at a dot."""
    start = dot
    while start > max(0, dot - 20) and (
        tokens[start - 1].kind in ("name", "(", "[") or tokens[start - 1] in _DOTS
    ):
        if tokens[start - 1].kind == tokens[start].kind == "name":
            break
        start -= 1
    return tokens[start:dot]
