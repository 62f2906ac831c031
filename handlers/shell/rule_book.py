"""Finds the rules that concern a command."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.rules import Rule
from hookbus.handlers.shell.words import Wildcard, has_unknown
from hookbus.text.globs import is_glob

_VERSIONED = re.compile(r"((pip|python)\d)[\d.]*")


class RuleBook:
    """Rules by the name of their program, so that most commands cost one look-up."""

    def __init__(self, rules: Iterable[Rule]) -> None:
        self._by_name: dict[str, list[Rule]] = {}
        self._with_globs: list[Rule] = []
        for rule in rules:
            (self._with_globs if is_glob(rule.name) else self._by_name.setdefault(rule.name, [])).append(rule)

    def about(self, command: Command) -> list[Rule]:
        if versioned := _VERSIONED.fullmatch(command.name):  # a rule about `pip` is about `pip3.12` too
            names = dict.fromkeys([command.name, *versioned.groups()])
            return [rule for name in names for rule in self._named(name)]
        return self._named(command.name)

    def that_may_deny(self, command: Command) -> list[Rule]:
        """Leaves out, at little cost, the rules about other subcommands."""
        if not (rules := self.about(command)):
            return rules
        operands = command.sorted.operands
        if any(isinstance(word, Wildcard) or has_unknown(word) for word in operands):
            return rules
        return [rule for rule in rules if rule.subcommand is None or rule.subcommand in operands]

    def _named(self, name: str) -> list[Rule]:
        return self._by_name.get(name, []) + [rule for rule in self._with_globs if rule.names(name)]
