"""Sorts a command's arguments into options and operands, whatever their order and spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from hookbus.handlers.shell.programs import ANY_PROGRAM, Program, program_named
from hookbus.handlers.shell.words import has_unknown

_LETTERS = re.compile(r"[A-Za-z0-9]{0,32}")
# Hardly a bundle, with a dash in it or a letter twice: some programs spell long options like `-delete`.
_ONE_DASH_WORD = re.compile(r"-(?=[\w-]{3,40}$)(?:\w+-.*|.*(\w).*\1.*)")


class Arguments:
    __slots__ = ("_as_rule", "_program", "doubtful", "maybe_files", "operands", "options", "unknown_option")

    def __init__(self, name: str, words: Sequence[str], *, as_rule: bool = False) -> None:
        """A word that has two readings is noted under both, except in a rule, which must mean one thing."""
        self._as_rule = as_rule
        self.options: dict[str, list[str]] = {}
        """By their usual spelling, with their values."""
        self.operands: list[str] = []
        self.doubtful: dict[int, tuple[str, ...]] = {}
        """By position, the operands that may instead be the value of the options just before them."""
        self.maybe_files: list[str] = []
        """The values of options that are not known to be text."""
        self.unknown_option = False
        self._program = program = program_named(name)
        self._sort(iter(words))
        for length in (2, 1) if program.synonyms else ():
            self._respell(program, length)

    def has(self, *options: str) -> bool:
        return any(option in self.options for option in options)

    def values(self, option: str) -> list[str]:
        following = [self.operands[at] for at, options in self.doubtful.items() if option in options]
        return self.options.get(option, []) + following

    def _sort(self, words: Iterator[str]) -> None:
        open_options: tuple[str, ...] = ()
        for word in words:
            if word == "--":
                self.options[word] = []
                self.operands += words
            elif word.startswith("-") and word != "-":
                open_options = self._option(word, words)
            else:
                table = self._program.subcommands
                if not isinstance(table, bool):
                    self._program = table.get(word, ANY_PROGRAM)
                elif open_options or word.startswith("+"):  # as in `cargo +nightly publish`
                    self.doubtful[len(self.operands)] = open_options
                self.operands.append(word)
                open_options = ()

    def _option(self, word: str, following: Iterator[str]) -> tuple[str, ...]:
        """Note an option or a bundle of them. Returns those that might take the next word as a value."""
        program = self._program
        name, equals, value = word.partition("=")
        if not program.bundles:
            name = "-" + name.lstrip("-")
            name = program.spelled_out(name) if program.is_cmdlet else name
        elif not word.startswith("--"):
            if program is ANY_PROGRAM and _ONE_DASH_WORD.fullmatch(name):
                self.options.setdefault(name, []).extend([value] if equals else [])
                if self._as_rule:
                    return () if equals else (name,)
            name, value = self._bundle(word)
            equals = value
        if name not in program.valued and has_unknown(word.partition("=")[0]):
            self.unknown_option = True
        if not equals and name in program.valued:
            equals, value = "=", next(following, "")
        meaning = program.meaning(name, abbreviations=not self._as_rule)
        for option in meaning:
            self.options.setdefault(option, []).extend([value] if equals else [])
        if value and (name not in program.text or "@" in value):  # `curl -d @FILE`
            self.maybe_files.append(value)
        return () if equals else meaning

    def _bundle(self, word: str) -> tuple[str, str]:
        """Note all of `-abcVALUE` but its last option, and return that with its value."""
        letters = _LETTERS.match(word, 1)[0]  # type: ignore[index]
        for end, letter in enumerate(letters, 2):
            if f"-{letter}" in self._program.valued or end > len(letters):
                return f"-{letter}", word[end:].removeprefix("=")
            for option in self._program.meaning(f"-{letter}"):
                self.options.setdefault(option, [])
        return word, ""

    def _respell(self, program: Program, length: int) -> None:
        if meant := program.synonyms.get(tuple(self.operands[:length])):
            added = len(meant) - len(self.operands[:length])
            self.operands[:length] = meant
            self.doubtful = {at + added * (at >= length): each for at, each in self.doubtful.items()}
