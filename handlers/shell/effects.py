"""What a command does to the files that it names, where that is sure. Any other may change them."""

from __future__ import annotations

import re

from hookbus.handlers.shell.reading import Command, Copy
from hookbus.handlers.shell.words import Wildcard, has_unknown, names

_READERS = names(
    "[ cat cksum cmp cut diff du egrep fgrep grep head jq ls md5sum nl od readlink realpath rg sha1sum "
    "sha256sum shasum stat strings tac tail test wc yamllint"
)
_READERS_WITHOUT_OPTIONS = names("bat file less more sort")
_READING_SUBCOMMANDS = {
    "git": names("add blame commit diff grep log ls-files show status"),
    "hookbus": names("backtest check explain test"),
}
_ONLY_PRINT = names("echo printf")
# With these, a reader writes a file or runs a program.
_RISKY_OPTIONS = {
    "git": re.compile(r"-c$|-\w*O|--(?:config-env|exec-path|ext-diff|op|ou)"),
    "rg": re.compile(r"--(?:pre|hostname-bin)(?:=|$)"),
}
_PRINTS_LINES = re.compile(r"\d+(?:,(?:\d+|\$))?p")
_SUFFIX = re.compile(r"\.\w+")
_PLAIN_COPYING = names("-n --no-clobber -v --verbose -p -i")


def only_reads(command: Command) -> bool:
    name, words = command.name, command.arguments
    if not _is_the_usual_program(command):
        return False
    if (risky := _RISKY_OPTIONS.get(name)) and any(map(risky.match, words)):
        return False
    if name in _READING_SUBCOMMANDS:
        return next(iter(command.sorted.operands), "") in _READING_SUBCOMMANDS[name]
    if name.startswith("python") and words[:2] == ["-m", "hookbus"]:
        return next(iter(words[2:]), "") in _READING_SUBCOMMANDS["hookbus"]
    if name == "sed":
        is_printing = len(words) > 2 and words[0] == "-n" and _PRINTS_LINES.fullmatch(words[1])
        return bool(is_printing) and _are_plain_operands(words[2:])
    return name in _READERS or (name in _READERS_WITHOUT_OPTIONS and _are_plain_operands(words))


def may_act_on_unknown(command: Command) -> bool:
    """Whether it may change a file whose name it gets only at run time."""
    return any(map(has_unknown, command.arguments)) and not (
        command.name in _ONLY_PRINT or only_reads(command)
    )


def copy_by(command: Command) -> Copy | None:
    """For `cp NAME.SUFFIX NAME`."""
    if command.name != "cp" or not _is_the_usual_program(command):
        return None
    options, operands = command.sorted.options.keys(), command.sorted.operands
    if len(operands) != 2 or not options <= _PLAIN_COPYING:
        return None
    source, made = operands
    if any(isinstance(word, Wildcard) or has_unknown(word) for word in operands):
        return None
    if not (source.startswith(made) and _SUFFIX.fullmatch(suffix := source[len(made) :])):
        return None
    return Copy(suffix, bool(options & {"-n", "--no-clobber"}) and "-i" not in options)


def _is_the_usual_program(command: Command) -> bool:
    """`./cat` could be anything."""
    folder = command.program.rpartition("/")[0]
    return folder in ("", "/bin", "/usr/bin") or (command.name == "hookbus" and folder.endswith("bin"))


def _are_plain_operands(words: list[str]) -> bool:
    return not any(word.startswith(("-", "+")) or has_unknown(word) for word in words)
