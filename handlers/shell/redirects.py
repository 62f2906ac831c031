"""Reads redirections, and the heredoc bodies that follow at the end of their line."""

from __future__ import annotations

import re
from typing import NamedTuple

from hookbus.handlers.shell.scanner import Scanner
from hookbus.handlers.shell.syntax import Budget, Redirect, Text, parts_of

_BLANKS = re.compile(r"(?>[ \t]++|\\\n)*+(?:#[^\n]*+)?")
_OPERATOR = re.compile(r"((?:\d++|\{\w++\})(?!&)|)(<<<|<<-|<<|<>|<&|>&|>>|>\||&>>?|[<>](?!\())")
_LINE = re.compile(r"([^\n]*+)\n?")
_CONTINUED_LINE = re.compile(r"((?>[^\n\\]++|\\.?)*+)\n?", re.DOTALL)
_ESCAPE = re.compile(r"\\\n|(\\.)")


class _Heredoc(NamedTuple):
    redirect: Redirect
    delimiter: str
    quoted: bool


class RedirectScanner(Scanner):
    def __init__(self, text: str, budget: Budget) -> None:
        super().__init__(text, budget)
        self.awaited_heredocs: list[_Heredoc] = []
        self.in_substitution = False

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
            self.budget.spend(0.25)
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
        while self.at < len(self.text) and (
            found := self.match(_LINE if heredoc.quoted else _CONTINUED_LINE)
        ):
            self.budget.spend(0.25)
            line = found[1]
            if "\n" in line:
                self.budget.spend(line.count("\\") / 2)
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
