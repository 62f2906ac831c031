"""The two ways in which one program starts another, and the reading of a wrapper's own options."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple


class Launch(NamedTuple):
    """A program and its arguments."""

    words: list[str]
    folder: str | None = None
    keeps_stdin: bool = True
    implied: bool = False


class Script(NamedTuple):
    """Shell code: the words, joined by spaces."""

    words: list[str]
    arguments: Sequence[str] = ()
    keeps_stdin: bool = True
    in_powershell: bool = False


Step = Launch | Script


class Leading(NamedTuple):
    options: dict[str, str]
    rest: list[str]
    """From the first word that is neither an option nor an option's value."""
    unsure: bool
    """The word before `rest` is a long option that is not known to take a value, but might."""

    def first(self, names: Collection[str]) -> str | None:
        return next((value for name, value in self.options.items() if name in names), None)


def leading_options(words: list[str], valued: Collection[str], attached: Collection[str] = ()) -> Leading:
    """Read options as getopt does. Those in `attached` take a value only within their own word."""
    options: dict[str, str] = {}
    at, unsure = 0, False
    while at < len(words) and words[at].startswith("-"):
        word, at, unsure = words[at], at + 1, False
        if word == "--":
            break
        if word.startswith("--"):
            name, equals, value = word.partition("=")
            needs_value = not equals and name in valued
            unsure = not equals and not needs_value
        else:
            name, value = word, ""
            for index, letter in enumerate(word[1:32], 2):
                options[name := f"-{letter}"] = ""
                if name in valued or name in attached:
                    value = word[index:]
                    break
            needs_value = name in valued and not value
        if needs_value and at < len(words):
            value, at = words[at], at + 1
        options[name] = value
    return Leading(options, words[at:], unsure)


def values_of(words: Sequence[str], short: str, *long: str) -> list[str]:
    """The values of one option, wherever it stands: `-c X`, `-lc X`, `-cX`, `--command X`, `--command=X`."""
    values = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        name, equals, value = word.partition("=")
        if name in long:
            values.append(value if equals else following)
        elif short and word.startswith(short) and word != short:
            values.append(word[2:])
        elif short and word[:1] == "-" and word[1:].isalpha() and word[-1] == short[-1]:
            values.append(following)
    return values
