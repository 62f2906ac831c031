"""Sorts a command's arguments into options and operands, whatever their order and spelling.

The options of common programs are listed here. Any other program is read by the usual conventions.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from hookbus.handlers.shell.words import has_unknown

_NAMES_A_FILE = re.compile(r"[^\s@]*+@")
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
        if value and (name not in program.text or _NAMES_A_FILE.match(value)):  # `curl -d @FILE`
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


class Program:
    """Options are listed with spaces between them, and `=` between the spellings of one."""

    def __init__(
        self,
        switches: str = "",
        *,
        valued: str = "",
        text: str = "",
        shorthands: Mapping[str, str] | None = None,
        bundles: bool = True,
        is_cmdlet: bool = False,
        subcommands: Mapping[str, Program] | bool = True,
        synonyms: Mapping[str, str] | None = None,
    ) -> None:
        """`valued` options take a value, and `text` options one that is never a file.

        `shorthands` are options that stand for several. Without `bundles`, `-abc` is one option.
        A cmdlet's options are also read in any case, and may be cut short.
        `subcommands` is False where operands come in any order; as a table, it also says that
        no option before the subcommand takes a value unless listed. `synonyms` respell subcommands.
        """
        groups = [group.split("=") for group in f"{switches} {valued} {text}".split()]
        self.meanings = {spelling: tuple(group[-1:]) for group in groups for spelling in group}
        self.meanings |= {short: tuple(full.split()) for short, full in (shorthands or {}).items()}
        self.valued = frozenset(f"{valued} {text}".replace("=", " ").split())
        self.text = frozenset(text.replace("=", " ").split())
        self.bundles, self.is_cmdlet = bundles and not is_cmdlet, is_cmdlet
        self.subcommands = subcommands
        self.synonyms = {tuple(word.split()): meant.split() for word, meant in (synonyms or {}).items()}

    def spelled_out(self, option: str) -> str:
        """The full name of a cmdlet's option: `-Rec` is `-recurse`."""
        option = option.lower()
        return next((name for name in self.meanings if len(option) > 1 and name.startswith(option)), option)

    def meaning(self, option: str, *, abbreviations: bool = False) -> tuple[str, ...]:
        """The usual spelling. A long option may be cut short, as `--rec` for `--recursive`."""
        if known := self.meanings.get(option):
            return known
        if abbreviations and self.bundles and len(option) > 2 and option.startswith("--"):
            return (option, *[full[0] for name, full in self.meanings.items() if name.startswith(option)])
        return (option,)


def _files(switches: str = "", *, valued: str = "", text: str = "") -> Program:
    return Program(switches, valued=valued, text=text, subcommands=False)


_FORCE, _DRY_RUN, _MESSAGE = "-f=--force", "-n=--dry-run", "-m=--message"
_GIT_LOG = Program(text="-S -G -n=--max-count --grep --author --format")
_GIT = Program(
    valued="-C --git-dir --work-tree",
    text="-c --namespace --config-env --attr-source",
    subcommands={
        "add": Program(f"{_FORCE} {_DRY_RUN} -A=--all -u=--update -p=--patch"),
        "branch": Program(
            f"{_FORCE} -d=--delete -m=--move -r=--remotes -a=--all",
            shorthands={"-D": "--delete --force", "-M": "--move --force"},
        ),
        "checkout": Program(f"{_FORCE} -p=--patch --ours --theirs", text="-b -B --conflict"),
        "clean": Program(f"{_FORCE} {_DRY_RUN} -i=--interactive", text="-e=--exclude"),
        "commit": Program("-a=--all -n=--no-verify --amend", valued="-F=--file", text=f"{_MESSAGE} --author"),
        "log": _GIT_LOG,
        "merge": Program("--no-verify", text=_MESSAGE),
        "push": Program(
            f"{_FORCE} {_DRY_RUN} -d=--delete -u=--set-upstream --force-with-lease --mirror "
            "--no-verify --prune",
            text="-o=--push-option",
        ),
        "rebase": Program("-i=--interactive", text="-x=--exec"),
        "read-tree": Program("--reset"),
        "reset": Program("--hard --soft --mixed --merge --keep"),
        "restore": Program("-S=--staged -W=--worktree -p=--patch", text="-s=--source"),
        "rm": Program(f"{_FORCE} {_DRY_RUN} --cached"),
        "stash": Program("-u=--include-untracked -a=--all", text=_MESSAGE),
        "switch": Program("-f=--force=--discard-changes", text="-c=--create -C=--force-create"),
        "tag": Program(f"{_FORCE} -d=--delete -a=--annotate", text=_MESSAGE),
        "worktree": Program(_FORCE),
    },
)
_CONTAINER_VERBS = "exec kill restart rm run start stop"
_DOCKER = Program(
    f"{_FORCE} -a=--all -v=--volumes=--volume -d=--detach -i=--interactive",
    valued="--config --file --env-file",
    text="-H=--host --context --log-level --filter --format --project-name --profile",
    synonyms={verb: f"container {verb}" for verb in _CONTAINER_VERBS.split()}
    | {f"{noun} remove": f"{noun} rm" for noun in ("container", "image", "network", "volume")}
    | {"rmi": "image rm", "push": "image push", "pull": "image pull", "ps": "container ls"},
)
_KUBECTL = Program(
    "-A=--all-namespaces --all --force",
    valued="-f=--filename --kubeconfig",
    text="-n=--namespace -l=--selector -o=--output -s=--server --context --cluster --user --token --as",
    synonyms={f"delete {name}": "delete namespace" for name in ("ns", "namespaces")},
)
_SEARCH = "-e=--regexp -A -B -C -m=--max-count"
_BY_NAMES = {
    "git": _GIT,
    "gh": Program(text="-t=--title -b=--body -R=--repo -X=--method -q=--jq --notes -H=--header"),
    "docker nerdctl podman": _DOCKER,
    "kubectl oc": _KUBECTL,
    "helm": Program(
        valued="-f=--values --kubeconfig",
        text="-n=--namespace --kube-context --set",
        synonyms=dict.fromkeys(("del", "delete", "un"), "uninstall"),
    ),
    "terraform terragrunt tofu": Program(valued="-chdir -out -var-file", text="-var -target", bundles=False),
    "go": Program(valued="-C -o", text="-run", bundles=False),
    "aws": Program(text="--profile --region --output --endpoint-url --query"),
    "gcloud": Program("-q=--quiet", text="--project --account --configuration --format --filter"),
    "az": Program("-y=--yes", text="-n=--name -g=--resource-group --subscription --query"),
    "npm pnpm yarn": Program(
        f"{_FORCE} -g=--global -D=--save-dev",
        valued="--prefix",
        synonyms={"i": "install", "add": "install", "rm": "uninstall", "remove": "uninstall"},
    ),
    "pip pip3": Program(
        "-U=--upgrade -y=--yes", valued="-r=--requirement -e=--editable", text="-i=--index-url"
    ),
    "redis-cli valkey-cli": Program(text="-h -p -a=--pass -n -u --user"),
    "rm": _files(f"-r=-R=--recursive {_FORCE} -d=--dir -v=--verbose --no-preserve-root"),
    "cp": _files(f"-r=-R=--recursive {_FORCE} -a=--archive", valued="-t=--target-directory"),
    "mv ln": _files(f"{_FORCE} -s=--symbolic -n=--no-clobber", valued="-t=--target-directory"),
    "chgrp chmod chown": _files("-R=--recursive --no-preserve-root"),
    "head tail": _files(text="-n=--lines -c=--bytes"),
    "cut": _files(text="-d=--delimiter -f=--fields -c -b"),
    "sort": _files(valued="-o=--output", text="-k=--key -t=--field-separator"),
    "ls": _files("-a=--all -R=--recursive", text="-I=--ignore --hide"),
    "tree": _files(text="-I -L"),
    "mkdir": _files("-p=--parents", text="-m=--mode"),
    "grep egrep fgrep": _files(
        "-r=-R=--recursive -i=--ignore-case",
        valued="-f=--file --include",
        text=f"{_SEARCH} --exclude --exclude-dir",
    ),
    "rg": _files(valued="-f=--file -g=--glob", text=f"{_SEARCH} -t=--type -T=--type-not -r=--replace"),
    "sed gsed": _files("-i=--in-place -n=--quiet", valued="-f=--file", text="-e=--expression"),
    "awk gawk mawk": _files(valued="-f=--file", text="-F -v"),
    "tar": _files("-x=--extract -c=--create", valued="-f=--file -C=--directory", text="--exclude"),
    "rsync": _files(
        f"-a=--archive -r=--recursive {_DRY_RUN} --delete", text="-e=--rsh --exclude --include --filter"
    ),
    "curl": _files(
        "-k=--insecure -L=--location -s=--silent",
        valued="-o=--output -T=--upload-file -K=--config",
        text="-X=--request -H=--header -u=--user -A=--user-agent -w=--write-out -d=--data --data-binary "
        "--json -F=--form",
    ),
    "make gmake": _files("-n=--dry-run", valued="-C=--directory -f=--file"),
    "find": Program(bundles=False, subcommands=False),
    "kill killall pkill": Program("-9=-SIGKILL=-KILL", bundles=False, subcommands=False),
    "cat dd gradle gradlew just less mvn mvnw rake sbt scp service tee touch wget": _files(),
}
_PROGRAMS = {name: program for names, program in _BY_NAMES.items() for name in names.split()}
ANY_PROGRAM = Program()
_CMDLET_NAME = re.compile(
    r"(?:add|clear|copy|format|get|invoke|move|new|out|pop|push|remove|rename|restart|select|set|start|stop"
    r"|test|write)-[a-z\d]+"
)
_CMDLET = Program(
    "-recurse -force -whatif -confirm -file",
    valued="-path -literalpath -filepath -destination -newname -filter -include -infile -outfile",
    text="-argumentlist -command -delimiter -depth -encoding -ea=-erroraction -exclude -context -head -tail "
    "-totalcount -pattern -value -inputobject -itemtype -method -headers -body -contenttype -verb "
    "-foregroundcolor -windowstyle -workingdirectory",
    is_cmdlet=True,
    subcommands=False,
)


def program_named(name: str) -> Program:
    return _PROGRAMS.get(name) or (_CMDLET if "-" in name and _CMDLET_NAME.fullmatch(name) else ANY_PROGRAM)
