"""Turns parsed words into the arguments that a program would get, as far as the line itself tells."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod

from hookbus.handlers.shell.braces import expand_braces, mark_braces
from hookbus.handlers.shell.scope import Scope
from hookbus.handlers.shell.syntax import (
    CHARACTERS_PER_STEP,
    Budget,
    Computed,
    Node,
    Part,
    ProcessFile,
    Substitution,
    Text,
    Variable,
    Word,
)
from hookbus.handlers.shell.words import SPLIT, UNKNOWN, Wildcard

_BLANKS = re.compile(f"[ \t\n{SPLIT}]+")
_WILDCARD = re.compile(r"[*?]|\[[^\[\]]++\]")
_PROCESS_FILE = "/dev/fd/63"


class Expander(ABC):
    """Expansion runs commands, so following those comes from a subclass."""

    def __init__(self) -> None:
        self.budget = Budget()

    @abstractmethod
    def walk_all(self, nodes: list[Node], scope: Scope, stdin: str | None) -> str:
        """Follow commands, and return what they print."""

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
