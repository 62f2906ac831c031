"""Bash's grammar: lists, pipelines, compound commands and simple ones.

Whatever it does not know is an error, never a guess: a misread line would be a silent allow.
"""

from __future__ import annotations

import re

from hookbus.handlers.shell.redirects import RedirectScanner
from hookbus.handlers.shell.syntax import (
    AndOr,
    Block,
    Computed,
    ForEach,
    Node,
    Part,
    Pipeline,
    Simple,
    Test,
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


class Parser(RedirectScanner):
    def script(self, into: list[Node] | None = None) -> list[Node]:
        """The whole text. `into` keeps the commands that come before a mistake, which bash would run."""
        nodes = self._statements(into)
        if self.at < len(self.text):
            raise self.error("a command")
        self.read_heredocs()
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
        with self.budget:
            self.skip_lines()
            while not _CLOSER.match(self.text, self.at):
                nodes.append(self._and_or())
                if separator := self.match(_SEPARATOR):
                    if separator[0] == "&":
                        nodes[-1] = Block("subshell", [nodes[-1]])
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
        while self.peek() and self.match(_PREFIX):
            self.budget.spend()
        if arithmetic := self.arithmetic():
            block = Block("group", [Test([[arithmetic]])])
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
            with self.budget:
                self.skip_lines()
                while not self.take(")"):
                    parts += parts_of(self._required_word())
                    self.skip_lines()
            return [Computed(parts + self.inner(name[2] or "").expanding_text())]
        value = self.word()
        if name[2]:
            return [Computed(self.inner(name[2]).expanding_text() + parts_of(value))]
        return [Variable(name[1], quoted=True), *parts_of(value)] if name[3] else value

    def _compound(self, opener: str) -> Block:
        self.budget.spend()
        match opener:
            case "(":
                return Block("subshell", self._body(")"))
            case "{":
                return Block("group", self._body("}"))
            case "while" | "until":
                return Block("loop", self._body("do") + self._body("done"))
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

    def _function_body(self) -> Block:
        self.skip_lines()
        if not _OPENER.match(self.text, self.at):
            raise self.error("`{`")
        with self.budget:
            return Block("function", [self._command()])

    def _if(self) -> Block:
        branches: list[Node] = []
        while not branches or self._keyword("elif"):
            branches.append(Block("maybe", self._body("then") + self._statements()))
        if self._keyword("else"):
            branches.append(Block("maybe", self._statements()))
        self._expect("fi")
        return Block("group", branches)

    def _for(self) -> Block:
        self.peek()
        if arithmetic := self.arithmetic():
            return Block("loop", [Test([[arithmetic]]), *self._loop_body()])
        name = self._required_word()
        self.skip_lines()
        words: list[Word] = [[Variable("@", quoted=True)]]
        if self._keyword("in"):
            words = []
            while self.peek() not in "\n;":
                words.append(self._required_word())
        if not isinstance(name, str):
            raise self.error("a variable's name")
        return Block("maybe", [ForEach(name, words, self._loop_body())])

    def _loop_body(self) -> list[Node]:
        self.peek()
        self.take(";")
        self.skip_lines()
        if self._keyword("{"):
            return self._body("}")
        self._expect("do")
        return self._body("done")

    def _case(self) -> Block:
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
            nodes.append(Block("maybe", self._statements()))
            self.match(_CASE_END)
            self.skip_lines()
        return Block("group", nodes)

    def _test(self) -> Block:
        words: list[Word] = []
        self.skip_lines()
        while not self._keyword("]]"):
            self.budget.spend()
            if not self.match(_TEST_OPERATOR):
                words.append(self._required_word())
            self.skip_lines()
        return Block("group", [Test(words)])
