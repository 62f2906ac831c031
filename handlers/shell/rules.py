"""A rule such as `git reset --hard`, and whether a command falls under it.

Where a command can be read in two ways, a deny rule needs one of them to fit, and an allow rule both.
"""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator
from enum import Enum, auto
from functools import lru_cache
from itertools import chain

from hookbus.errors import ConfigError
from hookbus.handlers.shell.arguments import Arguments, program_named
from hookbus.handlers.shell.commands import Command
from hookbus.handlers.shell.losses import Surroundings
from hookbus.handlers.shell.words import MARKS, Wildcard, alternatives, could_be, has_unknown, program_name
from hookbus.text.globs import compile_glob, is_glob, literal_prefix

Condition = Callable[[Command, Surroundings], object]
_SUBCOMMAND = re.compile(r"[A-Za-z*][\w:*-]*")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|\\.""")
_VERSIONED = re.compile(r"((pip|python)\d)[\d.]*")


class Fit(Enum):
    NO = auto()
    YES = auto()
    UNKNOWN = auto()
    """It depends on a word that is known only at run time."""


class _Word:
    """One word of a rule: a glob."""

    def __init__(self, text: str) -> None:
        self.text = _tidy(re.sub(r"^\$(HOME|\{HOME\})", "~", text))
        self._matches = compile_glob(self.text) if is_glob(text) else self.text.__eq__

    def fits(self, word: str) -> bool:
        return bool(self._matches(_tidy(word)))

    def might_fit(self, word: str) -> bool:
        if has_unknown(word) and is_glob(self.text):
            known, wanted = MARKS.split(word)[0], literal_prefix(self.text)
            return known.startswith(wanted) or wanted.startswith(known)
        return could_be(word, self.text)


class Rule:
    def __init__(self, text: str, why: Condition | None = None) -> None:
        """`why` tells what is wrong with a command that has the rule's words, or None if nothing is."""
        self.text, self.why = text, why
        program, *words = _split(text)
        self.name = program_name(program)
        self.names = compile_glob(self.name)
        self._program, self._mentions = _Word(program), {program_name(word) for word in words}
        wanted = Arguments(self.name, words, as_rule=True)
        self._options = {name: [_Word(each) for each in values] for name, values in wanted.options.items()}
        # A word after an option may be that option's value, so it has no fixed place.
        self._loose = [_Word(wanted.operands[at]) for at in wanted.doubtful]
        self._words = [_Word(word) for at, word in enumerate(wanted.operands) if at not in wanted.doubtful]
        self.has_subcommand = bool(
            self._words
            and program_named(self.name).subcommands
            and _SUBCOMMAND.fullmatch(self._words[0].text)
        )
        is_plain = self.has_subcommand and not is_glob(self._words[0].text)
        self.subcommand = self._words[0].text if is_plain else None

    def denies(self, command: Command, surroundings: Surroundings) -> Fit:
        """The caller has already matched the program's name."""
        arguments = command.sorted
        words = self._fit_of_words(arguments)
        if words is Fit.NO:
            return words
        if words is Fit.UNKNOWN and self.has_subcommand and has_unknown(arguments.operands[0]):
            return words  # it may bring its own options: `git $ARGUMENTS`
        options = self._fit_of_options(arguments)
        if options is Fit.NO or (self.why and not self.why(command, surroundings)):
            return Fit.NO
        return Fit.YES if words is options is Fit.YES else Fit.UNKNOWN

    def allows(self, command: Command) -> bool:
        """The caller has already matched the program's name."""
        arguments = command.sorted
        if not self._is_installed(command.program) or self._fit_of_options(arguments) is not Fit.YES:
            return False
        certain = [word for at, word in enumerate(arguments.operands) if at not in arguments.doubtful]
        given = [word for word in arguments.operands if not any(each.fits(word) for each in self._loose)]
        return self._starts(given) and (self._starts(certain) or len(certain) < len(self._words))

    def exempts(self, command: Command, others: list[Rule]) -> bool:
        """As `allows`, but a rule that names files or branches exempts only those, and `others`' too."""
        if not self.allows(command):
            return False
        verbs = 0 if not program_named(self.name).subcommands else self._words_before_files()
        if verbs is None or len(self._words) + len(self._loose) <= verbs:
            return True
        rules = [rule for rule in others if rule.fits_options(command)]
        return all(
            not has_unknown(word) and any(rule.has_word(word) for rule in rules)
            for word in command.sorted.operands
        )

    def fits_options(self, command: Command) -> bool:
        return all(_has_option(command.sorted, name) for name in self._options)

    def has_word(self, word: str) -> bool:
        return any(each.fits(word) for each in self._words + self._loose)

    def _words_before_files(self) -> int | None:
        """How many operands say what to do, where all the rest say what to do it to."""
        if self.name == "git" and self.subcommand not in ("stash", "worktree", "reflog"):
            return 2 if self.subcommand == "push" else 1
        return 0 if self.name in ("rimraf", "shred", "unlink") else None

    def mentions(self, command: Command) -> bool:
        """Whether this names the command that its wrapper starts, as `uv run pytest` names `pytest`."""
        return command.name in self._mentions

    def _starts(self, operands: list[str]) -> bool:
        pairs = zip(self._words, operands, strict=False)
        return len(operands) >= len(self._words) and all(word.fits(operand) for word, operand in pairs)

    def _is_installed(self, program: str) -> bool:
        """Allowing `ls` allows `/bin/ls`, and not a script that was just saved as `./ls`."""
        folder = posixpath.dirname(program)
        if "/" in self._program.text or self.text.startswith("./"):
            return bool(folder) and self._program.fits(program)
        is_a_bin = posixpath.basename(folder) in ("bin", "sbin", ".bin") and not has_unknown(folder)
        return not folder or is_a_bin

    def _fit_of_words(self, arguments: Arguments) -> Fit:
        operands, start = arguments.operands, 0
        for index, word in enumerate(self._words):
            end = len(operands)
            if self.has_subcommand:  # the next place for a subcommand: up to the first certain operand
                end = next((at + 1 for at in range(start, end) if at not in arguments.doubtful), end)
            places = range(start, end if index == 0 else len(operands))
            found = next((at for at in places if word.fits(operands[at])), None)
            if found is None:
                open_places = operands[max(start, end - 1) if self.has_subcommand else start : end]
                if index and self.has_subcommand and end - 1 in arguments.doubtful:
                    return Fit.NO  # `az login --tenant $TENANT`
                return Fit.UNKNOWN if any(map(word.might_fit, open_places)) else Fit.NO
            start = found + 1
        return Fit.YES

    def _fit_of_options(self, arguments: Arguments) -> Fit:
        if not all(_has_option(arguments, name) for name in self._options):
            return Fit.UNKNOWN if arguments.unknown_option else Fit.NO
        wanted = [(word, arguments.values(name)) for name, words in self._options.items() for word in words]
        if self._loose:
            anywhere = list(chain(arguments.operands, *arguments.options.values()))
            wanted += [(word, anywhere) for word in self._loose]
        missing = [(word, given) for word, given in wanted if not any(map(word.fits, given))]
        if not missing:
            return Fit.YES
        return Fit.UNKNOWN if all(any(map(word.might_fit, given)) for word, given in missing) else Fit.NO


def rules_for(text: str, why: Condition | None = None) -> Iterator[Rule]:
    """`git stash {drop,clear}` is two rules."""
    return (Rule(each, why) for each in alternatives(text))


def _split(text: str) -> list[str]:
    advice = "A rule is one command, such as 'git reset --hard'."
    try:
        words = shlex.split(text)
    except ValueError:
        raise ConfigError(f"The rule {text!r} has an unclosed quote. {advice}") from None
    if not words or words[0].startswith("-") or "=" in words[0]:
        raise ConfigError(f"The rule {text!r} does not start with a program. {advice}")
    if operator := re.search(r"[|&;<>()`\n]", _QUOTED.sub("", text.strip())):
        raise ConfigError(f"The rule {text!r} holds {operator[0]!r}, so it would never apply. {advice}")
    return words


def _has_option(arguments: Arguments, name: str) -> bool:
    return name in arguments.options or (is_glob(name) and any(map(compile_glob(name), arguments.options)))


def _tidy(word: str) -> str:
    """`build/`, `./build` and `build` are the same operand."""
    return posixpath.normpath(word).replace("//", "/") if "/" in word else word


class RuleIndex:
    """Rules by the name of their program, so that most commands cost one look-up."""

    def __init__(self, rules: list[Rule]) -> None:
        self._by_name: dict[str, list[Rule]] = {}
        self._with_globs: list[Rule] = []
        for rule in rules:
            (self._with_globs if is_glob(rule.name) else self._by_name.setdefault(rule.name, [])).append(rule)
        self._subcommands = frozenset(rule.subcommand for rule in rules if rule.subcommand)
        self._about = lru_cache(maxsize=1024)(self._find)
        self._among = lru_cache(maxsize=1024)(self._find_among)

    def about(self, command: Command) -> list[Rule]:
        return self._about(command.name)

    def that_may_deny(self, command: Command) -> list[Rule]:
        """Leaves out, at little cost, the rules about other subcommands."""
        if not (rules := self._about(command.name)):
            return rules
        operands = command.sorted.operands
        if has_unknown("".join(operands)) or Wildcard in map(type, operands):
            return rules
        return self._among(command.name, self._subcommands.intersection(operands))

    def _find_among(self, name: str, subcommands: frozenset[str]) -> list[Rule]:
        return [rule for rule in self._about(name) if rule.subcommand in (None, *subcommands)]

    def _find(self, name: str) -> list[Rule]:
        versioned = _VERSIONED.fullmatch(name)  # a rule about `pip` is about `pip3.12` too
        return [
            rule
            for each in dict.fromkeys([name, *(versioned.groups() if versioned else ())])
            for rule in self._by_name.get(each, []) + [rule for rule in self._with_globs if rule.names(each)]
        ]
