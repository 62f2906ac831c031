"""Reads one word at a time by bash's rules for quotes, escapes and expansions."""

from __future__ import annotations

import codecs
import re
from abc import ABC, abstractmethod
from typing import Self

from hookbus.handlers.shell.syntax import (
    Budget,
    Computed,
    Node,
    Part,
    ProcessFile,
    Substitution,
    Text,
    Unreadable,
    Variable,
    Word,
)

_PLAIN_WORD = re.compile(r"""[^ \t\n;&|<>()'"\\$`*?\[{]++(?=[ \t\n;&|)]|\Z)""")
_PLAIN_WORDS = re.compile(rf"(?: (?!#){_PLAIN_WORD.pattern}){{1,100}}")
_UNQUOTED = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_IN_DOUBLE_QUOTES = re.compile(r"""(?>[^"\\$`]++|\\[^"\\$`\n])++""")
_IN_HEREDOC = re.compile(r"(?>[^\\$`]++|\\[^\\$`\n])++")
_IN_BRACKETS = re.compile(r"""[^(){}\[\]<>'"\\$`]+""")
_PARAMETER = re.compile(r"([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+|[@*])\}", re.ASCII)
_BACKTICKS = re.compile(r"`((?>[^`\\]++|\\.)*+)`", re.DOTALL)
_ANSI_QUOTES = re.compile(r"'((?>[^'\\]++|\\.)*+)'", re.DOTALL)
_ANSI_ESCAPE = re.compile(
    r"""\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|[abfnrtv\\'"])"""
)


class Scanner(ABC):
    """A position in a text. Words hold commands, so the grammar for those comes from a subclass."""

    def __init__(self, text: str, budget: Budget) -> None:
        budget.spend_on_text(len(text))
        self.text, self.at, self.budget = text, 0, budget

    @abstractmethod
    def script(self) -> list[Node]:
        """The commands from here to the end of the text."""

    @abstractmethod
    def substitution(self) -> list[Node]:
        """The commands from here to the `)` that closes them."""

    def inner(self, text: str) -> Self:
        return type(self)(text, self.budget)

    def take(self, token: str) -> bool:
        found = self.text.startswith(token, self.at)
        if found:
            self.at += len(token)
        return found

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def error(self, expected: str) -> Unreadable:
        line = self.text.count("\n", 0, self.at) + 1
        return Unreadable(f"it does not parse as bash (expected {expected} on line {line}); correct it")

    def word(self) -> Word:
        """The word that starts here. Empty if none does."""
        self.budget.spend()
        if plain := self.match(_PLAIN_WORD):
            return plain[0]
        parts: list[Part] = []
        while self._unquoted_part(parts):
            self.budget.spend(0.5)
        return parts

    def plain_words(self) -> list[str]:
        """A shortcut through the words that follow, for as long as they need no expansion."""
        words = found[0][1:].split(" ") if (found := self.match(_PLAIN_WORDS)) else []
        self.budget.spend(len(words) / 2)
        return words

    def expanding_text(self, closer: str = "") -> list[Part]:
        """The inside of double quotes or, with no `closer`, the body of a heredoc."""
        parts: list[Part] = [Text("", quoted=True)]
        while not (self.take(closer) if closer else self.at >= len(self.text)):
            self.budget.spend(0.5)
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
        with self.budget:
            while depth:
                self.budget.spend(0.5)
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
            self.budget.spend()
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
            return [Computed(self.bracketed("", "}", quoted=quoted))]
        if not quoted and (ansi := self.match(_ANSI_QUOTES)):
            self.budget.spend(ansi[1].count("\\") / 2)
            return [Text(_ANSI_ESCAPE.sub(_unescape, ansi[1]).partition("\0")[0], quoted=True)]
        if not quoted and self.take('"'):
            return self.expanding_text('"')
        return [Text("$", quoted=True)]

    def _backticks(self, *, quoted: bool, in_double_quotes: bool) -> Substitution:
        if not (found := self.match(_BACKTICKS)):
            raise self.error("a closing backtick")
        self.budget.spend(found[1].count("\\") / 2)
        code = re.sub(r'\\([$`\\"])' if in_double_quotes else r"\\([$`\\])", r"\1", found[1])
        return Substitution(self.inner(code).script(), quoted)


def _unescape(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 8) & 0xFF)
    if escape[2]:
        code = int(escape[2][1:], 16)
        return chr(code) if code < 0xD800 else "\ufffd"
    return codecs.decode(escape[0], "unicode_escape")
