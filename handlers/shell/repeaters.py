"""Programs that run a command for each of many names: find, fd, xargs and parallel."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import takewhile

from hookbus.handlers.shell.launches import Launch, Script, Step, leading_options
from hookbus.handlers.shell.reading import Command
from hookbus.handlers.shell.shells import script_on_stdin
from hookbus.handlers.shell.syntax import TooLarge
from hookbus.handlers.shell.words import ITEM, has_unknown, names

FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_XARGS_VALUED = names(
    "-a -d -E -I -J -L -n -P -R -S -s --arg-file --delimiter --max-args --max-chars --max-procs"
)
_PARALLEL_VALUED = names("-a -C -d -E -I -j -L -n -N -P -S -s --colsep --jobs --joblog --timeout")
_PLACEHOLDER = re.compile(r"\{[\d./#%]{0,4}\}")


def find_roots(arguments: list[str]) -> list[str]:
    words = [word for word in arguments if word not in ("-H", "-L", "-P", "-E")]
    return list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words)) or ["."]


def find(command: Command) -> Iterator[Step]:
    found = f"{find_roots(command.arguments)[0][:256]}/{ITEM}"
    action: list[str] | None = None
    for word in command.arguments:
        if action is None:
            action = [] if word.endswith(FIND_ACTIONS) else None  # also with the space before it left out
        elif word == ";" or (word == "+" and action[-1:] == [found]):
            yield Launch(action)
            action = None
        elif action or word not in FIND_ACTIONS:  # in `-name -exec -exec …` the first is a name
            action.append(_filled(word, "{}", found))
    if action:
        yield Launch(action)


def fd(command: Command) -> Iterator[Step]:
    for at, word in enumerate(command.arguments):
        if word in ("--exec", "--exec-batch") or re.fullmatch("-[HILau]*[xX]", word):
            action = takewhile(lambda each: each != ";", command.arguments[at + 1 :])
            yield Launch(_with_items(list(action), f"./{ITEM}"))


def xargs(command: Command) -> Iterator[Step]:
    leading = leading_options(command.arguments, _XARGS_VALUED, ("-e", "-i", "-l"))
    placeholder = leading.first(("-I", "-J", "-i", "--replace"))
    fed = command.stdin or ITEM
    is_known = not (
        has_unknown(fed) or re.search("['\"]", fed) or leading.first(("-a", "-d", "-0")) is not None
    )
    items = fed.split() if is_known else [ITEM]
    for words in [leading.rest] + [leading_options(leading.rest[1:], _XARGS_VALUED).rest] * leading.unsure:
        if not words:
            continue
        if placeholder is None:
            yield Launch([*words, *items], keeps_stdin=False, implied=words is not leading.rest)
            continue
        for line in fed.strip().splitlines() if is_known else [ITEM]:
            filled = [_filled(word, placeholder or "{}", line.strip()) for word in words]
            yield Launch(filled, keeps_stdin=False, implied=words is not leading.rest)


def parallel(command: Command) -> Iterator[Step]:
    leading = leading_options(command.arguments, _PARALLEL_VALUED)
    words = list(takewhile(lambda word: not word.startswith(":::"), leading.rest))
    if placeholder := leading.first(("-I",)):
        words = [word.replace(placeholder, "{}") for word in words]
    if words:
        yield Script(_with_items(words, ITEM), keeps_stdin=False)
        if leading.unsure:
            yield Launch(["parallel", *leading.rest[1:]], keeps_stdin=False, implied=True)
    elif leading.rest:
        yield from (Script([code]) for code in leading.rest[1:])
    else:
        yield from script_on_stdin(command)


def _filled(word: str, placeholder: str, item: str) -> str:
    if word.count(placeholder) * len(item) > 65536:
        raise TooLarge("it expands to too much text; split it into shorter commands")
    return word.replace(placeholder, item) if placeholder in word else word


def _with_items(words: list[str], item: str) -> list[str]:
    filled = [_PLACEHOLDER.sub(item, word) for word in words]
    return filled if filled != words else [*words, item]
