"""Development tools that start a command, each in a way of its own."""

from __future__ import annotations

from collections.abc import Iterator

from hookbus.handlers.shell.launches import Launch, Script, Step, leading_options, values_of
from hookbus.handlers.shell.reading import Command


def after_dashes(command: Command) -> Iterator[Step]:
    """`mise exec node@20 -- COMMAND`, `doppler run -- COMMAND`."""
    words = command.arguments
    if not {"exec", "run", "x"}.isdisjoint(words[:6]):
        yield from _after(words, "--")
        yield from (Script([code]) for code in values_of(words, "", "--command"))


def dotenv(command: Command) -> Iterator[Step]:
    """Node's takes the command at once, and Python's after `run`."""
    rest = leading_options(command.arguments, ("-e", "-f", "-v", "--file")).rest
    if rest[:1] == ["run"]:
        yield Launch(leading_options(rest[1:], ()).rest)
    else:
        yield Launch(rest, implied=True)


def nix(command: Command) -> Iterator[Step]:
    return _after(command.arguments, "-c", "--command")


def nix_shell(command: Command) -> Iterator[Step]:
    return (Script([code]) for code in values_of(command.arguments, "", "--run", "--command"))


def each_operand(command: Command) -> Iterator[Step]:
    """`concurrently 'a b' 'c d'`. An option's value looks the same, so only deny rules judge these."""
    return (Launch(["eval", word], implied=True) for word in command.arguments if not word.startswith("-"))


def rimraf(command: Command) -> Iterator[Step]:
    yield Launch(["rm", "-rf", *command.sorted.operands], implied=True)


def _after(words: list[str], *marks: str) -> Iterator[Step]:
    if (at := next((at for at, word in enumerate(words) if word in marks), None)) is not None:
        yield Launch(words[at + 1 :])
