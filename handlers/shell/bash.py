"""Parses bash: commands, then redirections, then words with their quotes and expansions.

Whatever it does not know is an error, never a guess: a misread line would be a silent allow.
"""

from __future__ import annotations

import codecs
import re
from typing import NamedTuple, Self

from hookbus.handlers.shell.syntax import (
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
    Variable,
    Word,
    parts_of,
)

_END = r"(?=[ \t\n;&|<>()]|\\\n[ \t]|\Z)"
_OPENER = re.compile(rf"\(|(?:if|while|until|for|select|case|function|\{{|\[\[){_END}")
_CLOSER = re.compile(rf"\Z|\)|;;|;&|(?:then|elif|else|fi|do|done|esac|\}}){_END}")
_KEYWORD = re.compile(rf"(?:[a-z]+|[{{}}]|\]\]){_END}")
_PREFIX = re.compile(rf"!{_END}|time(?:[ \t]+-p)?[ \t]+(?!-)|coproc(?:[ \t]+\w+(?=[ \t]+[{{(]))?{_END}")
_SEPARATOR = re.compile(r";(?![;&])|&")
_PIPE = re.compile(r"\|(?!\|)&?")
_AND_OR = re.compile(r"&&|\|\|")
_CASE_END = re.compile(r";;&?|;&")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)(\[(?>[^\[\]\n]|\[[^\[\]\n]*+\])*+\])?(\+?)=", re.ASCII)
_EMPTY_PARENTHESES = re.compile(r"\([ \t]*\)")
_TEST_OPERATOR = re.compile(r"[()|&]#*|[<>](?!\()")  # in a pattern such as `(#|x)`, `#` starts no comment
DECLARATIONS = ("declare", "export", "local", "readonly", "typeset")

_BLANKS = re.compile(r"(?>[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"((?:\d++|\{\w++\})(?!&)|)(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>?|[<>](?!\())")
_LINE = re.compile(r"([^\n]*+)\n?")
_CONTINUED_LINE = re.compile(r"((?>[^\n\\]++|\\.?)*+)\n?", re.DOTALL)
_ESCAPE = re.compile(r"\\\n|(\\.)")

_PLAIN_WORD = re.compile(r"""[^ \t\n;&|<>()'"\\$`*?\[{]++(?=[ \t\n;&|)]|\Z)""")
_PLAIN_WORDS = re.compile(rf"(?: (?!#){_PLAIN_WORD.pattern}){{1,100}}")
_PLAIN_LINE = re.compile(r"[\w./][\w./-]*+(?: [\w./:,=+-]++){0,100}", re.ASCII)
_KEYWORD_FIRST = re.compile(
    "|".join([_OPENER.pattern, _CLOSER.pattern, _PREFIX.pattern, *(rf"{each}\b" for each in DECLARATIONS)])
)
_UNQUOTED = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_IN_DOUBLE_QUOTES = re.compile(r"""(?>[^"\\$`]++|\\[^"\\$`\n])++""")
_IN_HEREDOC = re.compile(r"(?>[^\\$`]++|\\[^\\$`\n])++")
_IN_BRACKETS = re.compile(r"""[^(){}\[\]<>'"\\$`]+""")
_PARAMETER = re.compile(r"([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+|[@*])(?:(?<=TMPDIR):?-/tmp/?)?\}", re.ASCII)
_WITH_DEFAULT = re.compile(
    r"(\w++):?[-?=]((?:python[\d.]*|cc|gcc|clang|[cg]\+\+|go|cargo|node|java|make)\})?"
)
_BACKTICKS = re.compile(r"`((?>[^`\\]++|\\.)*+)`", re.DOTALL)
_ANSI_QUOTES = re.compile(r"'((?>[^'\\]++|\\.)*+)'", re.DOTALL)
_ANSI_ESCAPE = re.compile(
    r"""\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|[abfnrtv\\'"])"""
)


class _Heredoc(NamedTuple):
    redirect: Redirect
    delimiter: str
    quoted: bool


class Parser:
    """A position in a text, and a method for each part of the grammar that can start there."""

    def __init__(self, text: str, effort: Effort) -> None:
        effort.spend_on_text(len(text))
        self.text, self.at, self.effort = text, 0, effort
        self.awaited_heredocs: list[_Heredoc] = []
        self.in_substitution = False
        self._sound_until = 0

    # Commands

    def script(self, into: list[Node] | None = None) -> list[Node]:
        """The whole text. `into` keeps the commands that come before a mistake, which bash would run."""
        if _PLAIN_LINE.fullmatch(self.text) and not _KEYWORD_FIRST.match(self.text):  # as half of all are
            nodes = [] if into is None else into
            nodes.append(Simple([], list(self.text.split(" ")), []))
            return nodes
        try:
            nodes = self._statements(into)
            if self.at < len(self.text):
                raise self.error("a command")
            self.read_heredocs()
        except BadSyntax as mistake:
            mistake.rest = self.text[self._sound_until :]
            raise
        return nodes

    def substitution(self) -> list[Node]:
        outer = self.awaited_heredocs, self.in_substitution
        self.awaited_heredocs, self.in_substitution = [], True
        nodes = self._statements()
        if self.awaited_heredocs or not self.take(")"):
            raise self.error("`)`")
        self.awaited_heredocs, self.in_substitution = outer
        return nodes

    def _statements(self, into: list[Node] | None = None) -> list[Node]:
        nodes = [] if into is None else into
        with self.effort:
            self.skip_lines()
            while not _CLOSER.match(self.text, self.at):
                if into is not None and not self.awaited_heredocs:
                    self._sound_until = self.at
                nodes.append(self._and_or())
                if separator := self.match(_SEPARATOR):
                    if separator[0] == "&":
                        nodes[-1] = Compound("subshell", [nodes[-1]])
                elif self.peek() != "\n":
                    break
                self.skip_lines()
        return nodes

    def _body(self, closer: str) -> list[Node]:
        nodes = self._statements()
        if not nodes:
            raise self.error("a command")
        self._expect(closer)
        return nodes

    def _keyword(self, keyword: str) -> bool:
        self.peek()
        found = _KEYWORD.match(self.text, self.at)
        return found is not None and found[0] == keyword and self.take(keyword)

    def _expect(self, token: str) -> None:
        if not (self.take(token) if token == ")" else self._keyword(token)):
            raise self.error(f"`{token}`")

    def _required_word(self) -> Word:
        self.peek()
        if not (word := self.word()):
            raise self.error("a word")
        return word

    def _and_or(self) -> Node:
        first = self._pipeline()
        branches: list[list[Node]] = [[]]
        while operator := self.match(_AND_OR):
            self.skip_lines()
            if operator[0] == "&&":
                branches[-1].append(self._pipeline())
            else:
                branches += [[self._pipeline()], []]
        return AndOr(first, branches) if any(branches) else first

    def _pipeline(self) -> Node:
        stages = [self._command()]
        while self.match(_PIPE):
            self.skip_lines()
            stages.append(self._command())
        return Pipeline(stages) if len(stages) > 1 else stages[0]

    def _command(self) -> Node:
        if self.peek().isalpha() and not _KEYWORD_FIRST.match(self.text, self.at):
            return self._simple()
        while self.peek() and self.match(_PREFIX):
            self.effort.spend()
        if arithmetic := self.arithmetic():
            block = Compound("group", [Test([[arithmetic]])])
        elif opener := self.match(_OPENER):
            block = self._compound(opener[0])
        elif _CLOSER.match(self.text, self.at):
            raise self.error("a command")
        else:
            return self._simple()
        while self.peek() and (redirect := self.redirect()):
            block.redirects.append(redirect)
        return block

    def _simple(self) -> Node:
        command = Simple([], [], [])
        words = command.words
        while (character := self.peek()) not in "\n;|)":
            if character in "<>&{0123456789" and (redirect := self.redirect()):
                command.redirects.append(redirect)
            elif (not words or words[0] in DECLARATIONS) and (name := self.match(_ASSIGNMENT)):
                command.assignments.append((name[1], self._assigned_value(name)))
            elif word := self.word():
                words.append(word)
                if words[0] not in DECLARATIONS:
                    words += self.plain_words()
            elif len(words) == 1 and self.match(_EMPTY_PARENTHESES):
                return self._function_body()
            else:
                break
        if not (words or command.assignments or command.redirects):
            raise self.error("a command")
        return command

    def _assigned_value(self, name: re.Match[str]) -> Word:
        parts: list[Part] = []
        if self.take("("):
            with self.effort:
                self.skip_lines()
                while not self.take(")"):
                    parts += parts_of(self._required_word())
                    self.skip_lines()
            return [Computed(parts + self.inner(name[2] or "").expanding_text())]
        value = self.word()
        if name[2]:
            return [Computed(self.inner(name[2]).expanding_text() + parts_of(value))]
        return [Variable(name[1], quoted=True), *parts_of(value)] if name[3] else value

    def _compound(self, opener: str) -> Compound:
        self.effort.spend()
        match opener:
            case "(":
                return Compound("subshell", self._body(")"))
            case "{":
                return Compound("group", self._body("}"))
            case "while" | "until":
                return Compound("loop", self._body("do") + self._body("done"))
            case "for" | "select":
                return self._for()
            case "if":
                return self._if()
            case "case":
                return self._case()
            case "[[":
                return self._test()
        self._required_word()  # `function NAME`
        self.peek()
        self.match(_EMPTY_PARENTHESES)
        return self._function_body()

    def _function_body(self) -> Compound:
        self.skip_lines()
        if not _OPENER.match(self.text, self.at):
            raise self.error("`{`")
        with self.effort:
            return Compound("function", [self._command()])

    def _if(self) -> Compound:
        branches: list[Node] = []
        while not branches or self._keyword("elif"):
            branches.append(Compound("maybe", self._body("then") + self._statements()))
        if self._keyword("else"):
            branches.append(Compound("maybe", self._statements()))
        self._expect("fi")
        return Compound("group", branches)

    def _for(self) -> Compound:
        self.peek()
        if arithmetic := self.arithmetic():
            return Compound("loop", [Test([[arithmetic]]), *self._loop_body()])
        name = self._required_word()
        self.skip_lines()
        words: list[Word] = [[Variable("@", quoted=True)]]
        if self._keyword("in"):
            words = []
            while self.peek() not in "\n;":
                words.append(self._required_word())
        if not isinstance(name, str):
            raise self.error("a variable's name")
        return Compound("maybe", [ForEach(name, words, self._loop_body())])

    def _loop_body(self) -> list[Node]:
        self.peek()
        self.take(";")
        self.skip_lines()
        if self._keyword("{"):
            return self._body("}")
        self._expect("do")
        return self._body("done")

    def _case(self) -> Compound:
        test = Test([self._required_word()])
        nodes: list[Node] = [test]
        self.skip_lines()
        self._expect("in")
        self.skip_lines()
        while not self._keyword("esac"):
            self.take("(")
            test.words.append(self._required_word())
            while self.peek() and self.take("|"):
                test.words.append(self._required_word())
            self._expect(")")
            nodes.append(Compound("maybe", self._statements()))
            self.match(_CASE_END)
            self.skip_lines()
        return Compound("group", nodes)

    def _test(self) -> Compound:
        words: list[Word] = []
        self.skip_lines()
        while not self._keyword("]]"):
            self.effort.spend()
            if not self.match(_TEST_OPERATOR):
                words.append(self._required_word())
            self.skip_lines()
        return Compound("group", [Test(words)])

    # Redirections, and the heredoc bodies that follow at the end of their line

    def peek(self) -> str:
        """Pass over blanks and a comment, and return the next character. Empty at the end."""
        character = self.text[self.at : self.at + 1]
        if character in " \t\\#":
            self.match(_BLANKS)
            return self.text[self.at : self.at + 1]
        return character

    def skip_lines(self) -> None:
        """Pass over line ends too, and the bodies of the heredocs that were opened before them."""
        while self.peek() == "\n":
            self.at += 1
            self.effort.spend(0.25)
            self.read_heredocs()

    def redirect(self) -> Redirect | None:
        if not (operator := self.match(_OPERATOR)):
            return None
        self.peek()
        start = self.at
        if not (target := self.word()):
            raise self.error(f"a word after `{operator[2]}`")
        if operator[2] not in ("<<", "<<-"):
            return Redirect(operator[1], operator[2], target)
        pieces = [part.text for part in parts_of(target) if isinstance(part, Text)]
        if len(pieces) < len(parts_of(target)):
            raise self.error("a plain word as the heredoc's delimiter")
        delimiter = "".join(pieces)
        redirect = Redirect(operator[1], operator[2], "")
        quoted = delimiter != self.text[start : self.at].replace("\\\n", "")
        self.awaited_heredocs.append(_Heredoc(redirect, delimiter, quoted))
        return redirect

    def read_heredocs(self) -> None:
        awaited, self.awaited_heredocs = self.awaited_heredocs, []
        for heredoc in awaited:
            body = self._heredoc_body(heredoc)
            heredoc.redirect.target = body if heredoc.quoted else self.inner(body).expanding_text()

    def _heredoc_body(self, heredoc: _Heredoc) -> str:
        lines: list[str] = []
        delimiter = heredoc.delimiter
        is_usual = heredoc.quoted and heredoc.redirect.operator == "<<" and not self.in_substitution
        if is_usual and (end := self.text.find(f"\n{delimiter}", self.at - 1)) >= self.at:
            # Up to the first line that may end it, there is nothing to look at.
            lines, self.at = [self.text[self.at : end + 1]], end + 1
        while self.at < len(self.text) and (
            found := self.match(_LINE if heredoc.quoted else _CONTINUED_LINE)
        ):
            self.effort.spend(0.25)
            line = found[1]
            if "\n" in line:
                self.effort.spend(line.count("\\") / 2)
                line = _ESCAPE.sub(r"\1", line)
            if heredoc.redirect.operator == "<<-":
                line = line.lstrip("\t")
            if line == delimiter:
                return "".join(lines)
            if self.in_substitution and line.startswith(delimiter) and ")" in line[len(delimiter) :]:
                self.at = found.end(1) - len(line) + len(delimiter)  # bash takes `EOF)` as the end of both
                return "".join(lines)
            lines.append(line + "\n")
        raise self.error("the line that ends the heredoc")

    # Words

    def word(self) -> Word:
        """The word that starts here. Empty if none does."""
        self.effort.spend()
        if plain := self.match(_PLAIN_WORD):
            return plain[0]
        parts: list[Part] = []
        while self._unquoted_part(parts):
            self.effort.spend(0.5)
        return parts

    def plain_words(self) -> list[str]:
        """A shortcut through the words that follow, for as long as they need no expansion."""
        words = found[0][1:].split(" ") if (found := self.match(_PLAIN_WORDS)) else []
        self.effort.spend(len(words) / 2)
        return words

    def expanding_text(self, closer: str = "") -> list[Part]:
        """The inside of double quotes or, with no `closer`, the body of a heredoc."""
        parts: list[Part] = [Text("", quoted=True)]
        while not (self.take(closer) if closer else self.at >= len(self.text)):
            self.effort.spend(0.5)
            if run := self.match(_IN_DOUBLE_QUOTES if closer else _IN_HEREDOC):
                parts.append(Text(run[0], quoted=True))
            elif self.at >= len(self.text):
                raise self.error("a closing quote")
            elif self.text[self.at] == "`":
                parts.append(self._backticks(quoted=True, in_double_quotes=bool(closer)))
            else:
                self._escape_or_dollar(parts, quoted=True)
        return parts

    def arithmetic(self) -> Computed | None:
        """`((…))`, if that starts here. `((a); b)` is two subshells, and is left unread."""
        start = self.at
        if self.take("(("):
            parts = self.bracketed("(", ")", quoted=True)
            if self.take(")"):
                return Computed(parts)
        self.at = start
        return None

    def bracketed(self, opener: str, closer: str, *, quoted: bool) -> list[Part]:
        """The parts that may run commands, from here to the bracket that closes an open one."""
        parts: list[Part] = []
        depth = 1
        with self.effort:
            while depth:
                self.effort.spend(0.5)
                self.match(_IN_BRACKETS)
                character = self.text[self.at : self.at + 1]
                if not character:
                    raise self.error(f"`{closer}`")
                if quoted and character == "'":  # here single quotes pair up, yet protect nothing
                    parts += self.inner(self._single_quotes()).expanding_text()
                elif character in "'\"\\$`" or (not quoted and self._at_process_file()):
                    self._quoting_part(parts, quoted)
                else:
                    self.at += 1
                    depth += (character == opener) - (character == closer)
        return parts

    def _at_process_file(self) -> bool:
        return self.text.startswith(("<(", ">("), self.at)

    def _unquoted_part(self, parts: list[Part]) -> bool:
        if run := self.match(_UNQUOTED):
            if run[0][-1] in "?*+@!" and self.take("("):  # an extended glob, such as `!(a|b)`
                parts += [Text(run[0][:-1] + "*", False), Computed(self.bracketed("(", ")", quoted=False))]
            else:
                parts.append(Text(run[0], quoted=False))
        elif self.text.startswith(("'", '"', "\\", "$", "`", "<(", ">("), self.at):
            self._quoting_part(parts, quoted=False)
        else:
            return False
        return True

    def _quoting_part(self, parts: list[Part], quoted: bool) -> None:
        character = self.text[self.at]
        if character == "'":
            parts.append(Text(self._single_quotes(), quoted=True))
        elif self.take('"'):
            parts += self.expanding_text('"')
        elif character == "`":
            parts.append(self._backticks(quoted=quoted, in_double_quotes=False))
        elif character in "<>":
            self.at += 2
            parts.append(ProcessFile(self.substitution()))
        else:
            self._escape_or_dollar(parts, quoted)

    def _single_quotes(self) -> str:
        start, end = self.at + 1, self.text.find("'", self.at + 1)
        if end < 0:
            raise self.error("a closing quote")
        self.at = end + 1
        return self.text[start:end]

    def _escape_or_dollar(self, parts: list[Part], quoted: bool) -> None:
        if self.take("$"):
            parts += self._after_dollar(quoted)
        elif not self.take("\\\n"):
            parts.append(Text(self.text[self.at + 1 : self.at + 2] or "\\", quoted=True))
            self.at = min(self.at + 2, len(self.text))

    def _after_dollar(self, quoted: bool) -> list[Part]:
        while self.take("\\\n"):
            self.effort.spend()
        if parameter := self.match(_PARAMETER):
            return [Variable(parameter[1] or parameter[2], quoted)]
        if arithmetic := self.arithmetic():
            return [arithmetic]
        if self.take("("):
            return [Substitution(self.substitution(), quoted)]
        if self.take("["):
            return [Computed(self.bracketed("[", "]", quoted=True))]
        if self.take("{"):
            if self.text.startswith((" ", "\t", "\n", "|", "("), self.at):  # these run code in some shells
                raise self.error("a variable's name")
            name = _WITH_DEFAULT.match(self.text, self.at)
            parts = self.bracketed("", "}", quoted=quoted)
            return [Computed(parts, name[1], bool(name[2])) if name else Computed(parts)]
        if not quoted and (ansi := self.match(_ANSI_QUOTES)):
            self.effort.spend(ansi[1].count("\\") / 2)
            return [Text(_ANSI_ESCAPE.sub(_unescape, ansi[1]).partition("\0")[0], quoted=True)]
        if not quoted and self.take('"'):
            return self.expanding_text('"')
        return [Text("$", quoted=True)]

    def _backticks(self, *, quoted: bool, in_double_quotes: bool) -> Substitution:
        if not (found := self.match(_BACKTICKS)):
            raise self.error("a closing backtick")
        self.effort.spend(found[1].count("\\") / 2)
        code = re.sub(r'\\([$`\\"])' if in_double_quotes else r"\\([$`\\])", r"\1", found[1])
        return Substitution(self.inner(code).script(), quoted)

    # Moving through the text

    def inner(self, text: str) -> Self:
        return type(self)(text, self.effort)

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        if found:
            self.at += len(token)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def error(self, expected: str) -> BadSyntax:
        line = self.text.count("\n", 0, self.at) + 1
        return BadSyntax(f"it does not parse as bash (expected {expected} on line {line}); correct it")


def _unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 8) & 0xFF)
    if escape[2]:
        code = int(escape[2][1:], 16)
        return chr(code) if code < 0xD800 else "\ufffd"
    return codecs.decode(escape[0], "unicode_escape")
