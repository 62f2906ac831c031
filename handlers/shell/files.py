"""The files that a line names, and what its commands do to them where that is sure."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import unquote

from hookbus.handlers.shell.arguments import Arguments
from hookbus.handlers.shell.commands import Command, Copy, NamedFile, Reading
from hookbus.handlers.shell.listings import FIND_ACTIONS, find_roots
from hookbus.handlers.shell.words import NamePattern, Wildcard, has_unknown, join_path, names

_NAME_NO_FILES = names(
    ": alias basename declare dirname echo exit export expr false kill local printf read readonly return "
    "seq set shift sleep tr trap true type typeset unset which"
)
_OPERANDS_ARE_FILES = names(
    "base64 cat cd cp cut diff du file head less ln ls mkdir more mv nl od pushd rm rmdir sort stat "
    "strings tac tail tee touch tree truncate uniq unlink wc xxd"
)
_PATTERN_COMES_FIRST = names("ag awk egrep fgrep gawk grep gsed jq mawk rg sed yq")
_ONLY_LIST = names("du file ls stat wc")
_LOOKS_LIKE_A_PATH = re.compile(r"(?!\w+://)(?:~|\.\.?$|[^\s/]*+/)\S*+$")
_PATH_IN_A_WORD = re.compile(r"[^\s=@:]*+[=@:][@<]?(?!//)(.+)")
_PATCHED = re.compile(r"^[ \t]*+\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.+)", re.MULTILINE)
_FILE_URL = re.compile(r"file://[^/]*", re.IGNORECASE)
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
_FILTERS = names("awk cat cut egrep grep head sed tail")
_ONLY_LOOK = names("[ du ls md5sum readlink realpath sha256sum shasum ssh-add ssh-copy-id stat test wc")
_ONLY_LOOK_WITH = {
    "git": re.compile(
        r"(?:-C \S+ )?(?:ls-files|status|rm (?:-\w+ )*--cached|update-index"
        r"|config (?:--\w+ )*core\.sshCommand"
        r"|(?:log|diff(?=.* --(?:stat|name-only|name-status|quiet)))(?!.* (?:-[puULSG]|--patch)))\b"
    ),
    "rg": re.compile(r"(?:\S+ )*--files(?: |$)"),
    "fd": re.compile(r"(?!(?:.* )?-(?:\w*[xX]|-exec))"),
    "python": re.compile("-m venv "),
    "python3": re.compile("-m venv "),
    "uv": re.compile("venv "),
    "chmod": re.compile(r"(?:0?[467]00|go-rwx) "),
    "ssh-keygen": re.compile(r"(?:\S+ )*-[ylRF]f?\b"),
    "file": re.compile("(?!-)"),
    "mkdir": re.compile(""),
}
_DROPS_VALUES = {
    "cut": re.compile(r"(?:-d ?= -f ?1|-f ?1 -d ?=)(?: [^-]\S*)*$"),
    "awk": re.compile(r"-F ?= (?:!?/[^/]*/ ?)?\{ ?print \$1 ?\}(?: [^-]\S*)*$"),
    "sed": re.compile(r"(?:-[Er] )?s/=\.[*+]\$?/[^/&\\]*/g?(?: [^-]\S*)*$"),
    "grep": re.compile(r"(?:-E )?-E?oE? (?:-E )?\^\[(?:\^=|[\w-]+)\][*+]=?(?: [^-]\S*)*$"),
    "wc": re.compile(r"-[lc]$"),
}
# Options whose value is a file to log in with, to take settings from, or to leave out.
_USING_OPTION = re.compile(
    r"--(?:env[-_]?file[\w-]*|dotenv[\w-]*|kubeconfig|netrc-file|(?:private-|ssh-)key(?:-?file)?|key-file|identity[\w-]*"
    r"|(?:extend-)?exclude|ignore(?:-pattern)?|userconfig|defaults-(?:extra-)?file)"
)
_USING_OPTIONS = dict.fromkeys(names("ssh scp sftp autossh"), ("-i", "-F")) | {
    "dotenv": ("-e", "-f", "--file"),
    "dotenvx": ("-f",),
    "env-cmd": ("-f", "--file"),
    "godotenv": ("-f",),
    "foreman": ("-e", "--env"),
    "honcho": ("-e", "--env"),
    "curl": ("--key", "--cert", "-E"),
    "twine": ("--config-file",),
}
_USING_SETTING = re.compile(
    r"(?:(?:-o)?IdentityFile|dotenv_config_path|[A-Z_]*(?:KUBECONFIG|ENV_FILE|_CREDENTIALS\w*))=(.+)"
)
_PLAIN_COPYING = names("-n --no-clobber -v --verbose -p -i")


def named_files(reading: Reading) -> Iterator[NamedFile]:
    # In `rm $(ls FILE)`, a command that only reads hands the name on to one that does more.
    redirects_are_known = not any(has_unknown(file.path) for file in reading.files if not file.unseen)
    names_stay = redirects_are_known and not any(map(_may_act_on_unknown, reading.commands))
    yield from (file if names_stay else file._replace(only_read=False) for file in reading.files)
    handing_on = {each for command in reading.commands if command.sources for each in _name_givers(command)}
    stripped = {each for command in reading.commands if command.arguments for each in _stripped_by(command)}
    for command in reading.commands:
        if "/" in command.program:
            is_sourced = command.via is not None and command.via.name in ("source", ".")
            yield NamedFile(command.program, command.folders, False, unseen=is_sourced)
        if command.implied or command.name in _NAME_NO_FILES or not (command.arguments or command.stdin):
            continue
        keeps_names = command.output == "variables" or (redirects_are_known and command not in handing_on)
        unseen = _unseen_test(command, reading) if keeps_names else None
        is_reading = names_stay and only_reads(command)
        for file in _files_of(command, reading, command in handing_on):
            is_stripped = command in stripped and ".env" in file.path
            is_unseen = is_stripped or (unseen is not None and unseen(file.path))
            if is_reading or is_unseen or command.guessed:
                certain = file.certain and not command.guessed
                file = NamedFile(*file[:2], certain, is_reading, file.copy, is_unseen, file.only_written)
            yield file


def _name_givers(command: Command) -> Sequence[Command]:
    """In `ls FILE | xargs cat`, `ls` shows the file after all."""
    opens_them = any(map(has_unknown, command.arguments)) and command.name not in _ONLY_PRINT | _ONLY_LIST
    return command.sources if opens_them else ()


def _stripped_by(command: Command) -> Sequence[Command]:
    """The commands of a pipeline that shows only the names in lines of `NAME=value`, or only counts them."""
    if not (pattern := _DROPS_VALUES.get(command.name)) or not pattern.match(" ".join(command.arguments)):
        return ()
    pipeline = [*command.sources, command]
    is_plain = all(
        each.name in _FILTERS | {"sort", "wc"}
        and not (each.writes_to or each.sorted.has("--in-place", "--output"))
        for each in pipeline
    )
    return pipeline if is_plain and not any(map(has_unknown, command.arguments)) else ()


def _files_of(command: Command, reading: Reading, hands_names_on: bool) -> Iterator[NamedFile]:
    if command.name == "find":
        yield from _found_files(command, hands_names_on)
    elif command.name in ("apply_patch", "applypatch"):  # Codex's models also edit through the shell
        patch = "\n".join([*command.arguments, command.stdin or ""])
        for path in _PATCHED.findall(patch):
            yield NamedFile(path.strip(), command.folders, True, only_written=True)
    elif copy := copy_by(command):
        source, made = command.sorted.operands
        # As in `test -f .env || cp .env.example .env`.
        is_tested = any(
            each.name in ("[", "test", "ls") and made in each.arguments for each in reading.commands
        )
        yield NamedFile(source, command.folders, True, only_read=True)
        yield NamedFile(made, command.folders, True, copy=copy._replace(is_tested=is_tested))
    elif command.name in ("rm", "tee", "touch"):
        yield from (file._replace(only_written=True) for file in _files_among_arguments(command))
    else:
        yield from _files_among_arguments(command)
    if command.name in ("cp", "install", "ln", "mv") and len(operands := command.sorted.operands) > 1:
        for source in operands[:-1]:  # if the last is a folder
            yield NamedFile(posixpath.join(operands[-1], posixpath.basename(source)), command.folders, False)


def local_path(text: str) -> str:
    """The path that a `file:` URL stands for. Any other text as it is."""
    return unquote(text[url.end() :]) if (url := _FILE_URL.match(text)) else text


def _files_among_arguments(command: Command) -> Iterator[NamedFile]:
    name, folders = command.name, command.folders
    if command.handed_on:
        arguments = Arguments(name, [word for word in command.arguments if word not in command.handed_on])
    else:
        arguments = command.sorted
    operands = arguments.operands
    if name in ("git", "make", "tar"):
        for folder in (arguments.values("-C") + arguments.values("--directory"))[:4]:
            folders = (join_path(folders[0], folder), *folders)
    if name == "git":
        operands = [word for word in operands if not word.startswith((":!", ":^", ":(exclude"))]
    elif name == "zip" and "-x" in command.arguments:
        operands = [word for word in operands if word in command.arguments[: command.arguments.index("-x")]]
    if name == "git" and operands[:1] in (["check-ignore"], ["grep"]):
        operands = operands[2:] if operands[0] == "grep" else []
    elif name in _PATTERN_COMES_FIRST and not arguments.has("--regexp", "--expression", "--file"):
        operands = operands[1:]
    elif name in _ONLY_LIST:
        operands = [str(word) for word in operands]  # `ls *` is not about any one of the files
    certain = name in _OPERANDS_ARE_FILES or name in _PATTERN_COMES_FIRST
    for word in operands:
        yield from _files_in(word, folders, certain and word != "-")
    for word in arguments.maybe_files:
        yield from _files_in(NamePattern(word) if "*" in word else word, folders, False)


def _files_in(word: str, folders: tuple[str, ...], certain: bool) -> Iterator[NamedFile]:
    """The word itself, and the path in `if=PATH`, `@PATH`, `HEAD:PATH` or `PATH:/mount`."""
    word = local_path(word)
    yield NamedFile(word, folders, certain or _LOOKS_LIKE_A_PATH.match(word) is not None)
    if not certain and (inside := _PATH_IN_A_WORD.match(word)):
        for path in dict.fromkeys([inside[1], word.partition(":")[0], word.rpartition(":")[2]]):
            yield NamedFile(path, folders, "=" in word and path.startswith(("/", "~", "..")))


def _found_files(command: Command, hands_names_on: bool) -> Iterator[NamedFile]:
    """Where `find` looks and, if it acts on what it finds, the names that it looks for."""
    words = command.arguments
    roots = find_roots(words)
    acts = "-delete" in words or any(action in words for action in FIND_ACTIONS)
    yield from (NamedFile(root if acts else str(root), command.folders, True) for root in roots)
    for before, test, value in zip(["", *words], words, words[1:], strict=False):
        if test in ("-fprint", "-fprint0", "-fprintf", "-fls"):
            yield NamedFile(value, command.folders, True)
        elif (acts or hands_names_on) and test in ("-name", "-iname") and before not in ("!", "-not"):
            for root in roots[:8]:
                yield NamedFile(NamePattern(f"{root}/{value}"), command.folders, False, not acts)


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


def _may_act_on_unknown(command: Command) -> bool:
    """Whether it may change a file whose name it gets only at run time."""
    gets_unknown = any(map(has_unknown, command.arguments))
    return gets_unknown and command.name not in _ONLY_PRINT and not only_reads(command)


def copy_by(command: Command) -> Copy | None:
    """For a plain `cp FILE FILE`."""
    if command.name != "cp" or not _is_the_usual_program(command):
        return None
    options, operands = command.sorted.options.keys(), command.sorted.operands
    if len(operands) != 2 or not options <= _PLAIN_COPYING:
        return None
    if any(isinstance(word, Wildcard) or has_unknown(word) for word in operands):
        return None
    return Copy(operands[0], bool(options & {"-n", "--no-clobber"}) and "-i" not in options)


def _unseen_test(command: Command, reading: Reading) -> Callable[[str], bool] | None:
    """Which of its files the command uses or tests, and neither shows, copies nor changes."""
    name, words = command.name, command.arguments
    if command.output == "variables" and name in _FILTERS and "-i" not in words:
        return lambda path: True
    if name in _ONLY_LOOK or (name in ("source", ".") and not reading.shows_variables):
        return lambda path: _is_the_usual_program(command) and not command.sorted.has("--files0-from")
    if name in ("grep", "egrep", "rg") and command.sorted.has("-q", "--quiet", "-c", "--count", "-l"):
        return lambda path: True
    if name == "ssh-keygen" and "-t" in words and command.stdin is None:  # it asks before it overwrites
        return lambda path: True
    if (pattern := _ONLY_LOOK_WITH.get(name)) and pattern.match(" ".join(words)):
        return lambda path: True
    if reading.shows_variables or (name.startswith("docker") and {"config", "convert"} & set(words)):
        return None
    own = _USING_OPTIONS.get(name, ())
    if not own and "--" not in (text := "".join(words)) and "=" not in text:
        return None
    used = [
        word.partition("=")[2] or following
        for word, following in zip(words, [*words[1:], ""], strict=False)
        if word in own or _USING_OPTION.fullmatch(word.partition("=")[0])
    ]
    used += [found[1] for word in words if (found := _USING_SETTING.fullmatch(word))]
    return lambda path: words.count(path) <= used.count(path) > 0 or path.partition("=")[2] in used


def _is_the_usual_program(command: Command) -> bool:
    """`./cat` could be anything."""
    folder = command.program.rpartition("/")[0]
    return folder in ("", "/bin", "/usr/bin") or (command.name == "hookbus" and folder.endswith("bin"))


def _are_plain_operands(words: list[str]) -> bool:
    return not any(word.startswith(("-", "+")) or has_unknown(word) for word in words)
